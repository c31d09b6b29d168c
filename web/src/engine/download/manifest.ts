import type { Manifest } from "../../manifest";
import { SteerscopeError } from "../errors";

/** The page is laid out for the layers and sliders of the manifest that it opened with. */
let firstSeen: string | undefined;

export async function fetchManifest(siteUrl: string | URL): Promise<Manifest> {
  const url = new URL("manifest.json", siteUrl);
  // Always revalidated: a stale manifest would name chunks that a republished site no longer has.
  const response = await fetch(url, { cache: "no-cache" }).catch(() => {
    throw new SteerscopeError("download", `Could not reach ${url}. Check the connection and try again.`);
  });
  if (!response.ok) {
    throw new SteerscopeError("download", `The host answered ${url} with status ${response.status}.`);
  }
  const manifest: Manifest | null = await response.json().catch(() => null);
  if (!manifest?.scripts) {
    throw new SteerscopeError(
      "download",
      `${url} is not a Steerscope manifest. Was the whole site uploaded?`,
    );
  }
  // Scripts lie in a folder that is named by their content, so this also refuses a manifest of another version.
  const namesThisScript = manifest.scripts.some(
    (script) => new URL(script, siteUrl).href === import.meta.url,
  );
  const model = JSON.stringify([manifest.source, manifest.sliders]);
  firstSeen ??= model;
  if (!namesThisScript || model !== firstSeen) {
    throw new SteerscopeError("download", "This site has been updated since the page was opened. Reload it.");
  }
  return manifest;
}
