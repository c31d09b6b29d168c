// Generated from site/manifest.py by `python -m build.manifest_types`. Do not edit.

export type SiteFile = Manifest | Recording;

/**
 * The content of manifest.json.
 */
export interface Manifest {
  version: 1;
  source: Source;
  /**
   * Where the chunks of every Asset lie, if not beside the manifest.
   */
  assetsUrl: string | null;
  /**
   * The page's and the engine's files, in a folder that is named by their content.
   */
  scripts: string[];
  network: Network;
  tokenizer: Tokenizer;
  runtime: Runtime;
  decoding: Decoding;
  /**
   * By name, starting with "raw".
   */
  lenses: {
    [k: string]: Lens;
  };
  /**
   * The one that the page opens with.
   */
  defaultLens: string;
  /**
   * Missing without the Jacobian lens.
   */
  words: Words | null;
  sliders: Slider[];
  page: Page;
}
/**
 * The checkpoint that the site was built from.
 */
export interface Source {
  name: string;
  revision: string | null;
  fingerprint: string;
  licence: string | null;
  url: string | null;
}
/**
 * The exported model: its sizes, weights and graphs.
 */
export interface Network {
  layers: number;
  hiddenSize: number;
  kvHeads: number;
  heads: number;
  headSize: number;
  tokenCount: number;
  paddedTokenCount: number;
  contextLength: number;
  /**
   * Where a slider that is made in the browser steers.
   */
  defaultLayer: number;
  /**
   * How many edits one row may have at one layer, beside its added vector.
   */
  editsPerLayer: number;
  float16Safe: boolean;
  weights: TensorSet;
  graphs: GraphAssets;
  knownAnswer: KnownAnswer;
}
/**
 * Tensors laid end to end in one asset.
 */
export interface TensorSet {
  asset: Asset;
  tensors: StoredTensor[];
}
/**
 * Bytes that a browser downloads in chunks, and checks by their hashes.
 */
export interface Asset {
  size: number;
  chunks: Chunk[];
}
/**
 * One file of an asset. Its path is relative to where the assets lie.
 */
export interface Chunk {
  path: string;
  size: number;
  sha256: string;
}
/**
 * One tensor's place among the weights. `offset` and `size` are in bytes.
 */
export interface StoredTensor {
  name: string;
  dtype: "uint8" | "int8" | "float16" | "float32";
  /**
   * Whether float16 values are widened for the float16 graphs too.
   */
  alwaysFloat32: boolean;
  shape: number[];
  offset: number;
  size: number;
}
/**
 * Every graph of a site, by the way of running that uses it.
 */
export interface GraphAssets {
  float16: GpuGraphs;
  float32: GpuGraphs;
  cpu: CpuGraphs;
  editing: EditingGraphs;
}
/**
 * What WebGPU loads, at one precision.
 */
export interface GpuGraphs {
  prefill: Asset;
  step: Asset;
  singleRowStep: Asset;
  lens: Asset;
  fittedLens: Asset;
  readout: Asset;
}
/**
 * What the CPU back end loads. It runs one of the two steps.
 */
export interface CpuGraphs {
  step: Asset;
  unpackedStep: Asset;
  readout: Asset;
}
/**
 * They take an edit table too. A visitor who only adds vectors never downloads them.
 */
export interface EditingGraphs {
  float16: GpuEditingGraphs;
  float32: GpuEditingGraphs;
  cpu: CpuEditingGraphs;
}
/**
 * WebGPU's prefill and step with an edit table, at one precision.
 */
export interface GpuEditingGraphs {
  prefill: Asset;
  step: Asset;
}
/**
 * The CPU's steps with an edit table.
 */
export interface CpuEditingGraphs {
  step: Asset;
  unpackedStep: Asset;
}
/**
 * A short steered run by the numpy reference, which a GPU must reproduce before it is trusted.
 */
export interface KnownAnswer {
  promptIds: number[];
  forcedIds: number[];
  /**
   * Added at the default layer.
   */
  steeringVector: number[];
  /**
   * For each step, flat [levels, 10].
   */
  lensIds: number[][];
  lensProbs: number[][];
}
/**
 * All that a browser needs to turn messages into token ids, and ids into text.
 */
export interface Tokenizer {
  /**
   * tokenizer.json, as Python's loaded tokenizer serialises it.
   */
  definition: Asset;
  /**
   * With the date pinned.
   */
  chatTemplate: string | null;
  /**
   * The names that no template option may have.
   */
  reservedOptions: string[];
  /**
   * The names that a template may use, such as bos_token.
   */
  specialTokens: {
    [k: string]: string;
  };
  endIds: number[];
}
/**
 * onnxruntime's WebAssembly, for each back end.
 */
export interface Runtime {
  webgpu: Asset;
  cpu: Asset;
}
/**
 * The defaults and limits of a reply.
 */
export interface Decoding {
  maxTokens: number;
  /**
   * The loop guard's `REPEAT_LIMITS`, one for each period from 1 on.
   */
  repeatLimits: number[];
}
/**
 * One way of reading the levels.
 */
export interface Lens {
  title: string;
  /**
   * A sentence on what its guesses do not show.
   */
  caveat: string | null;
  /**
   * Whether its values are probabilities. Otherwise they are scores, at all levels but the last.
   */
  probabilities: boolean;
  /**
   * Whether it is the short fit that a CPU makes.
   */
  rough: boolean;
  /**
   * For each level, from 0 to 1, by a measure that suits this lens. The page fades a level below 0.5.
   */
  reliability: number[];
  /**
   * What rewrites residuals on their way to the readout. The raw lens has none.
   */
  translator: TranslatorAssets | null;
}
/**
 * A fitted lens.
 */
export interface TranslatorAssets {
  /**
   * Rewrites residuals on their way to the readout.
   */
  graph: Asset;
  /**
   * Gzipped as a whole. A tensor NAME.scale multiplies NAME, with broadcasting.
   */
  weights: TensorSet;
}
/**
 * What holds for any word's direction, which comes from the Jacobian lens.
 */
export interface Words {
  /**
   * Where a word's slider steers.
   */
  layers: number[];
  /**
   * Where a word is removed or swapped.
   */
  swapLayers: number[];
  /**
   * Missing if it was not measured, as in a draft, or if no strength worked.
   */
  usable: [number, number] | null;
  /**
   * The strength beyond which most replies were no longer fluent.
   */
  coherent: number | null;
  /**
   * The strength at the end of the track.
   */
  limit: number;
  /**
   * Their place on the evidence page, as a relative URL.
   */
  evidence: string | null;
  /**
   * Words to suggest. Each has recorded runs, and none is the name of a slider.
   */
  examples: string[];
}
/**
 * A direction that comes with the site.
 */
export interface Slider {
  name: string;
  /**
   * The word whose direction it is, if any. Its track then starts at zero.
   */
  word: string | null;
  /**
   * Where it steers by default.
   */
  layers: number[];
  usable: [number, number] | null;
  low: SliderSide;
  high: SliderSide;
  /**
   * float32 [len(vectorLayers), hidden]: what is added at strength 1.
   */
  vectors: Asset;
  /**
   * float32 [len(layers), hidden]: what a strength below zero multiplies at `layers`, in place of those.
   */
  lowVectors: Asset | null;
  /**
   * Where this is longer than `layers`, the visitor may move the slider to any one of them.
   */
  vectorLayers: number[];
  /**
   * Its place on the evidence page, as a relative URL.
   */
  evidence: string | null;
}
/**
 * One end of a slider, and what was measured of it.
 */
export interface SliderSide {
  label: string;
  verdict: "works" | "fails" | "inconclusive" | "uncalibrated";
  /**
   * The signed strength at this end of the track.
   */
  limit: number;
  /**
   * The signed strength beyond which replies were measured to be incoherent.
   */
  coherent: number | null;
}
/**
 * What the page shows.
 */
export interface Page {
  title: string;
  description: string;
  accent: string;
  narrator: boolean;
  examples: Example[];
  /**
   * A side, word or swap that no reply showed has none.
   */
  showcases: Showcase[];
  /**
   * The one that the page opens on. It is no swap, and its prompt is the first example's.
   */
  opening: Showcase | null;
}
/**
 * A prompt that the page can show before the model is loaded.
 */
export interface Example {
  prompt: string;
  /**
   * Whether to offer it by the prompt box. The others are there for a showcase.
   */
  suggested: boolean;
  promptRun: RecordedRun;
  unsteered: RecordedRun;
  /**
   * By slider or example word, by rising strength, without zero. A showcase's prompt has only its own.
   */
  steered: {
    [k: string]: RecordedRun[];
  };
  swaps: RecordedSwap[];
}
/**
 * Where the recordings of one run lie.
 */
export interface RecordedRun {
  strength: number;
  /**
   * By lens. Every run has the default lens; prompts, unsteered replies and showcases have them all.
   */
  paths: {
    [k: string]: string;
  };
}
/**
 * A run in which one word is swapped for another, over the prompt too.
 */
export interface RecordedSwap {
  word: string;
  other: string;
  promptRun: RecordedRun;
  reply: RecordedRun;
}
/**
 * A recorded run that was chosen because it shows a control at work, and was checked to do so.
 */
export interface Showcase {
  /**
   * A slider that was made from a word is a "slider".
   */
  kind: "slider" | "word" | "swap";
  /**
   * The slider's name, or the word.
   */
  name: string;
  /**
   * The word that a swap puts in.
   */
  other: string | null;
  /**
   * Its sign says which side is shown. A swap's is 1.
   */
  strength: number;
  prompt: string;
}
/**
 * A reply, or a prompt, run at build time on the shipped weights. Each is a JSON file of its own.
 */
export interface Recording {
  ids: number[];
  /**
   * The text that each token completes, possibly empty.
   */
  texts: string[];
  finish: ("stop" | "length") | null;
  /**
   * The positions at which the loop guard banned the model's own choice.
   */
  guarded: number[];
  /**
   * The positions of a prompt that the chat template wrote.
   */
  template: number[];
  /**
   * The position whose ladder is best worth reading.
   */
  highlight: number;
  /**
   * For each slider and example word, the residual's component along it at its last layer, after edits.
   * A slider with `lowVectors` is read along the sum of its two vectors.
   */
  readings: {
    [k: string]: number[];
  };
  /**
   * In a reply, position i is the step that chose token i. In a prompt, it is what follows token i.
   */
  lens: RecordedLens;
  /**
   * How to show each id that occurs.
   */
  labels: {
    [k: string]: string;
  };
}
/**
 * Each level's top tokens at each position of a recording.
 *
 * A value is what a person is shown: a probability at the last level, and at every level of a lens that has
 * `probabilities`. Any other is a score.
 */
export interface RecordedLens {
  guesses: number;
  /**
   * Flat [positions, levels, guesses], best first.
   */
  ids: number[];
  values: number[];
  /**
   * Flat [positions, levels], of the token that was written. In a prompt, of the last level's top token.
   */
  chosenValues: number[];
  /**
   * The same token's rank in the whole vocabulary, from 1.
   */
  chosenRanks: number[];
}
