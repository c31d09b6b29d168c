/** Reads what a live run lacks from the engine's kept residuals: the selected step first, then the rest. */

import type { LensReading, Model } from "steerscope";
import { LEVELS } from "../lens/reading";
import { engineEdits } from "./directions";
import { model, reportFailure } from "./engine";
import { busy } from "./live";
import {
  isNewest,
  isPrompt,
  type Reading,
  ROWS,
  type Run,
  run,
  show,
  type Token,
  type TrackName,
} from "./run";
import { promptOf } from "./settings";
import { charted, compared, gridInView, lensName, pins, tokenAt } from "./view";

/** Few enough that a slider's next reply does not wait long behind them. */
const SLICE = 4;

interface Gap {
  track: TrackName;
  steps: number[];
  pinned: number[];
}

let reading = false;

/** Run as an effect: each reading redraws the page, which asks for the next. */
export function fillNextGap(): void {
  const gap = run.value?.live != null && model.value && nextGap(run.value);
  if (gap && run.value && model.value && !reading && isNewest(run.value))
    void fill(model.value, run.value, gap);
}

function lacks(token: Token, pinned: number[]): boolean {
  const known = token.lenses[lensName.value];
  return !known || pinned.some((id) => !known.pinned?.has(id));
}

function nextGap({ tracks, settings, streaming }: Run): Gap | undefined {
  const drawn = busy.value ? [] : charted.value.map(({ id }) => id);
  for (const place of compared.value) {
    const token = tokenAt(place);
    if (token && lacks(token, drawn)) return { track: place.track, steps: [place.index], pinned: drawn };
  }
  if (streaming || busy.value || settings.fast || !gridInView.value) return undefined;
  const pinned = pins.value.map(({ id }) => id);
  for (const track of [...ROWS, "edited", "prompt"] as const) {
    const tokens = tracks[track]?.tokens ?? [];
    const steps = [...tokens.keys()].filter((index) => lacks(tokens[index], pinned));
    if (steps.length > 0) return { track, steps: steps.slice(0, SLICE), pinned };
  }
  return undefined;
}

async function fill(engine: Model, { live, tracks, settings }: Run, { track, steps, pinned }: Gap) {
  const options = { lens: lensName.value, pinned };
  const edits = track === "edited" ? engineEdits(settings.edits) : [];
  reading = true;
  try {
    const readings = await (isPrompt(track)
      ? engine.readPromptLens({ ...promptOf(settings), edits, positions: steps, ...options })
      : engine.readLens({ run: live as number, row: ROWS.indexOf(track), steps, ...options }));
    const tokens = tracks[track]?.tokens ?? [];
    for (const [at, step] of steps.entries())
      tokens[step].lenses[options.lens] = byToken(readings[at], pinned);
    show();
  } catch (error) {
    // A run that has been replaced may have lost its residuals, and is not missed.
    if (busy.peek() || !isNewest({ live })) show();
    else reportFailure(error, () => show());
  } finally {
    reading = false;
  }
}

function byToken({ pinned, pinnedScores, ...lens }: LensReading, tokens: number[]): Reading {
  const curves = (flat: Float32Array) =>
    new Map(tokens.map((id, at) => [id, LEVELS.map((level) => flat[level * tokens.length + at])]));
  return { ...lens, pinned: curves(pinned), pinnedScores: curves(pinnedScores) };
}
