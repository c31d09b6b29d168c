/** What the visitor is looking at. None of it changes a reply. */

import { computed, signal } from "@preact/signals";
import { RAW_LENS } from "../../raw-lens";
import { partingOf, type RowName, type Run, run, type TrackName } from "./run";

export interface Place {
  track: TrackName;
  index: number;
}

export const MAX_PINS = 6;

export const lensName = signal(RAW_LENS);
export const picked = signal<Place | null>(null);
export const pins = signal<{ id: number; label: string }[]>([]);
/** Reading every token costs several times the reply, so it waits until the heat map is on screen. */
export const heatMapInView = signal(false);

/** Replies often part at a small word that says little, so this is the first long one soon after, if there is one. */
function firstLook(shown: Run): number {
  const parting = Math.max(partingOf(shown), 0);
  const { plain, steered = plain } = shown.tracks;
  const soon = steered.tokens.slice(parting, parting + 8);
  return (
    parting +
    Math.max(
      soon.findIndex(({ text }) => /^ \p{L}{5,}$/u.test(text)),
      0,
    )
  );
}

/** The token that the visitor picked, or else a good one to start with. */
export const selected = computed<Place>(() => {
  if (!run.value) return { track: "plain", index: 0 };
  const { tracks } = run.value;
  const length = picked.value && tracks[picked.value.track]?.tokens.length;
  if (picked.value && length) return { ...picked.value, index: Math.min(picked.value.index, length - 1) };
  return { track: tracks.steered ? "steered" : "plain", index: firstLook(run.value) };
});

/** The row that stands beside the unsteered one. */
export const rival = computed<RowName>(() => (selected.value.track === "control" ? "control" : "steered"));

/** The selected step in each of the tracks that are compared. */
export const compared = computed<Place[]>(() => {
  const { track, index } = selected.value;
  const names: TrackName[] = track === "prompt" ? ["prompt"] : ["plain", rival.value];
  return names.filter((name) => run.value?.tracks[name]).map((name) => ({ track: name, index }));
});

export const tokenAt = ({ track, index }: Place) => run.value?.tracks[track]?.tokens[index];

export const readingAt = (place: Place) => tokenAt(place)?.lenses[lensName.value];

export function togglePin(id: number, label: string): void {
  const others = pins.value.filter((pin) => pin.id !== id);
  pins.value = others.length < pins.value.length ? others : [...others, { id, label }].slice(-MAX_PINS);
}

/** The pinned tokens or, until there are some, the ones that the replies chose at the selected step. */
export const charted = computed(() => {
  if (pins.value.length > 0) return pins.value;
  const ids = compared.value.flatMap((place) => nextToken(place)?.id ?? []);
  return [...new Set(ids)].map((id) => ({ id, label: run.value?.label(id) ?? "" }));
});

/** All of them: to pin one alone would take the others off the page. */
export function pinCharted(): void {
  pins.value = charted.value;
}

/** The token that came out of a step: in the prompt, that is the one after it. */
export function nextToken(place: Place) {
  return tokenAt(place.track === "prompt" ? { ...place, index: place.index + 1 } : place);
}
