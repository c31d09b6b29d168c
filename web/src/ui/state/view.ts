/** What the visitor is looking at. None of it changes a reply. */

import { computed, signal } from "@preact/signals";
import { isWholeWord } from "../lens/names";
import { trailOf } from "../lens/trail";
import { manifest } from "../site";
import { isPrompt, partingOf, type RowName, type Run, run, type TrackName } from "./run";

export interface Place {
  track: TrackName;
  index: number;
}

export const MAX_PINS = 6;
const FEWEST_CHARTS = 4;

export const lensName = signal(manifest.defaultLens);
export const picked = signal<Place | null>(null);
/** The token on show when the lens was changed. Unlike a picked one, it lasts only for these replies. */
export const held = signal<Place | null>(null);
export const pins = signal<{ id: number; label: string }[]>([]);
/** The pinned token that the grid follows. */
export const followed = signal<number | null>(null);
/** Unfolds the ladder and the grid. */
export const showsEveryLayer = signal(false);
/** Reading every token costs several times the reply, so it waits until the grid is on screen. */
export const gridInView = signal(false);

/**
 * After a swap, it is where the answer changed. Otherwise a recording names its best step, and in a live run it is the
 * first long word soon after the replies part: they often part at a small word, and a first token reads as noise.
 */
function firstLook(shown: Run): number {
  const { plain, steered = plain } = shown.tracks;
  if (shown.settings.edits.length > 0 && partingOf(shown) > 0) return partingOf(shown);
  if (steered.highlight !== undefined) return steered.highlight;
  const from = Math.max(Math.min(Math.max(partingOf(shown), 1), steered.tokens.length - 1), 0);
  const soon = steered.tokens.slice(from, from + 8);
  const long = soon.findIndex(({ text }) => isWholeWord(text) && text.length > 5);
  return from + Math.max(long, 0);
}

/** The token that the visitor picked, or else a good one to start with. */
export const selected = computed<Place>(() => {
  if (!run.value) return { track: "plain", index: 0 };
  const { tracks } = run.value;
  const place = picked.value ?? held.value;
  const length = place && tracks[place.track]?.tokens.length;
  if (place && length) return { ...place, index: Math.min(place.index, length - 1) };
  return { track: tracks.steered ? "steered" : "plain", index: firstLook(run.value) };
});

/** The row that stands beside the unsteered one. */
export const rival = computed<RowName>(() => (selected.value.track === "control" ? "control" : "steered"));

/** The selected step in each of the tracks that are compared. */
export const compared = computed<Place[]>(() => {
  const { track, index } = selected.value;
  const names: TrackName[] = isPrompt(track) ? ["prompt", "edited"] : ["plain", rival.value];
  return names.filter((name) => run.value?.tracks[name]).map((name) => ({ track: name, index }));
});

export const tokenAt = ({ track, index }: Place) => run.value?.tracks[track]?.tokens[index];

export const readingAt = (place: Place) => tokenAt(place)?.lenses[lensName.value];

export const isPinned = (id: number) => pins.value.some((pin) => pin.id === id);

/** The grid follows the newest pin. */
export function togglePin(id: number, label: string): void {
  const others = pins.value.filter((pin) => pin.id !== id);
  pins.value = isPinned(id) ? others : [...others, { id, label }].slice(-MAX_PINS);
  followed.value = pins.value.at(-1)?.id ?? null;
}

/** The pinned tokens. While they are few, the tokens that the selected step chose and passed through fill the row. */
export const charted = computed(() => {
  const shown = run.value;
  if (!shown) return pins.value;
  const places = compared.value.toReversed();
  const chosen = places.flatMap((place) => nextToken(place)?.id ?? []);
  const passed = places.flatMap((place) => {
    const reading = readingAt(place);
    return reading ? trailOf(shown, reading, lensName.value) : [];
  });
  const others = [...new Set([...chosen, ...passed])].filter((id) => !isPinned(id));
  const room = Math.max(FEWEST_CHARTS - pins.value.length, 0);
  return [...pins.value, ...others.slice(0, room).map((id) => ({ id, label: shown.label(id) }))];
});

/** The token that came out of a step: in the prompt, that is the one after it. */
export function nextToken(place: Place) {
  return tokenAt(isPrompt(place.track) ? { ...place, index: place.index + 1 } : place);
}
