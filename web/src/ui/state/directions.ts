/** Gives the engine the directions that the site does not ship: the visitor's own, and random controls. */

import { signal } from "@preact/signals";
import type { Direction, Model, Strengths } from "steerscope";
import type { OwnSlider } from "./own-sliders";
import { randomControl } from "./random-control";
import type { Settings } from "./settings";
import { inUse, type Slider } from "./sliders";

const fitted = new WeakMap<Model, Map<string, { from: OwnSlider; direction: Direction }>>();

/** The name of the slider whose examples the model is reading. */
export const fitting = signal<string | null>(null);

export async function fitOwn(model: Model, own: OwnSlider, abort?: AbortSignal): Promise<Direction> {
  const known = fitted.get(model) ?? new Map();
  fitted.set(model, known);
  const examples = (slider?: OwnSlider) => JSON.stringify(slider?.pairs);
  if (examples(known.get(own.name)?.from) !== examples(own)) {
    fitting.value = own.name;
    try {
      known.set(own.name, { from: own, direction: await model.addSlider({ ...own, signal: abort }) });
    } finally {
      if (fitting.value === own.name) fitting.value = null;
    }
  }
  return known.get(own.name).direction;
}

/** Adds a random control for each slider in use, and says how to steer with them. */
export async function addControls(model: Model, { strengths, layers, seed }: Settings) {
  const controlOf = (name: string) => `random\n${name}`;
  for (const [number, { name, layers: usual }] of inSharedOrder(strengths).entries()) {
    const direction = randomControl(await model.direction(name), seed + number);
    await model.addSlider({ name: controlOf(name), direction, layers: usual });
  }
  const renamed = (byName: Strengths) =>
    Object.fromEntries(Object.entries(byName).map(([name, value]) => [controlOf(name), value]));
  return { strengths: renamed(strengths), layers: renamed(layers) };
}

/** The site's sliders, then the visitor's by content: a link's recipient has other names and another order. */
function inSharedOrder(strengths: Strengths): Slider[] {
  const key = ({ own, name }: Slider) => (own ? JSON.stringify([own.pairs, strengths[name]]) : "");
  return inUse(strengths).sort((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}
