/** What can be read off one step's lens. Level 0 is the embedding, and level k is the output of the k-th layer. */

import { percent } from "../format";
import { layerCount, manifest } from "../site";
import type { Lens, Reading } from "../state/run";

export const LEVELS = [...Array(layerCount + 1).keys()];
/** A level whose reliability in the manifest is lower is faded, and nothing is claimed of it. */
const RELIABLE_FROM = 0.5;
/** Scores are about z-scores. Over this range a guess goes from faint to plain. */
const [FAINT_SCORE, STRONG_SCORE] = [1, 9];

/** A recording keeps fewer guesses than the engine gives. */
export const guessCount = ({ ids }: Lens) => ids.length / LEVELS.length;

/** A level's token ids, best first. */
export function guesses(lens: Lens, level: number): number[] {
  const count = guessCount(lens);
  return Array.from({ length: count }, (_, rank) => lens.ids[level * count + rank]);
}

export const topId = (lens: Lens, level = layerCount) => lens.ids[level * guessCount(lens)];

/** The last level is the model's real output, through any lens. */
export const isProbability = (lens: string, level: number) =>
  level === layerCount || manifest.lenses[lens].probabilities;

export const isReliable = (lens: string, level: number) =>
  level === layerCount || manifest.lenses[lens].reliability[level] >= RELIABLE_FROM;

/** One token at one level, as every view shows it. */
export interface Measure {
  /** A probability or a score. */
  value: number;
  text: string;
  /** From 0 to 1, for the length of a bar or the depth of a tint. */
  weight: number;
  /** From 1, if it is among the level's guesses. */
  rank: number | null;
}

/** Null where the token is neither pinned nor among that level's guesses. */
export function measureOf(reading: Reading, lens: string, id: number, level: number): Measure | null {
  const asProbability = isProbability(lens, level);
  const [listed, pinned] = asProbability
    ? [reading.probs, reading.pinned]
    : [reading.scores, reading.pinnedScores];
  const at = guesses(reading, level).indexOf(id);
  const value = at < 0 ? pinned?.get(id)?.[level] : listed[level * guessCount(reading) + at];
  if (value === undefined) return null;
  const rank = at < 0 ? null : at + 1;
  if (asProbability) return { value, rank, text: percent(value), weight: value };
  const weight = Math.min(Math.max((value - FAINT_SCORE) / (STRONG_SCORE - FAINT_SCORE), 0), 1);
  return { value, rank, text: value.toFixed(1).replace("-", "−"), weight };
}

/** A measure in a sentence, where a bare score could be taken for anything. */
export const spoken = ({ text }: Measure) => (text.endsWith("%") ? text : `score ${text}`);
