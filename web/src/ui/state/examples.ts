/** Which recording goes with which settings, and which one a control leads to before the model is loaded. */

import type { Strengths } from "steerscope";
import type { Example, RecordedRun } from "../../manifest";
import { manifest } from "../site";
import { model } from "./engine";
import { receiveLinked } from "./own-sliders";
import {
  change,
  DEFAULTS,
  entry,
  movedLayers,
  type Settings,
  same,
  settings,
  type WordEdit,
} from "./settings";
import { sliderNamed } from "./sliders";

const { examples, showcases, opening } = manifest.page;

/** A strength at which a slider was recorded, and on which prompt. */
export interface Stop {
  strength: number;
  prompt: string;
}

export function exampleFor(settings: Settings): Example | undefined {
  const keys = ["system", "history", "raw", "temperature", "maxTokens", "control"] as const;
  if (!keys.every((key) => same(settings[key], DEFAULTS[key]))) return undefined;
  if (movedLayers(settings).length > 0) return undefined;
  return examples.find(({ prompt }) => prompt === settings.prompt);
}

/** What recordings call a slider. Of the visitor's own, they know only the site's example words. */
export function recordedName(name: string): string | undefined {
  const own = sliderNamed(name)?.own;
  return own ? manifest.words?.examples.find((word) => word === own.word) : name;
}

function runsOf(example: Example, name: string): RecordedRun[] {
  const recorded = recordedName(name);
  return (recorded !== undefined && entry(example.steered, recorded)) || [];
}

const swapOf = (example: Example, edit: WordEdit) =>
  example.swaps.find(({ word, other }) => word === edit.word && other === edit.other);

/** The steered row's recordings. Only an exact match: a recording never stands in for other settings. */
export function steeredRecordings(
  settings: Settings,
): { reply: RecordedRun; promptRun?: RecordedRun } | undefined {
  const [example, pushes, { edits }] = [exampleFor(settings), Object.entries(settings.strengths), settings];
  if (!example || pushes.length + edits.length > 1) return undefined;
  if (edits.length > 0) return swapOf(example, edits[0]);
  if (pushes.length === 0) return { reply: example.unsteered };
  const [[name, strength]] = pushes;
  const reply = runsOf(example, name).find((run) => run.strength === strength);
  return reply && { reply };
}

/** The example that was chosen to show one side of a slider. */
export function showcaseOf(name: string, side: number) {
  return showcases.find(
    (shown) => shown.kind !== "swap" && shown.name === recordedName(name) && shown.strength * side > 0,
  );
}

/**
 * Where a slider can stand before the model is loaded, rising, with zero. A side starts on the example that was
 * chosen for it, and then keeps whichever is on show. Undefined where the slider moves freely.
 */
export function recordedStops(name: string): Stop[] | undefined {
  const current = !model.value && exampleFor(settings.value);
  if (!current) return undefined;
  const stopsOn = (side: number): Stop[] => {
    const isOn = (entry(settings.value.strengths, name) ?? 0) * side > 0;
    const chosen = examples.filter(({ prompt }) => prompt === showcaseOf(name, side)?.prompt);
    const candidates = [...(isOn ? [current] : []), ...chosen, current, ...examples].map((example) =>
      runsOf(example, name)
        .filter(({ strength }) => strength * side > 0)
        .map(({ strength }) => ({ strength, prompt: example.prompt })),
    );
    return candidates.find((stops) => stops.length > 0) ?? [];
  };
  const stops = [...stopsOn(-1), { strength: 0, prompt: current.prompt }, ...stopsOn(1)];
  return stops.length > 1 ? stops : undefined;
}

/** The swaps that have a recording, with its prompt. */
export const RECORDED_SWAPS = examples.flatMap(({ prompt, swaps }) =>
  swaps.map(({ word, other }) => ({ edit: { word, other }, prompt })),
);

/** Before the model is loaded, the steering gives way to the nearest that was recorded on this example. */
export function openExample(prompt: string): void {
  // The system message stays, since the visitor may have typed it.
  const { strengths, system, seed, fast } = settings.value;
  if (model.value) change({ prompt, history: [] });
  else change({ ...DEFAULTS, prompt, strengths: nearestRecorded(prompt, strengths), system, seed, fast });
}

function nearestRecorded(prompt: string, strengths: Strengths): Strengths {
  const example = exampleFor({ ...DEFAULTS, prompt }) as Example;
  for (const [name, wanted] of Object.entries(strengths)) {
    const distance = ({ strength }: RecordedRun) => Math.abs(strength - wanted);
    const [nearest] = runsOf(example, name)
      .filter(({ strength }) => strength * wanted > 0)
      .sort((a, b) => distance(a) - distance(b));
    if (nearest) return { [name]: nearest.strength };
  }
  return {};
}

/** A demonstration, which gives way to whichever control the visitor touches first. */
export const OPENING_STRENGTHS = openingStrengths();

function openingStrengths(): Strengths {
  if (opening) {
    // A word gets a slider for this visit, as if it had come in a link.
    const { kind, name, strength } = opening;
    return { [(kind === "word" && receiveLinked([{ name, word: name }]).get(name)) || name]: strength };
  }
  const slider = manifest.sliders.find(({ high }) => high.verdict === "works") ?? manifest.sliders[0];
  const stops = (slider ? runsOf(examples[0], slider.name) : [])
    .map((run) => run.strength)
    .filter((stop) => stop > 0);
  const strength = stops.find((stop) => stop === slider.usable?.[1]) ?? stops.at(-2) ?? stops[0];
  return strength ? { [slider.name]: strength } : {};
}
