// Replies from the browser's engine, for bench/sliders_in_browser.py, which writes the options.
//
// Each job gives every one of its rows for every one of its prompts. Jobs that would start after `seconds` are
// left out.

export default async function (siteUrl, { jobs, seconds }) {
  const started = performance.now();
  const { load } = await import(`${siteUrl}steerscope.js`);
  const model = await load({ rows: 8 });
  const replies = [];
  for (const { directions, rows, prompts, maxTokens } of jobs) {
    if (performance.now() - started > seconds * 1000) break;
    for (const [name, layers] of Object.entries(directions)) {
      const vectors = Object.fromEntries(Object.entries(layers).map(([k, v]) => [k, Float32Array.from(v)]));
      await model.addSlider({ name, direction: { vectors } });
    }
    for (const prompt of prompts) {
      const found = rows.map(({ label }) => ({ label, prompt, ids: [], text: "" }));
      const messages = [{ role: "user", content: prompt }];
      const request = { messages, rows: rows.map(({ strengths }) => strengths), maxTokens, lens: false };
      for await (const step of model.generate(request)) {
        step.rows.forEach(({ id, text }, at) => {
          if (id !== null) found[at].ids.push(id);
          found[at].text += text;
        });
      }
      replies.push(...found);
    }
  }
  const { backend, precision } = model;
  return { backend, precision, seconds: (performance.now() - started) / 1000, replies };
}
