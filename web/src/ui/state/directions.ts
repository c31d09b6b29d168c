/** Gives the engine the directions that the site does not ship: the visitor's own, and random controls. */

import { signal } from "@preact/signals";
import type { Direction, Model, Strengths } from "steerscope";
import type { OwnSlider } from "./own-sliders";
import type { Settings } from "./settings";
import { inUse } from "./sliders";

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

/** Adds a random twin of each slider in use, as long at every layer, and says how to steer with the twins. */
export async function addControls(model: Model, { strengths, layers, seed }: Settings) {
  const twinOf = (name: string) => `random\n${name}`;
  for (const { name, layers: usual } of inUse(strengths)) {
    const normal = normals(seed, name);
    const { vectors } = await model.direction(name);
    for (const vector of Object.values(vectors)) {
      const noise = vector.map(normal);
      const scale = Math.hypot(...vector) / Math.hypot(...noise);
      vector.set(noise.map((value) => value * scale));
    }
    await model.addSlider({ name: twinOf(name), direction: { vectors, norms: {} }, layers: usual });
  }
  const renamed = (byName: Strengths) =>
    Object.fromEntries(Object.entries(byName).map(([name, value]) => [twinOf(name), value]));
  return { strengths: renamed(strengths), layers: renamed(layers) };
}

/** Seeded, so that a shared link shows the same control: a linear congruential generator, then Box–Muller. */
function normals(seed: number, name: string): () => number {
  let state = [...name].reduce((hash, letter) => Math.imul(hash, 31) + letter.charCodeAt(0), seed);
  const uniform = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state + 0.5) / 2 ** 32;
  };
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}
