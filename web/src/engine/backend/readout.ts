/** The lens on demand: of kept residuals, through any of the site's lenses, with pinned tokens. */

import type { Network } from "../../manifest";
import { RAW_LENS } from "../../raw-lens";
import type { LensReading } from "../api";
import type { FittedLens } from "../lenses";
import { joined } from "../vectors";
import { type AnyLens, type LensReader, lensAt, partOf } from "./backend";
import { inputsOf, type Runtime, type Session, type Tensors } from "./runtime";

/** Half of what every GPU can bind, for the logits of one slice. */
const SLICE_BYTES = 64 * 2 ** 20;

/** Where a back end keeps what the graphs read. */
export interface ReadoutParts {
  openSession(): Promise<Session>;
  weights: Tensors;
  arraysOf(lens: FittedLens): Tensors;
}

export class Readout implements LensReader {
  private session: Promise<Session> | undefined;
  private readonly translators = new Map<FittedLens, { session: Promise<Session>; arrays: Tensors }>();

  constructor(
    private readonly runtime: Runtime,
    private readonly network: Network,
    private readonly parts: ReadoutParts,
  ) {}

  async read(residuals: Float32Array[], lens: AnyLens, pinned: number[]): Promise<LensReading[]> {
    const { layers, paddedTokenCount } = this.network;
    const perSlice = Math.max(1, Math.floor(SLICE_BYTES / (4 * (layers + 1) * paddedTokenCount)));
    const readings: LensReading[] = [];
    for (let start = 0; start < residuals.length; start += perSlice) {
      const slice = residuals.slice(start, start + perSlice);
      const all = await this.readJoined(joined(slice), lens, pinned);
      for (const at of slice.keys()) {
        readings.push({
          ...lensAt(all, at, slice.length),
          pinned: partOf(all.pinned, at, slice.length),
          pinnedScores: partOf(all.pinnedScores, at, slice.length),
        });
      }
    }
    return readings;
  }

  /** Of flat [rows, levels, hidden], with the rows' readings end to end. */
  async readJoined(rows: Float32Array, lens: AnyLens, pinned: number[] = []): Promise<LensReading> {
    const { runtime, parts } = this;
    const { layers, hiddenSize } = this.network;
    const levels = layers + 1;
    const residuals = runtime.floats(rows, rows.length / (levels * hiddenSize), levels, hiddenSize);
    const translated = await this.translate(residuals, lens);
    this.session ??= parts.openSession();
    const session = await this.session;
    // A GPU buffer cannot be empty.
    const ids = pinned.length ? pinned : [0];
    const feeds = { ...parts.weights, ...translated, pinned_ids: runtime.integers(ids, ids.length) };
    const outputs = await runtime.run(session, inputsOf(session, feeds));
    const floats = (name: string) => outputs[name].data as Float32Array;
    return {
      ids: outputs.lens_ids.data as Int32Array,
      scores: floats("lens_scores"),
      probs: floats("lens_probs"),
      pinned: pinned.length ? floats("pinned_probs") : new Float32Array(),
      pinnedScores: pinned.length ? floats("pinned_scores") : new Float32Array(),
    };
  }

  /** The residuals that the readout takes, and the gain and offset of their logits. */
  private async translate(residuals: Tensors[string], lens: AnyLens): Promise<Tensors> {
    const { runtime } = this;
    if (lens === RAW_LENS) {
      const levels = this.network.layers + 1;
      const column = (value: number) => runtime.floats(new Float32Array(levels).fill(value), levels, 1);
      return { residuals, gain: column(1), offset: column(0) };
    }
    const translator = this.translators.get(lens) ?? {
      session: runtime.session(lens.graph),
      arrays: this.parts.arraysOf(lens),
    };
    this.translators.set(lens, translator);
    const session = await translator.session;
    const { translated } = await runtime.run(session, inputsOf(session, { ...translator.arrays, residuals }));
    return { ...translator.arrays, residuals: translated };
  }
}
