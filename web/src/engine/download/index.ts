/** A site's manifest and its hashed chunks: fetched, verified and stored. Runs on any thread. */

export { type Downloads, type OnBytes, openDownloads, type Piece } from "./downloads";
export { fetchManifest } from "./manifest";
export { freeStorage, storedBytes } from "./store";
