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
  dtype: "uint8" | "float16";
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
   * For each level, how often its top token is the final one on held-out text.
   */
  agreement: number[];
  /**
   * The graph that rewrites residuals on their way to the readout. The raw lens has none.
   */
  translator: Asset | null;
}
/**
 * A direction that comes with the site.
 */
export interface Slider {
  name: string;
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
}
/**
 * A prompt that the page can show before the model is loaded.
 */
export interface Example {
  prompt: string;
  promptRun: RecordedRun;
  unsteered: RecordedRun;
  /**
   * For each slider, by rising strength, without zero.
   */
  steered: {
    [k: string]: RecordedRun[];
  };
}
/**
 * Where the recordings of one run lie.
 */
export interface RecordedRun {
  strength: number;
  /**
   * The recording through the raw lens.
   */
  path: string;
  /**
   * The same through other lenses, by name. Not every run has them.
   */
  lensPaths: {
    [k: string]: string;
  };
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
 * Each level's likeliest tokens at each position of a recording.
 */
export interface RecordedLens {
  /**
   * Flat [positions, levels, 10].
   */
  ids: number[];
  probs: number[];
}
