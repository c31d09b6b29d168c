/** A ladder as plain data, for the table and the exported image alike. */

import { percent, quoted, spelt } from "../format";
import { layerCount } from "../site";
import type { Run } from "../state/run";
import { inUse, layersOf } from "../state/sliders";
import { lensName, nextToken, type Place, readingAt, tokenAt } from "../state/view";
import { guesses, isUnreliable, LEVELS, milestones, probabilityOf, topId } from "./reading";

const GUARD_NOTE = "The reply was repeating itself, so the loop guard banned the model's first choice.";

export interface Rung {
  level: number;
  name: string;
  /** A faded rung has no runners-up: they are noise. */
  guesses: { id: number; text: string; probability: number; isFinal: boolean }[];
  faded: boolean;
  steered: boolean;
  /** Set on the decision layer and the settled layer. */
  milestone: "first leads" | "settles" | null;
}

/** The output first, and the embedding last. */
export function rungsAt(run: Run, place: Place): Rung[] | undefined {
  const reading = readingAt(place);
  if (!reading) return undefined;
  const { decision, settled } = milestones(reading);
  const isSteered = place.track === "steered" || place.track === "control";
  const entries = isSteered ? inUse(run.settings.strengths).flatMap((s) => layersOf(s, run.settings)) : [];
  return LEVELS.toReversed().map((level) => ({
    level,
    name: level === 0 ? "emb." : String(level - 1),
    guesses: guesses(reading, level, isUnreliable(lensName.value, level) ? 1 : 4).map((guess) => ({
      ...guess,
      text: spelt(run.label(guess.id)),
      isFinal: guess.id === topId(reading),
    })),
    faded: isUnreliable(lensName.value, level),
    steered: entries.includes(level - 1),
    milestone: level === settled ? "settles" : level === decision ? "first leads" : null,
  }));
}

/** Says so when the token that came out is not the one at the top of the ladder. */
export function surpriseAt(run: Run, place: Place): string | undefined {
  const [reading, token] = [readingAt(place), nextToken(place)];
  if (!token) return undefined;
  if (!reading || token.id === topId(reading)) return token.guarded ? GUARD_NOTE : undefined;
  const [came, top] = [quoted(run.label(token.id)), quoted(run.label(topId(reading)))];
  if (place.track === "prompt") return `The prompt goes on with ${came}, not the top guess ${top}.`;
  const probability = probabilityOf(reading, token.id, layerCount);
  const chance = probability === null ? "" : ` (${percent(probability)})`;
  const cause = token.guarded
    ? GUARD_NOTE
    : run.settings.temperature > 0
      ? "It was drawn by sampling."
      : "The two were tied.";
  return `It wrote ${came}${chance}, not its top guess ${top}. ${cause}`;
}

export function headingAt(run: Run, place: Place): string {
  const token = tokenAt(place);
  if (!token) return "This reply has already ended";
  const label = quoted(run.label(token.id));
  if (place.track === "prompt") return `What follows ${label}`;
  const reading = readingAt(place);
  return reading && topId(reading) !== token.id
    ? `Wrote ${label}, not its top guess`
    : `How it arrived at ${label}`;
}
