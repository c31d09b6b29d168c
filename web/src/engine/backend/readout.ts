/** The lens on demand: of kept residuals, raw or tuned, with pinned tokens. */

import type { Asset } from "../../manifest";
import type { Lens, LensReading } from "../api";
import { type BackendSettings, lensAt, partOf } from "./backend";
import { inputsOf, type Runtime, type Session, type Tensors } from "./runtime";

/** Half of what every GPU can bind, for the logits of one slice. */
const SLICE_BYTES = 64 * 2 ** 20;

export class Readout {
  private session: Promise<Session> | undefined;
  private translator: Promise<Session> | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: BackendSettings,
    private readonly openSession: () => Promise<Session>,
    private readonly weights: Tensors = {},
  ) {}

  /** Each of `residuals` is flat [levels, hidden]. */
  async read(residuals: Float32Array[], tuned: boolean, pinned: number[]): Promise<LensReading[]> {
    const { layers, paddedTokenCount } = this.settings.manifest.network;
    const perSlice = Math.max(1, Math.floor(SLICE_BYTES / (4 * (layers + 1) * paddedTokenCount)));
    const readings: LensReading[] = [];
    for (let start = 0; start < residuals.length; start += perSlice) {
      const slice = residuals.slice(start, start + perSlice);
      const joined = new Float32Array(slice.length * slice[0].length);
      for (const [at, values] of slice.entries()) joined.set(values, at * values.length);
      const all = await this.run(joined, tuned, pinned);
      for (const at of slice.keys()) {
        readings.push({ ...lensAt(all, at, slice.length), pinned: partOf(all.pinned, at, slice.length) });
      }
    }
    return readings;
  }

  /** The raw lens of flat [rows, levels, hidden]. */
  readRows(residuals: Float32Array): Promise<Lens> {
    return this.run(residuals, false, []);
  }

  private async run(joined: Float32Array, tuned: boolean, pinned: number[]): Promise<LensReading> {
    const { runtime } = this;
    const { layers, hiddenSize } = this.settings.manifest.network;
    const levels = layers + 1;
    let residuals = runtime.floats(joined, joined.length / (levels * hiddenSize), levels, hiddenSize);
    let temperature = runtime.floats(new Float32Array(levels).fill(1), levels, 1);
    if (tuned) {
      ({ translated: residuals, temperature } = await runtime.run(await this.openTranslator(), {
        residuals,
      }));
    }
    this.session ??= this.openSession();
    const session = await this.session;
    // A GPU buffer cannot be empty.
    const ids = pinned.length ? pinned : [0];
    const feeds = { residuals, temperature, pinned_ids: runtime.integers(ids, ids.length) };
    const outputs = await runtime.run(session, { ...inputsOf(session, this.weights), ...feeds });
    return {
      ids: outputs.lens_ids.data as Int32Array,
      probs: outputs.lens_probs.data as Float32Array,
      pinned: pinned.length ? (outputs.pinned_probs.data as Float32Array) : new Float32Array(),
    };
  }

  private openTranslator(): Promise<Session> {
    const { loader, manifest } = this.settings;
    this.translator ??= loader.bytes(manifest.lens.tuned as Asset).then(
      (graph) => this.runtime.session(graph),
      (error) => {
        this.translator = undefined; // So that the download can be tried again.
        throw error;
      },
    );
    return this.translator;
  }
}
