/** The site that this page belongs to. Nothing else runs until its manifest has arrived. */

import type { Manifest } from "../manifest";

export const siteUrl = new URL("../", import.meta.url);
export const root = document.getElementById("app") as HTMLElement;
export const isEmbedded = new URLSearchParams(location.search).has("embed");

export async function fetchJson<T>(path: string): Promise<T> {
  try {
    const response = await fetch(new URL(path, siteUrl), { cache: "no-cache" });
    if (response.ok) return await response.json();
  } catch {
    // Offline, or a host's error page in place of the file: the advice is the same.
  }
  throw new Error(`The file ${path} did not arrive. Check your connection, or reload the page.`);
}

export const manifest = await fetchJson<Manifest>("manifest.json").catch((error: Error) => {
  root.textContent = error.message;
  throw error;
});

export const layerCount = manifest.network.layers;
export const hasChat = manifest.tokenizer.chatTemplate !== null;
