/** The course of one step: the words that led on the way, and the layer from which the answer did. */

import { manifest } from "../site";
import type { Lens, Run } from "../state/run";
import { isWholeWord } from "./names";
import { isReliable, LEVELS, topId } from "./reading";

const LONGEST_TRAIL = 3;

/** What makes two guesses the same. A score favours rare spellings, so there " good", "Good" and " GOOD" are one word. */
export function wordOf(run: Run, lens: string, id: number): string | number {
  return (!manifest.lenses[lens].probabilities && run.label(id).trim().toLowerCase()) || id;
}

/** For each level, the word that leads. */
export const leadersOf = (run: Run, reading: Lens, lens: string) =>
  LEVELS.map((level) => wordOf(run, lens, topId(reading, level)));

/** Among the reliable levels: the one at which the answer first leads, and the one from which it always does. */
export function milestones(run: Run, reading: Lens, lens: string): { decision: number; settled: number } {
  const leaders = leadersOf(run, reading, lens);
  const levels = LEVELS.filter((level) => isReliable(lens, level));
  const leads = levels.map((level) => leaders[level] === leaders.at(-1));
  return { decision: levels[leads.indexOf(true)], settled: levels[leads.lastIndexOf(false) + 1] };
}

/** The whole words that led longest, for two reliable layers at least, apart from the answer. Earliest first. */
export function trailOf(run: Run, reading: Lens, lens: string): number[] {
  const leaders = leadersOf(run, reading, lens);
  const levels = LEVELS.filter((level) => isReliable(lens, level) && leaders[level] !== leaders.at(-1));
  const led = (level: number) => levels.filter((other) => leaders[other] === leaders[level]).length;
  const words = levels.filter((level) => led(level) > 1 && isWholeWord(run.label(topId(reading, level))));
  return words
    .filter((level) => level === words.find((other) => leaders[other] === leaders[level]))
    .sort((a, b) => led(b) - led(a) || b - a)
    .slice(0, LONGEST_TRAIL)
    .sort((a, b) => a - b)
    .map((level) => topId(reading, level));
}
