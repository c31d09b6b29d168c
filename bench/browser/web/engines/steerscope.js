export async function load({ backend, precision, rows }, site = "/site/") {
  const { load: loadModel } = await import(`${site}steerscope.js`);
  // With the lens that the page loads.
  const { defaultLens } = await (await fetch(`${site}manifest.json`)).json();
  const model = await loadModel({ backend, precision, rows, lens: defaultLens });

  async function generate({ text, maxTokens, lens = true, strength = 0.1, word, stopAfter }, onToken) {
    if (word) await model.addSlider({ name: word, word });
    const slider = word ?? model.sliders[0]?.name;
    const steered = slider ? { [slider]: strength } : {};
    const reply = { tokens: 0, text: "" };
    for await (const step of model.generate({ text, maxTokens, lens, rows: [{}, steered].slice(-rows) })) {
      onToken();
      reply.text += step.rows[0].text;
      if (++reply.tokens === stopAfter) break;
    }
    // Read after each reply, because a fallback can be taken at any time.
    const details = describe(model);
    return stopAfter ? reply : { ...reply, details, promptTokens: (await model.encode({ text })).length };
  }

  return { details: describe(model), generate };
}

function describe({ backend, precision, replay, cached, notices }) {
  return { backend, precision, replay, cached, notices };
}
