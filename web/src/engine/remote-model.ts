/** The `Model` that callers hold: each method is a call to the worker. */

import type { Network } from "../manifest";
import type { Direction, GenerateOptions, Model, Step } from "./api";
import type { Connection } from "./connection";
import { SteerscopeError } from "./errors";
import type { Argument, Labels } from "./protocol";

export function remoteModel(connection: Connection, network: Network, { joined, ends }: Labels): Model {
  return {
    get backend() {
      return connection.status.backend;
    },
    get precision() {
      return connection.status.precision;
    },
    get replay() {
      return connection.status.replay;
    },
    get cached() {
      return connection.status.cached;
    },
    get notices() {
      return connection.status.notices;
    },
    get sliders() {
      return connection.status.sliders;
    },
    layers: network.layers,
    hiddenSize: network.hiddenSize,
    contextLength: network.contextLength,
    generate: (options) => steps(connection, options),
    readLens: (where) => connection.call("readLens", where),
    readPromptLens: (where) => connection.call("readPromptLens", where),
    readPrompt: (what) => connection.call("readPrompt", what),
    capture: (what) => connection.call("capture", what),
    addSlider: (source) => addSlider(connection, source),
    direction: (name) => connection.call("direction", name),
    encode: (prompt) => connection.call("encode", prompt),
    tokenize: (text) => connection.call("tokenize", text),
    label: (id) => joined.slice(ends[id - 1] ?? 0, ends[id] ?? 0),
    dispose: () => connection.close(new SteerscopeError("bad-input", "This model has been disposed of.")),
  };
}

async function addSlider(connection: Connection, options: Argument<"addSlider">): Promise<Direction> {
  const { signal, ...source } = options;
  signal?.throwIfAborted();
  const { id, result } = connection.start("addSlider", source);
  const abort = () => connection.abort(id);
  signal?.addEventListener("abort", abort);
  try {
    return await result;
  } catch (error) {
    throw signal?.aborted ? signal.reason : error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

async function* steps(connection: Connection, options: GenerateOptions): AsyncGenerator<Step, void> {
  const { signal, ...settings } = options ?? {};
  if (signal?.aborted) return;
  const arrived: Step[] = [];
  let ended = false;
  let wake = () => {};
  const { id, result } = connection.start("generate", settings, (update) => {
    if (update.kind === "step") arrived.push(update.step);
    wake();
  });
  const end = () => {
    ended = true;
    wake();
  };
  const abort = () => {
    if (!ended) connection.abort(id);
    end();
  };
  result.then(end, end);
  signal?.addEventListener("abort", abort);
  try {
    while (!signal?.aborted) {
      const step = arrived.shift();
      if (step) yield step;
      else if (ended) return await result;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    signal?.removeEventListener("abort", abort);
    abort();
  }
}
