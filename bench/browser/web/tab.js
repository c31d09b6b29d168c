// Posts each result to the harness, whose answer is the next call.
const plain = (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);

let reply = "{}";
for (;;) {
  const response = await fetch(`/calls/${location.search.slice(1)}`, { method: "POST", body: reply });
  const call = await response.json();
  if (!call) break;
  try {
    const module = await import(call.module);
    reply = JSON.stringify({ value: await module[call.name](...call.args) }, plain);
  } catch (error) {
    reply = JSON.stringify({ error: `${error}\n${error?.stack ?? ""}`.trim() });
  }
}
