/**
 * Verified chunks, kept in the Cache API. Each site has a cache of its own, because sites can share an origin.
 * Storage may be missing, forbidden or full at any moment; that costs a download and is never an error.
 */

import type { Chunk } from "../../manifest";

export type Bytes = Uint8Array<ArrayBuffer>;
/** Gives memory of a chunk's size, to be overwritten. */
export type Room = () => Bytes;

const folderOf = (siteUrl: string | URL) => new URL(".", siteUrl).href;
const cacheName = (siteUrl: string | URL) => `steerscope-model ${folderOf(siteUrl)}`;

async function openCache(siteUrl: string | URL): Promise<Cache | null> {
  try {
    return await caches.open(cacheName(siteUrl));
  } catch {
    return null;
  }
}

async function keysOf(cache: Cache | null): Promise<string[]> {
  const requests = await cache?.keys().catch(() => null);
  return requests?.map((request) => request.url) ?? [];
}

/** Chromium's garbage collector takes a reader that nothing else holds, and its read then never ends. */
const readersAtWork = new Set<ReadableStreamBYOBReader>();

async function fill({ buffer }: Bytes, blob: Blob): Promise<Bytes> {
  const reader = blob.stream().getReader({ mode: "byob" });
  readersAtWork.add(reader);
  try {
    for (let filled = 0; filled < blob.size; ) {
      const { value, done } = await reader.read(new Uint8Array(buffer, filled, blob.size - filled));
      if (done) throw new Error("The stored chunk ended early.");
      buffer = value.buffer;
      filled += value.length;
    }
  } finally {
    readersAtWork.delete(reader);
  }
  return new Uint8Array(buffer, 0, blob.size);
}

export class ChunkStore {
  /** False once a chunk could not be kept. */
  writable: boolean;

  private constructor(
    private readonly folder: string,
    private readonly cache: Cache | null,
  ) {
    this.writable = cache !== null;
  }

  static async open(siteUrl: string | URL): Promise<ChunkStore> {
    return new ChunkStore(folderOf(siteUrl), await openCache(siteUrl));
  }

  /** Not the chunk's URL, so that weights can move to another host. The size spares `storedBytes` a read. */
  key(chunk: Chunk): string {
    return `${this.folder}${chunk.sha256}?size=${chunk.size}`;
  }

  async missing(chunks: Chunk[]): Promise<Chunk[]> {
    const stored = new Set(await keysOf(this.cache));
    return chunks.filter((chunk) => !stored.has(this.key(chunk)));
  }

  /** A chunk was hashed before it was written, and writes are atomic, so a warm load hashes nothing. */
  async read(chunk: Chunk, room: Room): Promise<Bytes | null> {
    try {
      const blob = await (await this.cache?.match(this.key(chunk)))?.blob();
      if (blob?.size !== chunk.size) return null;
      // Not every browser can read a stream into a given buffer.
      return await fill(room(), blob).catch(async () => new Uint8Array(await blob.arrayBuffer()));
    } catch {
      return null;
    }
  }

  async write(chunk: Chunk, bytes: Bytes): Promise<void> {
    if (!this.writable) return;
    try {
      await this.cache?.put(this.key(chunk), new Response(bytes));
    } catch {
      this.writable = false;
    }
  }

  async keepOnly(chunks: Chunk[]): Promise<void> {
    const wanted = new Set(chunks.map((chunk) => this.key(chunk)));
    const unwanted = (await keysOf(this.cache)).filter((key) => !wanted.has(key));
    await Promise.allSettled(unwanted.map((key) => this.cache?.delete(key)));
  }
}

export async function storedBytes(siteUrl: string | URL): Promise<number> {
  const keys = await keysOf(await openCache(siteUrl));
  return keys.reduce((sum, key) => sum + Number(new URL(key).searchParams.get("size")), 0);
}

/** Entry by entry: the space of a deleted cache is not given back while a worker still has it open. */
export async function freeStorage(siteUrl: string | URL): Promise<void> {
  await (await ChunkStore.open(siteUrl)).keepOnly([]);
}
