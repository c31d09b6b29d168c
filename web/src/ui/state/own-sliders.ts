/** A visitor's sliders are kept as their examples, so that they still work after the site's model changes. */

import { computed, signal } from "@preact/signals";
import { manifest } from "../site";
import { report } from "./problem";
import { recall, remember } from "./storage";

export interface OwnSlider {
  name: string;
  pairs: { positive: string; negative: string }[];
}

export const MAX_NAME = 40;
const MAX_OWN = 8;
const MAX_PAIRS = 50;
const MAX_EXAMPLE = 1000;

const isText = (value: unknown, most: number) =>
  typeof value === "string" && value.trim() !== "" && value.length <= most;

export function checkOwnSlider(candidate: unknown): OwnSlider {
  const { name, pairs } = (candidate ?? {}) as OwnSlider;
  if (!isText(name, MAX_NAME)) throw new Error(`A slider needs a name of at most ${MAX_NAME} characters.`);
  if (!Array.isArray(pairs) || pairs.length < 2 || pairs.length > MAX_PAIRS) {
    throw new Error(
      `A slider needs 2 to ${MAX_PAIRS} pairs of examples, and this has ${pairs?.length ?? 0}.`,
    );
  }
  const bad = pairs.findIndex(
    (pair) => ![pair?.positive, pair?.negative].every((s) => isText(s, MAX_EXAMPLE)),
  );
  if (bad >= 0) throw new Error(`Pair ${bad + 1} needs two examples of at most ${MAX_EXAMPLE} characters.`);
  return { name, pairs: pairs.map(({ positive, negative }) => ({ positive, negative })) };
}

function readSaved(): OwnSlider[] {
  const stored = recall("sliders-v1");
  return (Array.isArray(stored) ? stored : []).flatMap((slider) => {
    try {
      return checkOwnSlider(slider);
    } catch {
      return []; // One damaged entry must not stop the page from opening.
    }
  });
}

const saved = signal(readSaved());
/** From a share link. They last for this visit, and never replace what the visitor has saved. */
export const linked = signal<OwnSlider[]>([]);

export const ownSliders = computed(() => {
  const byName = new Map([...saved.value, ...linked.value].map((slider) => [slider.name, slider]));
  for (const { name } of manifest.sliders) byName.delete(name);
  return [...byName.values()];
});

export function checkRoomFor(name: string): void {
  if ([...manifest.sliders, ...ownSliders.value].some((slider) => slider.name === name)) {
    throw new Error(`There is already a slider named “${name}”.`);
  }
  if (ownSliders.value.length >= MAX_OWN)
    throw new Error(`You can keep ${MAX_OWN} sliders. Remove one first.`);
}

export function checkOwnSliders(candidates: unknown[]): OwnSlider[] {
  if (candidates.length > MAX_OWN) throw new Error(`It has over ${MAX_OWN} home-made sliders.`);
  return candidates.map(checkOwnSlider);
}

export function saveSlider(slider: OwnSlider): void {
  // Read again first: another tab may have saved one meanwhile.
  if (remember("sliders-v1", [...readSaved(), slider])) {
    saved.value = readSaved();
  } else {
    linked.value = [...linked.value, slider];
    report("This browser would not save your slider. Download it, or copy a link, before you leave.");
  }
}

export function forgetSlider(slider: OwnSlider): void {
  if (linked.value.includes(slider)) {
    linked.value = linked.value.filter((other) => other !== slider);
  } else {
    saved.value = readSaved().filter(({ name }) => name !== slider.name);
    remember("sliders-v1", saved.value);
  }
}
