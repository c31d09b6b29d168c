/** Loading the model, which happens only when the visitor asks, and what it leaves in storage. */

import { batch, computed, signal } from "@preact/signals";
import * as steerscope from "steerscope";
import { megabytes, messageOf } from "../format";
import { manifest, siteUrl } from "../site";
import { problem, report } from "./problem";

export const model = signal<steerscope.Model | null>(null);
export const progress = signal<steerscope.Progress | null>(null);
export const plan = signal<steerscope.Plan | null>(null);
/** Why the model cannot run in this browser at all. */
export const obstacle = signal<string | null>(null);
export const stored = signal(0);
/** For the label of any other button that would start the download. */
export const costOfModel = computed(() =>
  !model.value && plan.value?.downloadBytes
    ? `(needs the model, ${megabytes(plan.value.downloadBytes)})`
    : "",
);

const backend = new URLSearchParams(location.search).get("backend") === "cpu" ? "cpu" : "auto";
const lens = manifest.defaultLens;
let loading: { done: Promise<steerscope.Model | null>; abort: AbortController } | undefined;

export async function survey(): Promise<void> {
  try {
    [plan.value, stored.value] = await Promise.all([
      steerscope.plan({ backend, lens }),
      steerscope.storedBytes(),
    ]);
    obstacle.value = null;
  } catch (error) {
    obstacle.value = messageOf(error);
  }
}

/** Null if it failed, which has been reported, or was cancelled. */
export async function ensureModel(): Promise<steerscope.Model | null> {
  if (model.value) return model.value;
  if (!loading) {
    const abort = new AbortController();
    loading = { abort, done: load(abort.signal) };
  }
  return loading.done;
}

export const cancelLoading = () => loading?.abort.abort();

async function load(signal: AbortSignal): Promise<steerscope.Model | null> {
  problem.value = null;
  progress.value = { phase: "download", loadedBytes: 0, totalBytes: plan.value?.totalBytes ?? 1 };
  const onProgress = (news: steerscope.Progress) => {
    progress.value = news;
  };
  try {
    const rows = manifest.sliders.length > 0 ? 2 : 1;
    model.value = await steerscope.load({ backend, lens, rows, signal, onProgress });
    // Not sooner: it stores every small file of the site. Without it, only offline visits are lost.
    navigator.serviceWorker?.register(new URL("offline.js", siteUrl)).catch(() => {});
  } catch (error) {
    if (!signal.aborted) report(error, ensureModel, true);
  }
  loading = undefined;
  progress.value = null;
  void survey();
  return model.value;
}

/** After a lost device the model is of no more use, but loading it again needs no download. */
export function reportFailure(error: unknown, retry?: () => void): void {
  const code = error instanceof steerscope.SteerscopeError ? error.code : "internal";
  if (code !== "device-lost") {
    report(error, code === "download" || code === "internal" ? retry : undefined);
    return;
  }
  batch(() => {
    model.value?.dispose();
    model.value = null;
    report(error, ensureModel, true);
  });
}

export async function freeStorage(): Promise<void> {
  await steerscope.freeStorage().catch(report);
  await survey();
}
