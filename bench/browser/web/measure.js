// The one stopwatch for every engine. An engine module exports `load(options)`, which resolves to
// { details, generate(request, onToken) }; `generate` resolves to { promptTokens, tokens, text }.

let engine;

export async function load(name, options) {
  const start = performance.now();
  engine = await (await import(`./engines/${name}.js`)).load(options);
  return { loadMs: performance.now() - start, details: engine.details };
}

export async function generate(request) {
  let first;
  let last;
  const start = performance.now();
  const reply = await engine.generate(request, () => {
    last = performance.now();
    first ??= last;
  });
  if (first === undefined) throw new Error("No token came.");
  const tokensPerSecond = last > first ? ((reply.tokens - 1) * 1000) / (last - first) : null;
  return { details: engine.details, ...reply, firstTokenMs: first - start, tokensPerSecond };
}

/** Engines differ in what they put off until the first reply, so loading is timed up to its first token too. */
export async function loadAndAnswer(name, options, request) {
  const { loadMs, details } = await load(name, options);
  const { firstTokenMs } = await generate(request);
  return { loadMs, answerMs: loadMs + firstTokenMs, details };
}

/** Like dragging a slider: each reply is cut short by the next, on the same prompt. */
export async function resteer(request, moves) {
  const times = [];
  for (let move = 0; move <= moves; move++) {
    times.push((await generate({ ...request, strength: 0.02 * (move % 10), stopAfter: 4 })).firstTokenMs);
  }
  return times.slice(1);
}

/** Like typing words under a reply: each is made a slider, and steers the same prompt again. */
export async function addWords(request) {
  await generate({ ...request, stopAfter: 4 });
  const times = [];
  for (const word of ["ocean", "music", "winter", "New York", "photosynthesis", "money", "dragon", "coffee"]) {
    times.push((await generate({ ...request, word, strength: 0.5, stopAfter: 4 })).firstTokenMs);
  }
  return times;
}

export async function generateAll(requests) {
  for (const request of requests) await generate(request);
}
