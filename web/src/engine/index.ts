/** The public module, `steerscope.js`. It is small: the worker and the model come only with `load`. */

import type { LoadOptions, Model, Plan } from "./api";
import { Connection } from "./connection";
import * as download from "./download";
import { assetsFor, findRoutes, totalBytes } from "./plan";
import { remoteModel } from "./remote-model";

export type * from "./api";
export { SteerscopeError } from "./errors";

const siteUrl = new URL("../", import.meta.url).href;

/** What `load` would do with these options. It downloads nothing but the manifest. */
export async function plan(options: LoadOptions = {}): Promise<Plan> {
  const manifest = await download.fetchManifest(siteUrl);
  const downloads = await download.openDownloads(siteUrl, manifest);
  const { routes, slowBecause } = await findRoutes(manifest, options);
  const assets = assetsFor(manifest, routes[0], options.lens);
  const downloadBytes = await downloads.missingBytes(assets);
  return { ...routes[0], slowBecause, totalBytes: totalBytes(assets), downloadBytes };
}

/**
 * Downloads the model, or reads it from this browser's storage, and starts it in a worker.
 *
 * @example
 * const model = await load({ onProgress: ({ loadedBytes, totalBytes }) => show(loadedBytes / totalBytes) });
 */
export async function load({ onProgress, signal, ...settings }: LoadOptions = {}): Promise<Model> {
  const manifest = await download.fetchManifest(siteUrl);
  signal?.throwIfAborted();
  const connection = new Connection();
  const abort = () => connection.close(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    const { result } = connection.start("load", { siteUrl, manifest, settings }, (update) => {
      if (update.kind === "progress") onProgress?.(update.progress);
    });
    return remoteModel(connection, manifest.network, await result);
  } catch (error) {
    connection.close(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/** How much of this site's model is stored in this browser. */
export function storedBytes(): Promise<number> {
  return download.storedBytes(siteUrl);
}

/** Removes this site's stored model. A loaded model keeps running. */
export async function freeStorage(): Promise<void> {
  await download.freeStorage(siteUrl);
}
