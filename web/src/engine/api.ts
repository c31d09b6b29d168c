/** The types of the public module, `steerscope.js`. */

/** Where the model runs. The CPU is many times slower. */
export type BackendName = "webgpu" | "cpu";
/** Of the activations. The weights always have 4 bits. */
export type Precision = "float16" | "float32";

/** How far `load` is. "prepare" follows the last byte. */
export interface Progress {
  phase: "download" | "prepare";
  loadedBytes: number;
  totalBytes: number;
}

export interface LoadOptions {
  /** By default WebGPU where it works, and otherwise the CPU. */
  backend?: BackendName | "auto";
  /** By default float16 where the GPU and the model allow it. */
  precision?: Precision | "auto";
  /** How many rows the first `generate` will have (2 by default). Another count costs a short wait, once. */
  rows?: number;
  /**
   * The lens that `generate` will stream, by name; "raw" by default. It is downloaded and readied with the model.
   * With "jacobian", words are ready too. Any other is fetched when it is first asked for.
   */
  lens?: string;
  /** False runs each step through onnxruntime's own loop, which is several times slower. */
  replay?: boolean;
  onProgress?: (progress: Progress) => void;
  /** Aborting ends the load, which then rejects with the signal's reason. */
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

/**
 * Where an edit acts. "prompt" ends with the last prompt token, and "generated_tokens" starts with it, since that
 * token's step chooses the first word. In a list, 0 is the prompt's first token, the reply's tokens follow the
 * prompt's, and -1 is the last prompt token. A position that the call cannot reach is refused.
 */
export type Positions = "all" | "prompt" | "generated_tokens" | number[];

/** What every edit may have. */
export interface EditOptions {
  /** The slider's own by default. It must have a vector at each of them. */
  layers?: number[];
  /** "generated_tokens" by default for `add`, and "all" for the others. */
  positions?: Positions;
  /** Multiplies the change; 1 by default. A list gives each position its own in turn, and its last holds on. */
  strength?: number | number[];
}

/** Adds a slider's vector. */
export interface Add extends EditOptions {
  add: string;
}

/** For a control: the same change, as large at every token, but along another direction. */
export interface Redirected {
  /** A slider with a vector at each of the edit's layers. */
  write?: string;
}

/**
 * Removes the residual's component along a slider's direction. Of a word it removes only the excess over the mean
 * residual, at the site's swap layers, and spares the first token.
 */
export interface Ablate extends EditOptions, Redirected {
  ablate: string;
}

/**
 * Bounds the residual's component along a slider's direction, taken at length one. Between two different bounds
 * it takes no strength above 1.
 */
export interface Clamp extends EditOptions {
  clamp: string;
  low?: number;
  high?: number;
}

/**
 * Exchanges the residual's components along two sliders' directions. It takes the first one's layers. Of two words
 * it puts the second in the first one's place and not the other way round, where `Ablate` would act.
 */
export interface Swap extends EditOptions, Redirected {
  swap: [string, string];
}

/**
 * The primitive behind the others: `h += clamp(slope * (h · read) + offset, low, high) * write`.
 * `read` and `write` name sliders, whose vectors are used at their stored length.
 */
export interface ReadWrite extends EditOptions {
  read: string;
  write: string;
  /** 1 by default. */
  slope?: number;
  /** 0 by default. */
  offset?: number;
  low?: number;
  high?: number;
}

/**
 * One change to the residual stream.
 *
 * @example
 * model.generate({ messages, rows: [[], [{ ablate: "refusal" }], [{ clamp: "sentiment", high: 0 }]] });
 */
export type Edit = Add | Ablate | Clamp | Swap | ReadWrite;

/** What is done to one row: sliders' strengths, or edits that are applied in order. */
export type RowSettings = Strengths | Edit[];

/** Reads the residual's component along a slider's direction, taken at length one, after that layer's edits. */
export interface Reader {
  slider: string;
  /** By default the last at which the slider acts, which `generate`'s `layers` may have moved. */
  layer?: number;
}

/** For calls that run a prompt and no reply. */
export interface Edited {
  /** None by default. */
  edits?: Edit[];
}

export interface GenerateOptions extends Prompt {
  /** One to eight continuations of the prompt, which step together. One unsteered row by default. */
  rows?: RowSettings[];
  /** Directions to read at every step, in every row, under names of your choice. */
  read?: Record<string, Reader>;
  /** Moves sliders, by name, to another layer. Edits and readers that name no layer follow. */
  layers?: Record<string, number>;
  /** The site's limit by default. A reply also ends when the context is full. */
  maxTokens?: number;
  /**
   * The lens that comes with each step: one of the site's by name, such as "jacobian", or false for none.
   * True, the default, is the raw lens, and "auto" is the raw lens with `autoLens`.
   */
  lens?: boolean | string;
  /** True leaves the lens out where it was measured to slow the reply; `readLens` fills it in. */
  autoLens?: boolean;
  /** Feeds these tokens to every row in place of the chosen ones. */
  forceTokens?: number[];
  /** 0, the default, always takes the likeliest token. */
  temperature?: number;
  /** Random by default. Rows share their draws, so they differ only by their steering. */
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
  /** What tokens are ranked by: logits, or below the Jacobian lens's last level, standard deviations. */
  scores: Float32Array;
  /** The softmax of the scores. Below the Jacobian lens's last level, these are not the model's probabilities. */
  probs: Float32Array;
}

/** One row's token at one step. */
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
  /** What each reader of `read` gave at that step. Empty once the row has finished. */
  readings: Record<string, number>;
}

/** One step of `generate`, with its rows in the order in which they were given. */
export interface Step {
  /** Names this generation for `readLens`. */
  run: number;
  index: number;
  rows: RowStep[];
}

export interface LensOptions {
  /** One of the site's lenses, by name; "raw" by default. Any other is downloaded when it is first asked for. */
  lens?: string;
  /** True stands for `lens: "tuned"`. */
  tuned?: boolean;
  /** True stands for `lens: "jacobian"`. */
  jacobian?: boolean;
  /** Up to 16 token ids whose probability and score are wanted at every level. */
  pinned?: number[];
}

export interface LensReading extends Lens {
  /** Their probabilities, flat [layers + 1, pinned.length]. */
  pinned: Float32Array;
  /** Their scores, in the same shape. */
  pinnedScores: Float32Array;
}

/** Two replies to one prompt that differ in the wanted way. Without a prompt, a neutral one is used. */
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
  /** Where it acts by default. */
  layers: number[];
  /** The strengths at which it was measured to work, or null. */
  usable: [number, number] | null;
  /** Only a word's slider has this. */
  word?: string;
}

/**
 * From pairs (fitted at every layer, steering at `layer`), from vectors (steering at `layers`, or all), or from a
 * word or phrase of at most 60 characters (through the Jacobian lens, steering at the site's word layers).
 */
export type SliderSource =
  | { name: string; pairs: Pair[]; layer?: number }
  | { name: string; direction: Direction; layers?: number[] }
  | { name: string; word: string };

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

/** A loaded model, from `load`. It runs in a worker. A call that fails throws a `SteerscopeError`. */
export interface Model extends Readonly<Status> {
  /** How many blocks the model has. */
  readonly layers: number;
  /** The width of a residual, and of a direction. */
  readonly hiddenSize: number;
  /** The most tokens that prompt and reply may have together. */
  readonly contextLength: number;
  /**
   * Streams a token for every row at each step.
   *
   * @example
   * for await (const { rows } of model.generate({ messages, rows: [{}, { refusal: 0.4 }] })) {
   *   console.log(rows.map(({ text }) => text));
   * }
   */
  generate(options: GenerateOptions): AsyncGenerator<Step, void>;
  /** The lens at some steps of one row, from residuals that are kept for the two newest runs. */
  readLens(where: { run: number; row: number; steps: number[] } & LensOptions): Promise<LensReading[]>;
  /** The lens at some positions of a prompt: what would follow each of those tokens. */
  readPromptLens(where: Prompt & Edited & { positions: number[] } & LensOptions): Promise<LensReading[]>;
  /**
   * Each token of a prompt, with what the readers gave there.
   *
   * @example
   * const tokens = await model.readPrompt({ text: "What a day!", read: { mood: { slider: "sentiment" } } });
   * tokens.map(({ id, readings }) => [model.label(id), readings.mood]);
   */
  readPrompt(
    what: Prompt & Edited & { read: Record<string, Reader> },
  ): Promise<{ id: number; readings: Record<string, number> }[]>;
  /** A prompt's residuals, flat [ids.length, hiddenSize] for each layer. */
  capture(
    what: Prompt & Edited & { layers: number[] },
  ): Promise<{ ids: number[]; layers: Record<number, Float32Array> }>;
  /** A slider of the same name is replaced. Aborting ends a fit, which then rejects with the signal's reason. */
  addSlider(source: SliderSource & { signal?: AbortSignal }): Promise<Direction>;
  /** A slider's vectors, by its name. */
  direction(name: string): Promise<Direction>;
  /** The ids that the model is given for a prompt. */
  encode(prompt: Prompt): Promise<number[]>;
  /** The ids of a piece of text, with no template or start token. */
  tokenize(text: string): Promise<number[]>;
  /** How to show a token. Part of a character is shown as its bytes, such as `<0xF0>`. */
  label(id: number): string;
  /** Ends the worker and frees its memory. Every later call fails. */
  dispose(): void;
}

/** What kind of failure a `SteerscopeError` reports. */
export type ErrorCode =
  "bad-input" | "prompt-too-long" | "download" | "unsupported" | "device-lost" | "not-finite" | "internal";
