/** The run on show, whether it was recorded at build time or is streaming now. */

import { signal } from "@preact/signals";
import type { Settings } from "./settings";

export type RowName = "plain" | "steered" | "control";
/** "edited" is the prompt as the steered row read it, under removals and swaps. */
export type PromptName = "prompt" | "edited";
export type TrackName = RowName | PromptName;

/** In the order of the engine's rows. */
export const ROWS: RowName[] = ["plain", "steered", "control"];
export const TITLES: Record<TrackName, string> = {
  prompt: "Prompt",
  edited: "Edited prompt",
  plain: "Unsteered",
  steered: "Steered",
  control: "Random direction",
};

export interface Lens {
  ids: ArrayLike<number>;
  probs: ArrayLike<number>;
  scores: ArrayLike<number>;
}

export interface Reading extends Lens {
  /** By token id, its probability at every level. */
  pinned?: Map<number, number[]>;
  pinnedScores?: Map<number, number[]>;
}

/** In a reply, a reading is of the step that chose the token. In the prompt, it is of what follows it. */
export interface Token {
  id: number;
  text: string;
  /** By the lens's name. */
  lenses: Partial<Record<string, Reading>>;
  /** The loop guard banned the model's own choice here. */
  guarded?: boolean;
  /** By slider, the residual's component along its direction. */
  readings?: Record<string, number>;
}

export interface Track {
  tokens: Token[];
  finish: "stop" | "length" | null;
  /** In a recorded prompt, the positions that the chat template wrote. */
  template?: number[];
  /** In a recording, the position whose ladder is best worth reading. */
  highlight?: number;
}

export interface Run {
  settings: Settings;
  /** The engine's name for it, or null for a recording. */
  live: number | null;
  streaming: boolean;
  /** These grow in place. `show` tells the page. */
  tracks: { prompt: Track; edited?: Track; plain: Track; steered?: Track; control?: Track };
  /** The unsteered reply as an earlier run wrote it, which stays in view while this one catches up. */
  echo?: Track;
  label(id: number): string;
}

/** The ladders and charts take several frames' time to draw, and nobody reads them faster than this. */
const READINGS_EVERY_MS = 90;

export const run = signal<Run | null>(null);
/** The same run for the replies. While it streams, they get it at every frame, and the rest a little later. */
export const replying = signal<Run | null>(null);

let newest: Run | null = null;
let isScheduled = false;
let readingsTimer: number | undefined;

/** Steps can arrive several times a frame, so the page hears of them once in each. */
export function show(next: Run | null = newest): void {
  newest = next;
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    replying.value = newest && { ...newest };
    if (newest?.streaming) readingsTimer ??= window.setTimeout(showReadings, READINGS_EVERY_MS);
    else showReadings();
  });
}

function showReadings(): void {
  clearTimeout(readingsTimer);
  readingsTimer = undefined;
  run.value = replying.peek();
}

/** The ladders can be several runs behind, and the engine keeps the residuals of only two. */
export const isNewest = ({ live }: Pick<Run, "live">) => live === newest?.live;

export const emptyTrack = (): Track => ({ tokens: [], finish: null });

export const textOf = (track: Track) => track.tokens.map((token) => token.text).join("");

export const rowsOf = ({ tracks }: Run) => ROWS.filter((row) => tracks[row]);

export const isPrompt = (track: TrackName): track is PromptName => track === "prompt" || track === "edited";

/** The prompt as this row read it. The random control's edited prompt is not read. */
export function promptFor({ settings }: Run, row: RowName): PromptName | undefined {
  if (row === "plain" || settings.edits.length === 0) return "prompt";
  return row === "steered" ? "edited" : undefined;
}

/** The first step at which a reply differs from the unsteered one, or -1. */
export function partingOf({ tracks }: Run, row: RowName = "steered"): number {
  const plain = tracks.plain.tokens;
  return tracks[row]?.tokens.findIndex(({ id }, at) => at < plain.length && id !== plain[at].id) ?? -1;
}
