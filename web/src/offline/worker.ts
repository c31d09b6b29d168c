/**
 * The service worker that lets a returning visitor work offline. It keeps one snapshot of the site's small
 * files (the engine stores the weights), and uses it only when the host cannot be reached.
 *
 * The build writes SNAPSHOT in front of this script. So a republished site is a changed script, which the
 * browser installs whole or not at all: the snapshot never mixes two versions.
 */

declare const SNAPSHOT: { version: string; files: string[] };

// TypeScript cannot load its service worker types beside the DOM's, so the few that are used are named here.
interface WorkerEvent {
  request: Request;
  waitUntil(work: Promise<unknown>): void;
  respondWith(response: Promise<Response>): void;
}
declare const self: {
  location: Location;
  clients: { claim(): Promise<void> };
  skipWaiting(): Promise<void>;
  addEventListener(type: "install" | "activate" | "fetch", listener: (event: WorkerEvent) => void): void;
};

const folder = new URL(".", self.location.href).href;
const family = `steerscope-page ${folder} `;
const cacheName = family + SNAPSHOT.version;
const files = new Set(SNAPSHOT.files.map((file) => new URL(file, folder).href));

async function takeSnapshot(): Promise<void> {
  const cache = await caches.open(cacheName);
  await cache.addAll([...files].map((file) => new Request(file, { cache: "no-cache" })));
  await self.skipWaiting();
}

async function dropOlderSnapshots(): Promise<void> {
  const older = (await caches.keys()).filter((name) => name.startsWith(family) && name !== cacheName);
  await Promise.all(older.map((name) => caches.delete(name)));
  await self.clients.claim();
}

/** Hosts serve a page under several names: `/` for index.html, and `/evidence` for evidence.html. */
function fileFor(request: Request): string | undefined {
  const { origin, pathname } = new URL(request.url);
  return ["", "index.html", ".html"]
    .map((suffix) => origin + pathname + suffix)
    .find((url) => files.has(url));
}

async function fromHostOrSnapshot(request: Request, file: string): Promise<Response> {
  try {
    return await fetch(request, { cache: "no-cache" });
  } catch {
    const kept = await caches.match(file, { cacheName, ignoreVary: true });
    // A copy, because a navigation may not be answered with a response that was redirected.
    return kept ? new Response(kept.body, kept) : Response.error();
  }
}

self.addEventListener("install", (event) => event.waitUntil(takeSnapshot()));
self.addEventListener("activate", (event) => event.waitUntil(dropOlderSnapshots()));
self.addEventListener("fetch", (event) => {
  const file = event.request.method === "GET" && fileFor(event.request);
  if (file) event.respondWith(fromHostOrSnapshot(event.request, file));
});

export {};
