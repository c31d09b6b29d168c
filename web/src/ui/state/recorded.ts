/** The runs that were recorded at build time, which fill the page until the model is loaded. */

import type { RecordedRun, Recording } from "../../manifest";
import { RAW_LENS } from "../../raw-lens";
import { GUESSES, LEVELS } from "../lens/reading";
import { fetchJson, manifest } from "../site";
import { emptyTrack, type Run, type Track } from "./run";
import { DEFAULTS, entry, movedLayers, type Settings, same } from "./settings";

const files = new Map<string, Promise<Recording>>();
const labels = new Map<number, string>();

function exampleFor(settings: Settings) {
  const keys = ["system", "history", "raw", "temperature", "maxTokens", "control"] as const;
  if (!keys.every((key) => same(settings[key], DEFAULTS[key]))) return undefined;
  if (movedLayers(settings).length > 0) return undefined;
  return manifest.page.examples.find(({ prompt }) => prompt === settings.prompt);
}

/** The strengths at which a slider was recorded for this prompt, rising, with zero. */
export function recordedStops(settings: Settings, name: string): number[] | undefined {
  const runs = entry(exampleFor(settings)?.steered ?? {}, name);
  return runs && [0, ...runs.map(({ strength }) => strength)].sort((a, b) => a - b);
}

/** Only an exact match: a recording never stands in for other settings. */
export function recordingsFor(settings: Settings) {
  const example = exampleFor(settings);
  const [used, ...others] = Object.entries(settings.strengths);
  if (!example || others.length > 0) return undefined;
  const steered = used
    ? entry(example.steered, used[0])?.find(({ strength }) => strength === used[1])
    : example.unsteered;
  return steered && { prompt: example.promptRun, plain: example.unsteered, steered };
}

export async function recordedRun(
  settings: Settings,
  lens: string,
  withPrompt: boolean,
): Promise<Run | null> {
  const found = recordingsFor(settings);
  if (!found) return null;
  const [prompt, plain, steered] = await Promise.all([
    withPrompt ? readTrack(found.prompt, lens) : emptyTrack(),
    readTrack(found.plain, lens),
    manifest.sliders.length > 0 ? readTrack(found.steered, lens) : undefined,
  ]);
  const label = (id: number) => labels.get(id) ?? "";
  return { settings, live: null, streaming: false, tracks: { prompt, plain, steered }, label };
}

async function readTrack({ path, lensPaths }: RecordedRun, wanted: string): Promise<Track> {
  const [name, file] = wanted in lensPaths ? [wanted, lensPaths[wanted]] : [RAW_LENS, path];
  const { ids, texts, finish, guarded, lens } = await fetchOnce(file);
  const size = LEVELS.length * GUESSES;
  const at = (values: number[], index: number) => values.slice(index * size, (index + 1) * size);
  const tokens = ids.map((id, index) => ({
    id,
    text: texts[index],
    guarded: guarded.includes(index),
    lenses: { [name]: { ids: at(lens.ids, index), probs: at(lens.probs, index) } },
  }));
  return { tokens, finish };
}

async function fetchOnce(path: string): Promise<Recording> {
  const pending = files.get(path) ?? fetchJson<Recording>(path);
  files.set(path, pending);
  pending.catch(() => files.delete(path));
  const recording = await pending;
  for (const [id, label] of Object.entries(recording.labels)) labels.set(Number(id), label);
  return recording;
}

/** An example as it was recorded, with the strength that is nearest to the one that is set. */
export function nearestRecording(prompt: string, strengths: Settings["strengths"]): Settings {
  const example = { ...DEFAULTS, prompt, strengths };
  if (recordingsFor(example)) return example;
  for (const [name, strength] of Object.entries(strengths)) {
    const distance = (stop: number) => Math.abs(stop - strength);
    const [nearest] = (recordedStops(example, name) ?? [])
      .filter(Boolean)
      .sort((a, b) => distance(a) - distance(b));
    if (nearest) return { ...example, strengths: { [name]: nearest } };
  }
  return { ...example, strengths: {} };
}

/** A demonstration, which gives way to whichever slider the visitor moves first. */
export const OPENING_STRENGTHS = openingStrengths();

/** The first slider that was shown to work, at the end of its usable range. */
function openingStrengths(): Settings["strengths"] {
  const slider = manifest.sliders.find(({ high }) => high.verdict === "works") ?? manifest.sliders[0];
  const stops = (slider && recordedStops(DEFAULTS, slider.name)?.filter((stop) => stop > 0)) ?? [];
  const strength = stops.find((stop) => stop === slider.usable?.[1]) ?? stops.at(-2) ?? stops[0];
  return strength ? { [slider.name]: strength } : {};
}
