/** One chunk from the network: whole and verified, or an error that names the file. */

import type { Chunk } from "../../manifest";
import { SteerscopeError } from "../errors";
import type { Bytes } from "./store";

const RETRY_DELAYS_MS = [200, 800, 2400];
const STALL_MS = 30_000;

class Failure extends Error {
  constructor(
    reason: string,
    readonly worthRetrying: boolean,
  ) {
    super(reason);
  }
}

/** Fills `bytes`. `onReceived` gets the count of the present attempt so far. */
export async function fetchChunk(
  url: URL,
  chunk: Chunk,
  bytes: Bytes,
  onReceived: (bytes: number) => void,
  signal: AbortSignal,
): Promise<Bytes> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await fetchOnce(url, chunk, bytes, onReceived, signal);
    } catch (error) {
      signal.throwIfAborted();
      const failure = error instanceof Failure ? error : broken(url);
      if (!failure.worthRetrying || attempt === RETRY_DELAYS_MS.length) {
        throw new SteerscopeError("download", `Could not download ${url}: ${failure.message}.`);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAYS_MS[attempt]));
    }
  }
}

async function fetchOnce(
  url: URL,
  chunk: Chunk,
  bytes: Bytes,
  onReceived: (bytes: number) => void,
  signal: AbortSignal,
) {
  const request = new AbortController();
  const abortAfterSilence = () => setTimeout(() => request.abort(), STALL_MS);
  let watchdog = abortAfterSilence();
  try {
    // The HTTP cache would hold a second copy of the weights, and would remember a wrong answer.
    const response = await fetch(url, {
      cache: "no-store",
      signal: AbortSignal.any([signal, request.signal]),
    });
    if (!response.ok || !response.body) throw refusal(response.status);

    const reader = response.body.getReader();
    let received = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      if (received + part.value.length > chunk.size) throw mismatch(response);
      bytes.set(part.value, received);
      received += part.value.length;
      onReceived(received);
      clearTimeout(watchdog);
      watchdog = abortAfterSilence();
    }
    if (received < chunk.size || (await sha256(bytes)) !== chunk.sha256) throw mismatch(response);
    return bytes;
  } finally {
    clearTimeout(watchdog);
    request.abort();
  }
}

/** A browser does not tell a lost connection from a host that forbids other origins. */
function broken(url: URL): Failure {
  const other = url.origin === location.origin ? "" : ", or that host does not allow other sites (CORS)";
  return new Failure(`the connection broke${other}. Trying again carries on from here`, true);
}

function refusal(status: number): Failure {
  const advice = status === 404 ? ". The site may have been updated: reload the page" : "";
  return new Failure(`the host answered with status ${status}${advice}`, status >= 500 || status === 429);
}

function mismatch(response: Response): Failure {
  return response.headers.get("Content-Type")?.startsWith("text/html")
    ? new Failure("it failed the hash check, because the host sent a web page in its place", false)
    : new Failure("it failed the hash check, so it is not the file that this site was built with", true);
}

async function sha256(bytes: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
