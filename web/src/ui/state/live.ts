/** Streams replies from the engine. The newest settings always win. */

import { signal } from "@preact/signals";
import type { GenerateOptions, Model } from "steerscope";
import { RAW_LENS } from "../../raw-lens";
import { addControls, fitOwn, fitting } from "./directions";
import { reportFailure } from "./engine";
import { emptyTrack, ROWS, type Run, show, type Track } from "./run";
import { entry, movedLayers, promptOf, type Settings, same } from "./settings";
import { inUse, sliders } from "./sliders";

/** From asking for a reply until it ends. */
export const busy = signal(false);

let current: { abort: AbortController; started: boolean } | undefined;
let waiting: (() => void) | undefined;
let previous: Run | undefined;

/**
 * A run is allowed its first token before a newer one replaces it. That step cannot be interrupted anyway, and
 * otherwise a slider that keeps moving would show nothing until it stopped. Only a fit that is no longer
 * needed is cut short.
 */
export function generate(model: Model, settings: Settings): void {
  waiting = () => void stream(model, settings);
  const fitsInVain = fitting.value !== null && !entry(settings.strengths, fitting.value);
  if (!current || current.started || fitsInVain) startWaiting();
}

export function stop(): void {
  waiting = undefined;
  current?.abort.abort();
}

function startWaiting(): void {
  const start = waiting;
  if (!start) return;
  stop();
  start();
}

async function stream(model: Model, settings: Settings): Promise<void> {
  const turn = { abort: new AbortController(), started: false };
  const { signal: stopped } = turn.abort;
  current = turn;
  busy.value = true;
  let run: Run | undefined;
  try {
    const [options, prompt] = await Promise.all([
      optionsFor(model, settings, stopped),
      promptTrack(model, settings),
    ]);
    for await (const step of model.generate(options)) {
      if (!run) {
        const replies = Object.fromEntries(step.rows.map((_, row) => [ROWS[row], emptyTrack()]));
        const tracks = { prompt, plain: emptyTrack(), ...replies };
        run = {
          settings,
          live: step.run,
          streaming: true,
          tracks,
          echo: echoFor(settings),
          label: model.label,
        };
        previous = run;
      }
      for (const [row, { id, text, finish, guarded, lens }] of step.rows.entries()) {
        const track = run.tracks[ROWS[row]];
        if (id === null || !track) continue;
        track.tokens.push({ id, text, guarded, lenses: { [RAW_LENS]: lens ?? undefined } });
        track.finish = finish;
      }
      show(run);
      turn.started = true;
      startWaiting();
    }
  } catch (error) {
    if (!stopped.aborted && !waiting) reportFailure(error, () => generate(model, settings));
  }
  if (run) run.streaming = false;
  if (current !== turn) return;
  // Without a token of its own, what is on show belongs to other settings.
  show(run ?? null);
  current = undefined;
  busy.value = false;
  startWaiting();
}

async function optionsFor(model: Model, settings: Settings, stopped: AbortSignal): Promise<GenerateOptions> {
  const { strengths, maxTokens, temperature, seed, fast } = settings;
  for (const { own } of inUse(strengths)) if (own) await fitOwn(model, own, stopped);
  // The engine may not know a slider that is at zero, and would refuse to move it.
  const layers = Object.fromEntries(movedLayers(settings));
  const rows = sliders.value.length > 0 ? [{}, strengths] : [{}];
  const control =
    settings.control && rows.length > 1 ? await addControls(model, { ...settings, layers }) : undefined;
  return {
    ...promptOf(settings),
    rows: control ? [...rows, control.strengths] : rows,
    layers: { ...layers, ...control?.layers },
    maxTokens,
    temperature,
    seed,
    lens: fast ? false : "auto",
    signal: stopped,
  };
}

/** Steering starts after the prompt, so its readings outlast any slider. */
async function promptTrack(model: Model, settings: Settings): Promise<Track> {
  const prompt = promptOf(settings);
  if (previous && same(promptOf(previous.settings), prompt)) return previous.tracks.prompt;
  const ids = await model.encode(prompt);
  return { tokens: ids.map((id) => ({ id, text: model.label(id), lenses: {} })), finish: null };
}

function echoFor(settings: Settings): Track | undefined {
  const unsteered = (of: Settings) => ({ ...of, strengths: null, layers: null });
  if (!previous || !same(unsteered(previous.settings), unsteered(settings))) return undefined;
  const { echo, tracks } = previous;
  return echo && echo.tokens.length > tracks.plain.tokens.length ? echo : tracks.plain;
}
