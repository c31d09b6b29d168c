// The top page: it only opens and closes frames, so it still answers when one of them hangs.

export function open(id, src) {
  // On screen, because browsers slow down frames that are not.
  const style = "position: fixed; inset: 0";
  document.body.append(Object.assign(document.createElement("iframe"), { id, src, style }));
}

export function close(id) {
  document.getElementById(id).remove();
}

export async function describeBrowser() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  const { vendor, architecture, description } = adapter?.info ?? {};
  return {
    browser: navigator.userAgent,
    adapter: adapter ? [vendor, architecture, description].join(" ").trim() || "not disclosed" : "none",
    shaderF16: adapter?.features.has("shader-f16") ?? false,
    cores: navigator.hardwareConcurrency,
  };
}
