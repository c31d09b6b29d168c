/** Streams replies from the engine. The newest settings always win. */

import { signal } from "@preact/signals";
import type { GenerateOptions, Model } from "steerscope";
import { manifest } from "../site";
import { colouredBy } from "./colouring";
import { addControls, addEditedWords, engineEdits, fitOwn, fitting, readerOf, rowOf } from "./directions";
import { reportFailure } from "./engine";
import { emptyTrack, ROWS, type Run, show, type Track } from "./run";
import { entry, movedLayers, promptOf, type Settings, same } from "./settings";
import { hasSteeredRow, sliders } from "./sliders";

/** From asking for a reply until it ends. */
export const busy = signal(false);

let current: { abort: AbortController; started: boolean } | undefined;
let waiting: (() => void) | undefined;
let previous: Run | undefined;
/** The sliders whose directions the newest run reads. */
let readNames: string[] = [];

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

/** A visitor's idle slider is not read, so colouring by it takes the same replies again. */
export function readAlong(model: Model, settings: Settings, name: string): void {
  if (!readNames.includes(name)) generate(model, settings);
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
    const [options, prompts] = await Promise.all([
      optionsFor(model, settings, stopped),
      promptTracks(model, settings),
    ]);
    for await (const step of model.generate(options)) {
      if (!run) {
        const replies = Object.fromEntries(step.rows.map((_, row) => [ROWS[row], emptyTrack()]));
        const tracks = { ...prompts, plain: emptyTrack(), ...replies };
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
      for (const [row, { id, text, finish, guarded, lens, readings }] of step.rows.entries()) {
        const track = run.tracks[ROWS[row]];
        if (id === null || !track) continue;
        track.tokens.push({
          id,
          text,
          guarded,
          readings,
          lenses: { [manifest.defaultLens]: lens ?? undefined },
        });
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
  const { strengths, edits, maxTokens, temperature, seed, fast } = settings;
  const wanted = sliders.value.filter(
    ({ own, name }) => !own || entry(strengths, name) || name === colouredBy.value,
  );
  readNames = wanted.map(({ name }) => name);
  for (const { own } of wanted) if (own) await fitOwn(model, own, stopped);
  await addEditedWords(model, edits);
  const readers = wanted.map(async (slider) => [slider.name, await readerOf(model, slider, settings)]);
  const read = Object.fromEntries(await Promise.all(readers));
  // The engine may not know a slider that is at zero, and would refuse to move it.
  const layers = Object.fromEntries(movedLayers(settings));
  const rows = hasSteeredRow(settings) ? [{}, rowOf(strengths, engineEdits(edits))] : [{}];
  const control =
    settings.control && rows.length > 1 ? await addControls(model, { ...settings, layers }) : undefined;
  return {
    ...promptOf(settings),
    rows: control ? [...rows, control.row] : rows,
    layers: { ...layers, ...control?.layers },
    read,
    maxTokens,
    temperature,
    seed,
    lens: !fast && manifest.defaultLens,
    autoLens: true,
    signal: stopped,
  };
}

/** Sliders start after the prompt, so its readings outlast any of them. Removals and swaps act on it. */
async function promptTracks(model: Model, settings: Settings): Promise<{ prompt: Track; edited?: Track }> {
  const before = previous && same(promptOf(previous.settings), promptOf(settings)) ? previous : undefined;
  const ids = before?.tracks.prompt.tokens.map(({ id }) => id) ?? (await model.encode(promptOf(settings)));
  const unread = (): Track => ({
    tokens: ids.map((id) => ({ id, text: model.label(id), lenses: {} })),
    finish: null,
  });
  const prompt = before?.tracks.prompt ?? unread();
  if (settings.edits.length === 0) return { prompt };
  return { prompt, edited: same(before?.settings.edits, settings.edits) ? before?.tracks.edited : unread() };
}

function echoFor(settings: Settings): Track | undefined {
  const unsteered = (of: Settings) => ({ ...of, strengths: null, layers: null, edits: null });
  if (!previous || !same(unsteered(previous.settings), unsteered(settings))) return undefined;
  const { echo, tracks } = previous;
  return echo && echo.tokens.length > tracks.plain.tokens.length ? echo : tracks.plain;
}
