/** The site's fitted lenses, each downloaded once and kept as it was stored. */

import type { Manifest, StoredTensor, TranslatorAssets } from "../manifest";
import { RAW_LENS } from "../raw-lens";
import type { Loader } from "./loader";
import { translatorOf } from "./plan";

const ARRAYS = { uint8: Uint8Array, int8: Int8Array, float32: Float32Array };
/** What the translator and the readout take. The other arrays are for words and the known answer. */
const GRAPH_INPUTS = ["mean", "diagonal", "bias", "down", "up", "gain", "offset"];

export class FittedLens {
  constructor(
    readonly name: string,
    /** Its translator. */
    readonly graph: Uint8Array,
    private readonly tensors: StoredTensor[],
    private readonly stored: ArrayBuffer,
  ) {}

  /** The arrays that graphs take. Each is dequantised only when its turn comes, since they are large. */
  *inputs() {
    for (const { name, shape } of this.tensors) {
      if (GRAPH_INPUTS.includes(name)) yield { name, shape, values: this.floats(name) };
    }
  }

  /** A whole array, flat, or only its part for one level. */
  floats(name: string, level?: number): Float32Array {
    const { values, shape } = this.view(name, level);
    const floats = new Float32Array(values);
    if (!this.find(`${name}.scale`)) return floats;
    const scale = this.view(`${name}.scale`, level);
    const axis = scale.shape.indexOf(1);
    const inner = shape.slice(axis + 1).reduce((product, length) => product * length, 1);
    rescale(floats, new Float32Array(scale.values), shape[axis], inner);
    return floats;
  }

  private view(name: string, level?: number) {
    const { dtype, shape, offset, size } = this.find(name) as StoredTensor;
    const Values = dtype === "float16" ? Float16Array : ARRAYS[dtype];
    const all = new Values(this.stored, offset, size / Values.BYTES_PER_ELEMENT);
    if (level === undefined) return { values: all, shape };
    const count = all.length / shape[0];
    return { values: all.subarray(level * count, (level + 1) * count), shape };
  }

  private find(name: string): StoredTensor | undefined {
    return this.tensors.find((tensor) => tensor.name === name);
  }
}

/** `values` is flat [outer, shared, inner], and `scales` [outer, 1, inner]. */
function rescale(values: Float32Array, scales: Float32Array, shared: number, inner: number): void {
  for (let at = 0, first = 0; at < values.length; first += inner) {
    for (let column = 0, end = at + shared * inner; at < end; at++) {
      values[at] *= scales[first + column];
      if (++column === inner) column = 0;
    }
  }
}

export class Lenses {
  private readonly opened = new Map<string, Promise<FittedLens>>();

  constructor(
    private readonly manifest: Manifest,
    private readonly loader: Loader,
  ) {}

  /** A name that the site lacks is refused. */
  async open(name: string = RAW_LENS): Promise<FittedLens | typeof RAW_LENS> {
    const assets = translatorOf(this.manifest, name);
    if (!assets) return RAW_LENS;
    const lens = this.opened.get(name) ?? this.download(name, assets);
    this.opened.set(name, lens);
    lens.catch(() => this.opened.delete(name)); // So that the download can be tried again.
    return lens;
  }

  private async download(name: string, { graph, weights }: TranslatorAssets): Promise<FittedLens> {
    const bytes = await this.loader.all({ graph, gzipped: weights.asset });
    const stream = new Response(bytes.gzipped as BodyInit).body?.pipeThrough(new DecompressionStream("gzip"));
    return new FittedLens(name, bytes.graph, weights.tensors, await new Response(stream).arrayBuffer());
  }
}
