/** The worker's entry: it hands each request to the engine and posts what comes of it. */

import { Engine } from "./engine";
import { SteerscopeError } from "./errors";
import type { Argument, Calls, Failure, Reply, Request, Result } from "./protocol";

const post = (reply: Reply) => self.postMessage(reply);
let engine: Engine;

const handlers: { [Kind in keyof Calls]: (argument: Argument<Kind>, id: number) => Promise<Result<Kind>> } = {
  async load({ siteUrl, manifest, settings }, id) {
    engine = await Engine.load(siteUrl, manifest, settings, {
      onProgress: (progress) => post({ kind: "progress", id, progress }),
      onStatus: (status) => post({ kind: "status", status }),
      onFatal: (error) => post({ kind: "fatal", failure: describe(error) }),
    });
    return engine.labels;
  },
  generate: (settings, id) => engine.generate(id, settings, (step) => post({ kind: "step", id, step })),
  abort: async (id) => engine.abort(id),
  readLens: (where) => engine.readLens(where),
  readPromptLens: (where) => engine.readPromptLens(where),
  readPrompt: (what) => engine.readPrompt(what),
  capture: (what) => engine.capture(what),
  addSlider: (source, id) => engine.addSlider(id, source),
  direction: async (name) => engine.sliders.direction(name),
  encode: async (prompt) => engine.text.encode(prompt),
  tokenize: async (text) => engine.text.tokenize(text),
};

async function handle<Kind extends keyof Calls>({ kind, id, argument }: Request<Kind>): Promise<void> {
  try {
    post({ kind: "result", id, result: await handlers[kind](argument, id) });
  } catch (error) {
    post({ kind: "error", id, failure: describe(error) });
  }
}

function describe(error: unknown): Failure {
  if (error instanceof SteerscopeError) return { code: error.code, message: error.message };
  console.error(error);
  return { code: "internal", message: `The model could not run: ${(error as Error)?.message ?? error}` };
}

self.onmessage = ({ data }: MessageEvent<Request>) => handle(data);
