/** What the engine asks of WebGPU and of the CPU alike. */

import type { Manifest } from "../../manifest";
import type { RAW_LENS } from "../../raw-lens";
import type { Lens, LensReading, Precision } from "../api";
import { SteerscopeError } from "../errors";
import type { FittedLens } from "../lenses";
import type { Loader } from "../loader";
import type { EditedPrompt, Term } from "./terms";

/** How many tokens a lens lists at each level. */
export const TOP = 10;

/** The raw lens needs nothing but the model. */
export type AnyLens = FittedLens | typeof RAW_LENS;

export interface RowSteering {
  /** By layer, the vector that is added from the last prompt token on. */
  added: Map<number, Float64Array>;
  /** In order. At a layer they follow its added vector. */
  terms: Term[];
}

export interface StepInput {
  /** One for each row. Null feeds what the step before chose, which JavaScript may not have seen yet. */
  tokens: number[] | null;
  position: number;
  /** The repetition penalty to set, from now on, on the tokens that are fed. */
  penalty: number;
  /** Flat [rows, padded vocabulary], added to the logits: sampling noise and the loop guard's bans. */
  offsets: Float32Array | null;
  /** Null for none. A fitted lens must be the one that the decoder began with. */
  lens: AnyLens | null;
}

export interface StepOutput {
  chosen: Int32Array;
  /** Flat [rows, levels, hidden]. */
  residuals: Float32Array;
  /** Flat [rows, levels, 10]. */
  lens: Lens | null;
}

/** How far steps may be started before the first of them has ended. */
export interface Lookahead {
  mostSteps: number;
  /** From the end of a step until one that is started in answer to it can run. */
  turnaroundMs: number;
}

export const ONE_AT_A_TIME: Lookahead = { mostSteps: 1, turnaroundMs: 0 };

export interface Decoder {
  readonly lookahead: Lookahead;
  /** The latest step may be run again, with other offsets. */
  step(input: StepInput): Promise<StepOutput>;
}

export interface LensReader {
  /** Each of `residuals` is flat [levels, hidden]. */
  read(residuals: Float32Array[], lens: AnyLens, pinned: number[]): Promise<LensReading[]>;
}

/** Bytes of one of the head's tensors. */
export interface HeadPart {
  name: string;
  offset: number;
  size: number;
}

export interface Backend {
  readonly precision: Precision;
  readonly replay: boolean;
  readonly readout: LensReader;
  /** Readies the rows to continue from `cachedIds`, which are run only if they or their edits are new. */
  begin(cachedIds: number[], steering: RowSteering[], penalises: boolean, lens: AnyLens): Promise<Decoder>;
  /** Flat [positions, levels, hidden]. */
  residuals(prompt: EditedPrompt): Promise<Float32Array>;
  /** Each part comes in a buffer of its own. */
  readHead(parts: HeadPart[]): Promise<Uint8Array[]>;
  dispose(): Promise<void>;
}

export interface BackendSettings {
  manifest: Manifest;
  loader: Loader;
  rows: number;
  /** The one to be ready to stream. */
  lens(): Promise<AnyLens>;
  replay: boolean;
  onFatal(error: SteerscopeError): void;
}

/** One of `count` lenses that lie end to end. */
export function lensAt({ ids, scores, probs }: Lens, index: number, count: number): Lens {
  return {
    ids: partOf(ids, index, count),
    scores: partOf(scores, index, count),
    probs: partOf(probs, index, count),
  };
}

export function partOf<Values extends Int32Array | Float32Array>(all: Values, index: number, count: number) {
  const size = all.length / count;
  return all.slice(index * size, (index + 1) * size) as Values;
}

export const overflowed = (precision: Precision) =>
  new SteerscopeError("not-finite", `The model's activations overflowed ${precision}.`);

export function allFinite(values: ArrayLike<number>, precision: Precision): boolean {
  // Some GPUs stop at the largest float16 where others go to infinity.
  const limit = precision === "float16" ? 65504 : Number.POSITIVE_INFINITY;
  for (let at = 0; at < values.length; at++) if (!(Math.abs(values[at]) < limit)) return false;
  return true;
}
