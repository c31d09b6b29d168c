/** The lens on demand: of kept residuals, through any of the site's lenses, with pinned tokens. */

import type { Asset } from "../../manifest";
import { RAW_LENS } from "../../raw-lens";
import type { Lens, LensReading } from "../api";
import { type BackendSettings, type LensReader, lensAt, partOf } from "./backend";
import { inputsOf, type Runtime, type Session, type Tensors } from "./runtime";

/** Half of what every GPU can bind, for the logits of one slice. */
const SLICE_BYTES = 64 * 2 ** 20;

export class Readout implements LensReader {
  private session: Promise<Session> | undefined;
  private readonly translators = new Map<Asset, Promise<Session>>();

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: BackendSettings,
    private readonly openSession: () => Promise<Session>,
    private readonly weights: Tensors = {},
  ) {}

  async read(residuals: Float32Array[], lens: string, pinned: number[]): Promise<LensReading[]> {
    const { layers, paddedTokenCount } = this.settings.manifest.network;
    const perSlice = Math.max(1, Math.floor(SLICE_BYTES / (4 * (layers + 1) * paddedTokenCount)));
    const readings: LensReading[] = [];
    for (let start = 0; start < residuals.length; start += perSlice) {
      const slice = residuals.slice(start, start + perSlice);
      const joined = new Float32Array(slice.length * slice[0].length);
      for (const [at, values] of slice.entries()) joined.set(values, at * values.length);
      const all = await this.run(joined, lens, pinned);
      for (const at of slice.keys()) {
        readings.push({ ...lensAt(all, at, slice.length), pinned: partOf(all.pinned, at, slice.length) });
      }
    }
    return readings;
  }

  /** The raw lens of flat [rows, levels, hidden]. */
  readRows(residuals: Float32Array): Promise<Lens> {
    return this.run(residuals, RAW_LENS, []);
  }

  private async run(joined: Float32Array, lens: string, pinned: number[]): Promise<LensReading> {
    const { runtime } = this;
    const { layers, hiddenSize } = this.settings.manifest.network;
    const levels = layers + 1;
    let residuals = runtime.floats(joined, joined.length / (levels * hiddenSize), levels, hiddenSize);
    let temperature = runtime.floats(new Float32Array(levels).fill(1), levels, 1);
    const { translator } = this.settings.manifest.lenses[lens];
    if (translator) {
      ({ translated: residuals, temperature } = await runtime.run(await this.openTranslator(translator), {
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

  private openTranslator(asset: Asset): Promise<Session> {
    const session =
      this.translators.get(asset) ??
      this.settings.loader.bytes(asset).then((graph) => this.runtime.session(graph));
    this.translators.set(asset, session);
    session.catch(() => this.translators.delete(asset)); // So that the download can be tried again.
    return session;
  }
}
