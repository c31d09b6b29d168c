/** The runs that were recorded at build time, which fill the page until the model is loaded. */

import type { RecordedRun, Recording } from "../../manifest";
import { LEVELS } from "../lens/reading";
import { fetchJson, layerCount, manifest } from "../site";
import { exampleFor, steeredRecordings } from "./examples";
import { emptyTrack, isPrompt, type Reading, type Run, type Track, type TrackName } from "./run";
import type { Settings } from "./settings";
import { hasSteeredRow } from "./sliders";
import { lensName } from "./view";

const files = new Map<string, Promise<Recording>>();
const labels = new Map<number, string>();

/** Where only the steering has no recording, the unsteered reply is still there. */
function recordingsFor(settings: Settings): Partial<Record<TrackName, RecordedRun>> | undefined {
  const example = exampleFor(settings);
  const steered = hasSteeredRow(settings) ? steeredRecordings(settings) : undefined;
  return (
    example && {
      prompt: example.promptRun,
      edited: steered?.promptRun,
      plain: example.unsteered,
      steered: steered?.reply,
    }
  );
}

export async function recordedRun(
  settings: Settings,
  lens: string,
  withPrompt: boolean,
): Promise<Run | null> {
  const found = Object.entries(recordingsFor(settings) ?? {}).filter(([, recorded]) => recorded);
  if (found.length === 0) return null;
  const tracks = found.map(async ([name, recorded]) => [
    name,
    withPrompt || !isPrompt(name as TrackName) ? await readTrack(recorded, lens) : emptyTrack(),
  ]);
  const label = (id: number) => labels.get(id) ?? "";
  return {
    settings,
    live: null,
    streaming: false,
    tracks: Object.fromEntries(await Promise.all(tracks)),
    label,
  };
}

/** Why a token of this track has no reading through the chosen lens. */
export function absenceOf(run: Run, track: TrackName): string {
  if (run.live !== null) return "Reading the layers…";
  const paths = recordingsFor(run.settings)?.[track]?.paths;
  if (!paths || lensName.value in paths) return "Loading the recording…";
  return "This was not recorded through this lens. Press Generate to read it.";
}

async function readTrack({ paths }: RecordedRun, wanted: string): Promise<Track> {
  const name = wanted in paths ? wanted : manifest.defaultLens;
  const recording = await fetchOnce(paths[name]);
  const { ids, texts, finish, guarded, readings, template, highlight } = recording;
  const tokens = ids.map((id, index) => ({
    id,
    text: texts[index],
    guarded: guarded.includes(index),
    readings: Object.fromEntries(Object.entries(readings).map(([slider, values]) => [slider, values[index]])),
    lenses: { [name]: readingAt(recording, index) },
  }));
  return { tokens, finish, template, highlight };
}

/** A recording keeps only the value that is shown, which is a probability or a score by its lens and level. */
function readingAt({ ids, finish, lens }: Recording, index: number): Reading {
  const at = (flat: number[], width: number) =>
    flat.slice(index * LEVELS.length * width, (index + 1) * LEVELS.length * width);
  const [guessed, values] = [at(lens.ids, lens.guesses), at(lens.values, lens.guesses)];
  const chosen = finish ? ids[index] : guessed[layerCount * lens.guesses];
  const pinned = new Map([[chosen, at(lens.chosenValues, 1)]]);
  return { ids: guessed, probs: values, scores: values, pinned, pinnedScores: pinned };
}

async function fetchOnce(path: string): Promise<Recording> {
  const pending = files.get(path) ?? fetchJson<Recording>(path);
  files.set(path, pending);
  pending.catch(() => files.delete(path));
  const recording = await pending;
  for (const [id, label] of Object.entries(recording.labels)) labels.set(Number(id), label);
  return recording;
}
