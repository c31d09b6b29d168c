// Generated from site/manifest.py by `python -m build.manifest_types`. Do not edit.

export type SiteFile = Manifest | Recording;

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
export interface Source {
  name: string;
  revision: string | null;
  fingerprint: string;
  licence: string | null;
  url: string | null;
}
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
export interface Asset {
  size: number;
  chunks: Chunk[];
}
export interface Chunk {
  path: string;
  size: number;
  sha256: string;
}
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
export interface GraphAssets {
  float16: GpuGraphs;
  float32: GpuGraphs;
  cpu: CpuGraphs;
  editing: EditingGraphs;
}
export interface GpuGraphs {
  prefill: Asset;
  step: Asset;
  singleRowStep: Asset;
  lens: Asset;
  readout: Asset;
}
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
export interface GpuEditingGraphs {
  prefill: Asset;
  step: Asset;
}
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
export interface Decoding {
  maxTokens: number;
  /**
   * The loop guard's `REPEAT_LIMITS`, one for each period from 1 on.
   */
  repeatLimits: number[];
}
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
export interface Page {
  title: string;
  description: string;
  accent: string;
  narrator: boolean;
  examples: Example[];
}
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
export interface RecordedLens {
  /**
   * Flat [positions, levels, 10].
   */
  ids: number[];
  probs: number[];
}
