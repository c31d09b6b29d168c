// Checks on this browser's GPU that ablate, clamp, swap and readings do what they say, and times them.
//
//     python -m bench.browser.probe dist bench/check-edits.js --options '{"precision": "float16"}'
//
// The options are `load`'s. Every row is fed the same tokens, so at the edited layer each reading follows from
// the unedited row's. Errors are shares of the largest unedited reading, and one over the tolerance throws.

const TOLERANCE = { float16: 0.02, float32: 0.001 };
const TEXT = "The keeper climbed the stairs, lit the lamp and noted the wind.";

export default async function (siteUrl, options) {
  const { load } = await import(`${siteUrl}steerscope.js`);
  const model = await load({ rows: 4, ...options });
  const promptIds = await model.encode({ text: TEXT });
  const everyLayer = [...Array(model.layers).keys()];
  const [layer, last] = [(model.layers - 1) >> 1, model.layers - 1];

  // Two of the prompt's own residuals, so that there is much to read along them.
  const captured = (await model.capture({ promptIds, layers: [layer] })).layers[layer];
  for (const [name, position] of Object.entries({ a: 2, b: 5 })) {
    const vector = captured.slice(position * model.hiddenSize, (position + 1) * model.hiddenSize);
    const vectors = Object.fromEntries(everyLayer.map((at) => [at, vector]));
    await model.addSlider({ name, direction: { vectors }, layers: [layer] });
  }
  const read = { a: { slider: "a" }, b: { slider: "b" }, later: { slider: "a", layer: last } };
  const forceTokens = promptIds.slice(1, 7);
  const ofPrompt = async (edits) => (await model.readPrompt({ promptIds, edits, read })).map((t) => t.readings);
  const ofReplies = async (rows) => {
    const steps = await Array.fromAsync(model.generate({ promptIds, rows, read, forceTokens, lens: false }));
    return rows.map((_, row) => steps.map((step) => step.rows[row].readings));
  };

  const [plain] = await ofReplies([[], [], [], []]);
  const high = plain.map(({ a }) => a).sort((x, y) => x - y)[2];
  const edits = {
    ablate: [{ ablate: "a" }, () => ({ a: 0 })],
    clamp: [{ clamp: "a", high }, ({ a }) => ({ a: Math.min(a, high) })],
    swap: [{ swap: ["a", "b"] }, ({ a, b }) => ({ a: b, b: a })],
  };
  const rows = [[], ...Object.values(edits).map(([edit]) => [edit])];
  const [beside, ...edited] = await ofReplies(rows);
  const plainPrompt = await ofPrompt([]);

  const errors = { "an unedited row beside edited ones": errorOf(beside, plain, plain) };
  for (const [row, [name, [edit, expected]]] of Object.entries(edits).entries()) {
    const prompt = await ofPrompt([edit]);
    errors[`${name}, reply`] = errorOf(edited[row], plain.map(expected), plain);
    // The first token's residual is many times longer than any other, and would hide their errors.
    errors[`${name}, prompt`] = errorOf(prompt.slice(1), plainPrompt.slice(1).map(expected), plainPrompt.slice(1));
    // The step attends to the prompt, so a later layer agrees only if its KV cache is the edited one.
    errors[`${name}, step against prefill`] = errorOf([edited[row][0]], [prompt.at(-1)], [...plain, ...edited[row]]);
  }
  errors["unedited again"] = errorOf((await ofReplies([[], [], [], []]))[0], plain, plain);

  const stepMs = {};
  const timed = { add: { add: "a", strength: 0.01 }, ablate: { ablate: "a" } };
  timed["ablate at every layer"] = { ablate: "a", layers: everyLayer };
  for (const [name, edit] of Object.entries(timed)) {
    const times = [];
    const fed = [...promptIds, ...promptIds];
    for await (const _ of model.generate({ promptIds, rows: [[], [edit]], forceTokens: fed, lens: false })) {
      times.push(performance.now());
    }
    stepMs[name] = (times.at(-1) - times[0]) / (times.length - 1);
  }

  const { backend, precision, replay, notices } = model;
  const report = { backend, precision, replay, notices, errors, stepMs };
  if (Object.values(errors).every((error) => error < TOLERANCE[precision])) return report;
  throw new Error(`An edit is wrong: ${JSON.stringify(report)}`);
}

function errorOf(found, expected, yardstick) {
  const largest = (name) => Math.max(...yardstick.map((readings) => Math.abs(readings[name])));
  const shares = expected.flatMap((readings, at) =>
    Object.entries(readings).map(([name, value]) => Math.abs(found[at][name] - value) / largest(name)),
  );
  return Math.max(...shares);
}
