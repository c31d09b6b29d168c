/** Gives the engine the directions that the site does not ship: the visitor's own, and random controls. */

import { signal } from "@preact/signals";
import type { Direction, Edit, Model, Reader, RowSettings, SliderSource, Strengths } from "steerscope";
import { manifest } from "../site";
import { type OwnSlider, sourceOf } from "./own-sliders";
import { randomControl } from "./random-control";
import type { Settings, WordEdit } from "./settings";
import { inUse, layersOf, type Slider } from "./sliders";

const fitted = new WeakMap<Model, Map<string, { from: OwnSlider; direction: Direction }>>();

/** The name of the slider whose examples the model is reading. */
export const fitting = signal<string | null>(null);

export async function fitOwn(model: Model, own: OwnSlider, abort?: AbortSignal): Promise<Direction> {
  const known = fitted.get(model) ?? new Map();
  fitted.set(model, known);
  if (sourceOf(known.get(own.name)?.from) !== sourceOf(own)) {
    if (own.pairs) fitting.value = own.name;
    try {
      const direction = await model.addSlider({ ...(own as SliderSource), signal: abort });
      known.set(own.name, { from: own, direction });
    } finally {
      if (fitting.value === own.name) fitting.value = null;
    }
  }
  return known.get(own.name).direction;
}

// The engine's names for directions that have no slider on the page.
const wordName = (word: string) => `word\n${word}`;
const controlName = (name: string | number) => `random\n${typeof name}\n${name}`;

const axes = new WeakMap<Model, Set<string>>();

/**
 * Reads along the line from a slider's low end to its high end. Trained sides have a vector each, and along the
 * high side's alone, a push to the low side would not show.
 */
export async function readerOf(model: Model, slider: Slider, settings: Settings): Promise<Reader> {
  const layer = Math.max(...layersOf(slider, settings));
  if (
    !manifest.sliders.some(
      ({ name, lowVectors, layers }) => name === slider.name && lowVectors && layers.includes(layer),
    )
  )
    return { slider: slider.name, layer };
  const [name, known] = [`axis\n${layer}\n${slider.name}`, axes.get(model) ?? new Set<string>()];
  if (!known.has(name)) {
    const { vectors, lowVectors = vectors } = await model.direction(slider.name);
    const axis = vectors[layer].map((value, at) => value + lowVectors[layer][at]);
    await model.addSlider({ name, direction: { vectors: { [layer]: axis }, norms: {} } });
    axes.set(model, known.add(name));
  }
  return { slider: name };
}

export async function addEditedWords(model: Model, edits: WordEdit[]): Promise<void> {
  const words = edits.flatMap(({ word, other }) => (other ? [word, other] : [word]));
  await Promise.all(words.map((word) => fitOwn(model, { name: wordName(word), word })));
}

/** In the engine's terms, once `addEditedWords` has given it the words. */
export const engineEdits = (edits: WordEdit[]): Edit[] =>
  edits.map(({ word, other }) =>
    other ? { swap: [wordName(word), wordName(other)] } : { ablate: wordName(word) },
  );

/** Sliders come first, where they take none of the engine's few places for edits. */
export function rowOf(strengths: Strengths, edits: Edit[]): RowSettings {
  if (edits.length === 0) return strengths;
  return [...Object.entries(strengths).map(([add, strength]) => ({ add, strength })), ...edits];
}

/** Adds a random control for each slider and edit in use, and says how to steer with them. */
export async function addControls(model: Model, { strengths, layers, edits, seed }: Settings) {
  const used = inSharedOrder(strengths);
  for (const [number, { name, layers: usual }] of used.entries()) {
    const direction = randomControl(await model.direction(name), seed + number);
    await model.addSlider({ name: controlName(name), direction, layers: usual });
  }
  for (const at of edits.keys())
    await model.addSlider({ name: controlName(at), direction: scattered(seed + used.length + at) });
  const renamed = (byName: Strengths) =>
    Object.fromEntries(Object.entries(byName).map(([name, value]) => [controlName(name), value]));
  const redirected = engineEdits(edits).map((edit, at) => ({ ...edit, write: controlName(at) }));
  return { row: rowOf(renamed(strengths), redirected), layers: renamed(layers) };
}

/**
 * Another random direction at each swap layer. A control leaves the word in place for every layer to react to, so
 * along one direction its changes would add up to many times the real edit's.
 */
function scattered(seed: number): Direction {
  const ones = new Float32Array(manifest.network.hiddenSize).fill(1);
  const wayAt = (layer: number) =>
    randomControl({ vectors: [ones], norms: {} }, seed + 1000 * layer).vectors[0];
  const layers = manifest.words?.swapLayers ?? [];
  return { vectors: Object.fromEntries(layers.map((layer) => [layer, wayAt(layer)])), norms: {} };
}

/** The site's sliders, then the visitor's by content: a link's recipient has other names and another order. */
function inSharedOrder(strengths: Strengths): Slider[] {
  const key = ({ own, name }: Slider) => (own ? `[${sourceOf(own)},${strengths[name]}]` : "");
  return inUse(strengths).sort((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}
