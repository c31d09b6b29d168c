import type { Asset, Chunk, Manifest } from "../../manifest";
import { SteerscopeError } from "../errors";
import { fetchChunk } from "./fetch-chunk";
import { type Bytes, ChunkStore, type Room } from "./store";

/** Enough to fill a fast link or a disk. It is also the most chunks of one asset that wait in memory. */
const CHUNKS_AHEAD = 4;

/** Gets increments, stored or downloaded alike, that add up to the asset's size whatever is retried. */
export type OnBytes = (count: number) => void;

export interface Piece {
  offset: number;
  bytes: Bytes;
}

/** Also clears what earlier versions of this site stored, before the new one needs the room. */
export async function openDownloads(siteUrl: string | URL, manifest: Manifest): Promise<Downloads> {
  if (!isSecureContext) {
    throw new SteerscopeError(
      "unsupported",
      "Browsers only let a model run on a secure page. Open this site over HTTPS, or from localhost.",
    );
  }
  const store = await ChunkStore.open(siteUrl);
  await store.keepOnly(chunksIn(manifest));
  const folder = manifest.assetsUrl?.replace(/\/?$/, "/") ?? ".";
  return new Downloads(new URL(folder, siteUrl), store);
}

function chunksIn(part: unknown): Chunk[] {
  if (typeof part !== "object" || part === null) return [];
  return "size" in part && "chunks" in part ? (part as Asset).chunks : Object.values(part).flatMap(chunksIn);
}

export class Downloads {
  constructor(
    private readonly assetsUrl: URL,
    private readonly store: ChunkStore,
  ) {}

  /** False where the browser has no storage, and from the moment that it refuses a chunk. */
  get cached(): boolean {
    return this.store.writable;
  }

  async missingBytes(assets: Asset[]): Promise<number> {
    const missing = await this.store.missing(assets.flatMap((asset) => asset.chunks));
    return missing.reduce((sum, chunk) => sum + chunk.size, 0);
  }

  /**
   * The asset's verified chunks, in order. Leaving the loop cancels those that are on their way.
   * A piece's memory is used again once the next is asked for: as garbage, it would pile up to another copy.
   */
  async *pieces(asset: Asset, onBytes: OnBytes = () => {}): AsyncGenerator<Piece, void> {
    const leave = new AbortController();
    const waiting = [...asset.chunks];
    const ahead: Promise<Bytes>[] = [];
    const spare: ArrayBuffer[] = [];
    try {
      for (let offset = 0; offset < asset.size; ) {
        for (const chunk of waiting.splice(0, CHUNKS_AHEAD - ahead.length)) {
          const room = () => new Uint8Array(spare.pop() ?? new ArrayBuffer(chunk.size), 0, chunk.size);
          const arrival = this.chunk(chunk, room, onBytes, leave.signal);
          arrival.catch(() => {}); // It is thrown when its turn comes.
          ahead.push(arrival);
        }
        const bytes = await (ahead.shift() as Promise<Bytes>);
        yield { offset, bytes };
        offset += bytes.length;
        // Only an asset's last chunk is smaller than the others.
        spare.push(bytes.buffer);
      }
    } finally {
      leave.abort();
    }
  }

  async bytes(asset: Asset, onBytes?: OnBytes): Promise<Bytes> {
    const whole = new Uint8Array(asset.size);
    for await (const { offset, bytes } of this.pieces(asset, onBytes)) whole.set(bytes, offset);
    return whole;
  }

  private async chunk(chunk: Chunk, room: Room, onBytes: OnBytes, signal: AbortSignal): Promise<Bytes> {
    let reported = 0;
    const report = (received: number) => {
      if (received <= reported) return;
      onBytes(received - reported);
      reported = received;
    };
    const download = async () => {
      const bytes = await fetchChunk(new URL(chunk.path, this.assetsUrl), chunk, room(), report, signal);
      await this.store.write(chunk, bytes);
      return bytes;
    };
    // Under the lock, a second tab waits for the first one's download and then finds it stored.
    const downloadOnce = () =>
      navigator.locks.request(
        this.store.key(chunk),
        async () => (await this.store.read(chunk, room)) ?? download(),
      );

    const bytes = (await this.store.read(chunk, room)) ?? (await (this.cached ? downloadOnce() : download()));
    report(chunk.size);
    return bytes;
  }
}
