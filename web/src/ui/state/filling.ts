/** Reads what a live run lacks from the engine's kept residuals: the selected step first, then the rest. */

import type { LensReading, Model } from "steerscope";
import { LEVELS } from "../lens/reading";
import { model, reportFailure } from "./engine";
import { busy } from "./live";
import { isNewest, type Reading, ROWS, type Run, run, show, type TrackName } from "./run";
import { promptOf } from "./settings";
import { charted, compared, heatMapInView, lensName, readingAt, tokenAt } from "./view";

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

function nextGap({ tracks, settings, streaming }: Run): Gap | undefined {
  const pinned = busy.value ? [] : charted.value.map(({ id }) => id);
  for (const place of compared.value) {
    const known = readingAt(place);
    const lacks = !known || pinned.some((id) => !known.pinned?.has(id));
    if (tokenAt(place) && lacks) return { track: place.track, steps: [place.index], pinned };
  }
  if (streaming || busy.value || settings.fast || !heatMapInView.value) return undefined;
  for (const track of [...ROWS, "prompt"] as const) {
    const tokens = tracks[track]?.tokens ?? [];
    const steps = [...tokens.keys()].filter((index) => !tokens[index].lenses[lensName.value]);
    if (steps.length > 0) return { track, steps: steps.slice(0, SLICE), pinned: [] };
  }
  return undefined;
}

async function fill(engine: Model, { live, tracks, settings }: Run, { track, steps, pinned }: Gap) {
  const options = { lens: lensName.value, pinned };
  reading = true;
  try {
    const readings = await (track === "prompt"
      ? engine.readPromptLens({ ...promptOf(settings), positions: steps, ...options })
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

function byToken({ ids, probs, pinned }: LensReading, tokens: number[]): Reading {
  const curve = (at: number) => LEVELS.map((level) => pinned[level * tokens.length + at]);
  return { ids, probs, pinned: new Map(tokens.map((id, at) => [id, curve(at)])) };
}
