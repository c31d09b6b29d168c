/** Reads assets, and adds their bytes up into one figure of progress. */

import type { Asset, StoredTensor, TensorSet } from "../manifest";
import type { Precision, Progress } from "./api";
import type { Downloads } from "./download";
import { totalBytes } from "./plan";

const REPORTS = 200;

export const floatType = (tensor: StoredTensor, precision: Precision): Precision =>
  tensor.alwaysFloat32 ? "float32" : precision;

const isWidened = (tensor: StoredTensor, precision: Precision) =>
  tensor.dtype === "float16" && floatType(tensor, precision) === "float32";

export const loadedSize = (tensor: StoredTensor, precision: Precision) =>
  tensor.size * (isWidened(tensor, precision) ? 2 : 1);

export class Loader {
  private readonly total: number;
  private loaded = 0;
  private reported = -1;
  private readonly streaming = Promise.withResolvers<void>();

  constructor(
    private readonly downloads: Downloads,
    expected: Asset[],
    private readonly onProgress: (progress: Progress) => void,
  ) {
    this.total = totalBytes(expected);
    this.count(0);
  }

  /** From then on the worker mostly waits, for chunks and for shaders, and has time for other work. */
  get weightsStarted(): Promise<void> {
    return this.streaming.promise;
  }

  bytes(asset: Asset) {
    return this.downloads.bytes(asset, this.count);
  }

  async all<Name extends string>(assets: Record<Name, Asset>): Promise<Record<Name, Uint8Array>> {
    const reads = Object.entries<Asset>(assets).map(async ([name, asset]) => [name, await this.bytes(asset)]);
    return Object.fromEntries(await Promise.all(reads));
  }

  /** For each chunk, the parts of tensors in it, in this precision's types. They last until the next chunk. */
  async *tensorParts({ asset, tensors }: TensorSet, precision: Precision) {
    this.streaming.resolve();
    for await (const { offset, bytes } of this.downloads.pieces(asset, this.count)) {
      yield tensors.flatMap((tensor) => {
        const start = Math.max(tensor.offset, offset);
        const end = Math.min(tensor.offset + tensor.size, offset + bytes.length);
        if (start >= end) return [];
        const part = bytes.subarray(start - offset, end - offset);
        if (!isWidened(tensor, precision)) return { tensor, offset: start - tensor.offset, bytes: part };
        const widened = new Float32Array(new Float16Array(part.buffer, part.byteOffset, part.length / 2));
        return { tensor, offset: 2 * (start - tensor.offset), bytes: new Uint8Array(widened.buffer) };
      });
    }
  }

  private readonly count = (bytes: number) => {
    this.loaded = Math.min(this.loaded + bytes, this.total);
    const report = Math.floor((REPORTS * this.loaded) / this.total);
    if (report === this.reported) return;
    this.reported = report;
    const phase = this.loaded < this.total ? "download" : "prepare";
    this.onProgress({ phase, loadedBytes: this.loaded, totalBytes: this.total });
  };
}
