/** The types of the public module, `steerscope.js`. */

export type BackendName = "webgpu" | "cpu";
export type Precision = "float16" | "float32";

export interface Progress {
  phase: "download" | "prepare";
  loadedBytes: number;
  totalBytes: number;
}

export interface LoadOptions {
  backend?: BackendName | "auto";
  precision?: Precision | "auto";
  /** How many rows the first `generate` will have (2 by default). Another count costs a short wait, once. */
  rows?: number;
  /** False runs each step through onnxruntime's own loop, which is several times slower. */
  replay?: boolean;
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
}

/** What `load` would do, known before anything large is downloaded. */
export interface Plan {
  backend: BackendName;
  precision: Precision;
  /** Why the GPU cannot be used, where the back end is the slow one. */
  slowBecause: string | null;
  totalBytes: number;
  /** What is not stored in this browser yet. */
  downloadBytes: number;
}

export interface Message {
  role: "system" | "user" | "assistant";
  content: string;
}

/** Give exactly one of `messages`, `text` and `promptIds`. */
export interface Prompt {
  /** A last message of the assistant's is continued. */
  messages?: Message[];
  /** Lets a reasoning model think before it answers. False by default. */
  thinking?: boolean;
  /** Variables for the chat template. They win over `thinking`. */
  templateOptions?: Record<string, unknown>;
  /** Raw completion, without the chat template. */
  text?: string;
  promptIds?: number[];
}

/** Slider names and their strengths. `{}` is unsteered. */
export type Strengths = Record<string, number>;

export interface GenerateOptions extends Prompt {
  /** One to eight continuations of the prompt, run in one pass. One unsteered row by default. */
  rows?: Strengths[];
  /** Moves sliders, by name, to another layer. */
  layers?: Record<string, number>;
  maxTokens?: number;
  /** True by default. "auto" leaves it out where it was measured to slow the reply; `readLens` fills it in. */
  lens?: boolean | "auto";
  /** Feeds these tokens to every row in place of the chosen ones. */
  forceTokens?: number[];
  temperature?: number;
  seed?: number;
  /** transformers' penalty, over generated tokens. None by default. */
  repetitionPenalty?: number;
  /** Bans a token that would take an exact loop further. On, unless `repetitionPenalty` is given. */
  loopGuard?: boolean;
  /** Aborting ends the loop without an error. So does a newer `generate`. */
  signal?: AbortSignal;
}

/** Flat [layers + 1, 10], best first. Level 0 is the embedding; level k + 1 is layer k. */
export interface Lens {
  ids: Int32Array;
  probs: Float32Array;
}

export interface RowStep {
  /** Null once the row has finished. */
  id: number | null;
  /** The newly completed text, possibly "". */
  text: string;
  /** Set on the row's last token only. */
  finish: "stop" | "length" | null;
  /** True where the loop guard banned the model's own choice, so that this token came in its place. */
  guarded: boolean;
  /** What each level predicted at the step that chose this token. */
  lens: Lens | null;
}

export interface Step {
  /** Names this generation for `readLens`. */
  run: number;
  index: number;
  rows: RowStep[];
}

export interface LensOptions {
  /** The tuned lens is downloaded when it is first asked for. */
  tuned?: boolean;
  /** Up to 16 token ids whose probability is wanted at every level. */
  pinned?: number[];
}

export interface LensReading extends Lens {
  /** Flat [layers + 1, pinned.length]. */
  pinned: Float32Array;
}

export interface Pair {
  prompt?: string | null;
  positive: string;
  negative: string;
}

/** For each layer, the vector that is added at strength 1. */
export interface Direction {
  vectors: Record<number, Float32Array>;
  /** What a strength below zero multiplies in place of `vectors`, at the layers that it has. */
  lowVectors?: Record<number, Float32Array>;
  /** The median residual length at each layer, where it was measured. */
  norms: Record<number, number>;
}

export interface SliderInfo {
  name: string;
  layers: number[];
  usable: [number, number] | null;
}

/** From pairs (fitted at every layer, steering at `layer`), or from vectors (steering at `layers`, or all). */
export type SliderSource =
  { name: string; pairs: Pair[]; layer?: number } | { name: string; direction: Direction; layers?: number[] };

/** These can change while the model is in use, for instance when float16 overflows. */
export interface Status {
  backend: BackendName;
  precision: Precision;
  replay: boolean;
  /** False where the browser would not store the download. */
  cached: boolean;
  /** Plain sentences about every fallback that was taken. */
  notices: string[];
  sliders: SliderInfo[];
}

export interface Model extends Readonly<Status> {
  readonly layers: number;
  readonly hiddenSize: number;
  readonly contextLength: number;
  generate(options: GenerateOptions): AsyncGenerator<Step, void>;
  /** The lens at some steps of one row, from residuals that are kept for the two newest runs. */
  readLens(where: { run: number; row: number; steps: number[] } & LensOptions): Promise<LensReading[]>;
  /** The unsteered lens at some positions of a prompt: what would follow each of those tokens. */
  readPromptLens(where: Prompt & { positions: number[] } & LensOptions): Promise<LensReading[]>;
  /** Unsteered residuals, flat [ids.length, hiddenSize] for each layer. */
  capture(
    what: Prompt & { layers: number[] },
  ): Promise<{ ids: number[]; layers: Record<number, Float32Array> }>;
  /** A slider of the same name is replaced. Aborting ends a fit, which then rejects with the signal's reason. */
  addSlider(source: SliderSource & { signal?: AbortSignal }): Promise<Direction>;
  direction(name: string): Promise<Direction>;
  encode(prompt: Prompt): Promise<number[]>;
  /** The ids of a piece of text, with no template or start token. */
  tokenize(text: string): Promise<number[]>;
  /** How to show a token. Part of a character is shown as its bytes, such as `<0xF0>`. */
  label(id: number): string;
  dispose(): void;
}

export type ErrorCode =
  "bad-input" | "prompt-too-long" | "download" | "unsupported" | "device-lost" | "not-finite" | "internal";
