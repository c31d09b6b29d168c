// Replies from the browser's engine, for bench/sliders_in_browser.py, which writes the options.
//
// Each job gives every one of its rows for every one of its prompts. At `seconds` it stops, even in the middle of
// a reply, and returns the jobs that are whole. Its progress goes to the console. Other options are `load`'s.

export default async function (siteUrl, { jobs, seconds, ...settings }) {
  const started = performance.now();
  const elapsed = () => (performance.now() - started) / 1000;
  const signal = AbortSignal.timeout(seconds * 1000);
  const { load } = await import(`${siteUrl}steerscope.js`);
  const model = await load(settings);
  const replies = [];
  for (const [number, job] of jobs.entries()) {
    const found = await run(model, job, signal, (prompt) => {
      const { backend, precision, notices } = model;
      const place = `job ${number + 1} of ${jobs.length}, prompt ${prompt + 1}`;
      console.warn(`${elapsed().toFixed(0)} s: ${place}, on ${backend} in ${precision}. ${notices.join(" ")}`);
    });
    if (signal.aborted) break;
    replies.push(...found);
  }
  const { backend, precision, notices } = model;
  return { backend, precision, notices, seconds: elapsed(), replies };
}

async function run(model, { directions, rows, prompts, maxTokens }, signal, report) {
  for (const [name, layers] of Object.entries(directions)) {
    const vectors = Object.fromEntries(Object.entries(layers).map(([k, v]) => [k, Float32Array.from(v)]));
    await model.addSlider({ name, direction: { vectors } });
  }
  const replies = [];
  for (const [number, prompt] of prompts.entries()) {
    const found = rows.map(({ label }) => ({ label, prompt, ids: [], text: "" }));
    const messages = [{ role: "user", content: prompt }];
    const request = { messages, rows: rows.map(({ strengths }) => strengths), maxTokens, lens: false, signal };
    for await (const step of model.generate(request)) {
      step.rows.forEach(({ id, text }, at) => {
        if (id !== null) found[at].ids.push(id);
        found[at].text += text;
      });
    }
    if (number % 10 === 0 && !signal.aborted) report(number);
    replies.push(...found);
  }
  return replies;
}
