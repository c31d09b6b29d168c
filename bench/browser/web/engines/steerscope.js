export async function load({ backend, precision, rows }, site = "/site/") {
  const { load: loadModel } = await import(`${site}steerscope.js`);
  const model = await loadModel({ backend, precision, rows });
  const slider = model.sliders[0]?.name;

  async function generate({ text, maxTokens, lens = true, strength = 0.1, stopAfter }, onToken) {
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
