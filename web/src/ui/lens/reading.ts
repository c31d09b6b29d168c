/** What can be read off one step's lens. Level 0 is the embedding, and level k + 1 is layer k. */

import { layerCount, manifest } from "../site";
import type { Lens, Reading } from "../state/run";

export const GUESSES = 10;
export const LEVELS = [...Array(layerCount + 1).keys()];
/** A level that names the final token less often than this, on held-out text, is faded. */
export const RELIABLE_FROM = 0.1;

export interface Guess {
  id: number;
  probability: number;
}

export function guesses({ ids, probs }: Lens, level: number, count = GUESSES): Guess[] {
  const start = level * GUESSES;
  return Array.from({ length: count }, (_, rank) => ({
    id: ids[start + rank],
    probability: probs[start + rank],
  }));
}

export const topId = (lens: Lens, level = layerCount) => lens.ids[level * GUESSES];

/** Null where the token is neither pinned nor among that level's guesses. */
export function probabilityOf(reading: Reading, id: number, level: number): number | null {
  for (let at = level * GUESSES; at < (level + 1) * GUESSES; at++) {
    if (reading.ids[at] === id) return reading.probs[at];
  }
  return reading.pinned?.get(id)?.[level] ?? null;
}

/** The level at which the final token first leads, and the one from which it always does. */
export function milestones(lens: Lens): { decision: number; settled: number } {
  const leads = LEVELS.map((level) => topId(lens, level) === topId(lens));
  return { decision: leads.indexOf(true), settled: leads.lastIndexOf(false) + 1 };
}

export function isUnreliable(lens: string, level: number): boolean {
  return manifest.lenses[lens].agreement[level] < RELIABLE_FROM;
}
