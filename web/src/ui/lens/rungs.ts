/** The ladder as plain data, for the table, the exported image and the narrator alike. */

import { layerCount } from "../site";
import { isPrompt, type Run, textOf } from "../state/run";
import { steeredLayers } from "../state/sliders";
import { lensName, nextToken, type Place, readingAt, tokenAt } from "../state/view";
import { isWholeWord, quotedName, tokenName } from "./names";
import { guesses, isProbability, isReliable, LEVELS, type Measure, measureOf, topId } from "./reading";
import { milestones, wordOf } from "./trail";

const GUARD_NOTE = "The reply was repeating itself, so the loop guard banned the model's first choice.";
const GUESSES_ON_A_RUNG = 4;
const LONG_RUN = 4;

export interface Guess extends Measure {
  id: number;
  name: string;
  word: string | number;
  isWord: boolean;
  isFinal: boolean;
}

/** One level of one side. */
export interface Rung {
  /** An unreliable rung has no runners-up: they are noise. */
  guesses: Guess[];
  reliable: boolean;
  steered: boolean;
  notes: string[];
}

/** One side of the ladder, by level. */
export function rungsAt(run: Run, place: Place): Rung[] | undefined {
  const [reading, lens] = [readingAt(place), lensName.value];
  if (!reading) return undefined;
  const { decision, settled } = milestones(run, reading, lens);
  const entries = place.track === "plain" || place.track === "prompt" ? [] : steeredLayers(run.settings);
  return LEVELS.map((level) => {
    const reliable = isReliable(lens, level);
    const all = guesses(reading, level).map((id) => ({
      ...(measureOf(reading, lens, id, level) as Measure),
      id,
      name: tokenName(run, id),
      word: wordOf(run, lens, id),
      isWord: isWholeWord(run.label(id)),
      isFinal: wordOf(run, lens, id) === wordOf(run, lens, topId(reading)),
    }));
    const distinct = all.filter((guess) => guess === all.find(({ word }) => word === guess.word));
    const milestone = level === settled ? "settles" : level === decision && "first leads";
    const notes = [
      isProbability(lens, 0) && milestone,
      level - 1 === Math.min(...entries) && "steering enters",
    ];
    return {
      guesses: distinct.slice(0, reliable ? GUESSES_ON_A_RUNG : 1),
      reliable,
      steered: entries.includes(level - 1),
      notes: notes.filter((note) => note !== false),
    };
  });
}

/** Levels that share a row of the ladder, from the highest down. */
export interface Stretch {
  levels: number[];
  /** Why it shows no word. */
  blank?: string;
}

/**
 * All levels, in runs that say one thing or nothing: no side changes its top guess, or the lens is unreliable, or
 * for many early layers no whole word lasts to the next. The output stands alone, since its numbers are the model's own.
 */
export function stretchesOf(sides: Rung[][]): Stretch[] {
  const wordsAt = (level: number) => sides.map((rungs) => rungs[level].guesses[0].word);
  const lasts = (level: number) =>
    sides.some((rungs) => {
      const [below, { word, isWord }, above] = [-1, 0, 1].map((step) => rungs[level + step]?.guesses[0]);
      return isWord && (word === below?.word || word === above?.word);
    });
  const isNoise = (level: number) => !lasts(level) && level < layerCount / 2;
  const runsBy = (levels: number[], key: (level: number) => unknown) => {
    const starts = [...levels.keys()].filter((at) => at === 0 || key(levels[at]) !== key(levels[at - 1]));
    return starts.map((start, at) => levels.slice(start, starts[at + 1]));
  };
  const entries = sides.map((rungs) => rungs.findIndex(({ steered }) => steered));
  const kindOf = (level: number) => (isReliable(lensName.value, level) ? isNoise(level) : "unreliable");
  const below = runsBy(LEVELS.slice(0, -1).reverse(), kindOf).flatMap((levels): Stretch[] => {
    const kind = kindOf(levels[0]);
    if (kind === "unreliable" && levels.length > 1) return [{ levels, blank: "the lens is unreliable" }];
    if (kind && levels.length >= LONG_RUN) return [{ levels, blank: "no word lasts" }];
    const says = (level: number) => JSON.stringify([wordsAt(level), entries.map((entry) => level < entry)]);
    return runsBy(levels, says).map((same) => ({ levels: same }));
  });
  return [{ levels: [layerCount] }, ...below];
}

/** Such as "17–20". */
export function spanOf(levels: number[]): string {
  if (levels.length > 1) return `${levels.at(-1)}–${levels[0]}`;
  return levels[0] === layerCount ? "output" : String(levels[0] || "input");
}

/** One word on one side, over as many rows as it leads in. */
export interface Block extends Stretch {
  row: number;
  rows: number;
  /** Of its rungs, the one with the commonest spelling and then the greatest weight. */
  rung: Rung;
  notes: string[];
}

/** A block ends at a note, which then stands at its foot. A row that `isApart` is never joined to its neighbours. */
export function blocksOf(rungs: Rung[], rows: Stretch[], isApart = (_row: number) => false): Block[] {
  const topOf = (level: number) => rungs[level].guesses[0];
  const joins = (row: number) =>
    row > 1 &&
    rows[row - 1].levels.every((level) => rungs[level].notes.length === 0) &&
    [row - 1, row].every((at) => !rows[at].blank && !isApart(at) && rungs[rows[at].levels[0]].reliable) &&
    topOf(rows[row].levels[0]).word === topOf(rows[row - 1].levels[0]).word;
  const starts = [...rows.keys()].filter((row) => !joins(row));
  return starts.map((row, at) => {
    const joined = rows.slice(row, starts[at + 1]);
    const levels = joined.flatMap((stretch) => stretch.levels);
    // A tokenizer gives its commoner tokens the lower ids.
    const [best] = levels.toSorted((a, b) => topOf(a).id - topOf(b).id || topOf(b).weight - topOf(a).weight);
    const notes = levels.flatMap((level) => rungs[level].notes);
    return { row, rows: joined.length, levels, blank: joined[0].blank, rung: rungs[best], notes };
  });
}

/** Says so when the token that came out is not the one at the top of the ladder. */
export function surpriseAt(run: Run, place: Place): string | undefined {
  const [reading, token] = [readingAt(place), nextToken(place)];
  if (!token) return undefined;
  if (!reading || token.id === topId(reading)) return token.guarded ? GUARD_NOTE : undefined;
  const [came, top] = [quotedName(run, token.id), quotedName(run, topId(reading))];
  if (isPrompt(place.track)) return `The prompt goes on with ${came}, not the top guess ${top}.`;
  const chance = measureOf(reading, lensName.value, token.id, layerCount)?.text;
  const cause = token.guarded
    ? GUARD_NOTE
    : run.settings.temperature > 0
      ? "It was drawn by sampling."
      : "The two were tied.";
  return `It wrote ${came}${chance ? ` (${chance})` : ""}, not its top guess ${top}. ${cause}`;
}

/** The last few words before a step, which is what the model had just read. */
function leadUpTo(run: Run, { track, index }: Place): string {
  const end = isPrompt(track) ? index + 1 : index;
  const tokens = run.tracks[track]?.tokens.slice(0, end) ?? [];
  const start = tokens.findLastIndex(({ id }) => /^\[\w+\]$/.test(tokenName(run, id))) + 1;
  const text = textOf({ tokens: tokens.slice(start), finish: null });
  const words = text.trim().split(/\s+/);
  // Not every script has spaces.
  const last = [...words.slice(-3).join(" ")].slice(-30).join("");
  return (last === words.join(" ") ? "" : "…") + last;
}

export function headingAt(run: Run, place: Place): string {
  if (!tokenAt(place)) return "has already ended";
  const before = leadUpTo(run, place);
  if (before) return `after “${before}”`;
  return isPrompt(place.track) ? "in the chat template" : "at its first word";
}
