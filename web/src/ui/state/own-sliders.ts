/** A visitor's sliders are kept as their word or examples, so that they still work after the site's model changes. */

import { computed, signal } from "@preact/signals";
import type { Pair } from "steerscope";
import { manifest } from "../site";
import { recall, remember } from "./storage";

export type OwnSlider = { name: string } & (
  | { pairs: Pair[]; word?: undefined }
  | { word: string; pairs?: undefined }
);

/** What a slider is made from, whatever it is called. */
export const sourceOf = (slider?: { word?: string | null; pairs?: Pair[] }) =>
  JSON.stringify(slider?.word ?? slider?.pairs);

export const NOT_SAVED = "This browser would not save it. Download it, or copy a link, before you leave.";
export const MAX_NAME = 40;
/** Of each kind: words, and sliders from examples. The site's suggested words do not count. */
const MAX_OWN = 8;
/** A visitor may use their own and those of a link together. */
const MAX_IN_LINK = 4 * MAX_OWN;
const MAX_PAIRS = 50;
const MAX_EXAMPLE = 1000;

const isText = (value: unknown, most: number) =>
  typeof value === "string" && value.trim() !== "" && value.length <= most;

/** Gives the word as the engine reads it, with single spaces. */
export function checkWord(text: unknown): string {
  const word = typeof text === "string" ? text.trim().replace(/\s+/g, " ") : "";
  if (!word) throw new Error("A word is needed, such as “ocean”.");
  if (word.length > MAX_NAME)
    throw new Error(`Use a word or a short phrase: at most ${MAX_NAME} characters, not ${word.length}.`);
  return word;
}

export function checkOwnSlider(candidate: unknown): OwnSlider {
  const { name, pairs, word } = (candidate ?? {}) as OwnSlider;
  if (!isText(name, MAX_NAME)) throw new Error(`A slider needs a name of at most ${MAX_NAME} characters.`);
  if (word !== undefined) return { name, word: checkWord(word) };
  if (!Array.isArray(pairs) || pairs.length < 2 || pairs.length > MAX_PAIRS) {
    throw new Error(
      `A slider needs 2 to ${MAX_PAIRS} pairs of examples, and this has ${pairs?.length ?? 0}.`,
    );
  }
  const checkPair = (pair: Pair | null, at: number): Pair => {
    const { prompt, positive, negative } = pair ?? ({} as Pair);
    const checked = { ...(prompt && { prompt }), positive, negative };
    if (Object.values(checked).every((text) => isText(text, MAX_EXAMPLE))) return checked;
    throw new Error(`Pair ${at + 1} needs two examples, and no text over ${MAX_EXAMPLE} characters.`);
  };
  return { name, pairs: pairs.map(checkPair) };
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
/** Made here, where the browser would not store them. */
const refused = signal<OwnSlider[]>([]);
/** From the last share link that was opened. */
export const linked = signal<OwnSlider[]>([]);

export const ownSliders = computed(() => {
  const all = [...saved.value, ...refused.value, ...linked.value];
  const byName = new Map(all.map((slider) => [slider.name, slider]));
  for (const { name } of manifest.sliders) byName.delete(name);
  return [...byName.values()].filter(({ word }) => !word || manifest.words);
});

export const isSaved = (slider: OwnSlider) => saved.value.includes(slider);
export const unsavedSliders = computed(() => ownSliders.value.filter((slider) => !isSaved(slider)));

const without = (name: string, sliders: OwnSlider[]) => sliders.filter((slider) => slider.name !== name);

const isSuggested = (word?: string) => manifest.words?.examples.some((example) => example === word);

/** `replaced` is the name of the slider that is being edited, if any. */
export function checkRoomFor({ name, word }: OwnSlider, replaced = ""): void {
  const others = without(replaced, ownSliders.value);
  if ([...manifest.sliders, ...others].some((slider) => slider.name === name)) {
    throw new Error(`There is already a slider named “${name}”.`);
  }
  const alike = without(name, [...saved.value, ...refused.value]).filter(
    (kept) => !kept.word === !word && !isSuggested(kept.word),
  );
  if (alike.length >= MAX_OWN && !isSuggested(word))
    throw new Error(`You can keep ${MAX_OWN} ${word ? "words" : "sliders"}. Delete one first.`);
}

/** Its own name, or that with a number where a different slider has it. */
export function freeName(slider: OwnSlider, known: { name: string; word?: string | null; pairs?: Pair[] }[]) {
  const isTaken = (name: string) =>
    known.some((other) => other.name === name && sourceOf(other) !== sourceOf(slider));
  let { name } = slider;
  for (let copy = 2; isTaken(name); copy++) name = `${slider.name.slice(0, MAX_NAME - 3)} ${copy}`;
  return name;
}

/** Returns what each is called here: one gets a number rather than hide another slider of its name. */
export function receiveLinked(candidates: unknown[]): Map<string, string> {
  if (candidates.length > MAX_IN_LINK) throw new Error(`It has over ${MAX_IN_LINK} home-made sliders.`);
  const names = new Map<string, string>();
  const received: OwnSlider[] = [];
  for (const slider of candidates.map(checkOwnSlider)) {
    const known = [...manifest.sliders, ...refused.value, ...saved.value, ...received];
    const name = freeName(slider, known);
    if (!known.some((other) => other.name === name)) received.push({ ...slider, name });
    names.set(slider.name, name);
  }
  linked.value = received;
  return names;
}

/** It replaces one of the same name. False where the browser refuses: it then lasts for this visit. */
export function saveSlider(slider: OwnSlider): boolean {
  checkRoomFor(slider, slider.name);
  dropUnsaved(slider.name);
  // Read again first: another tab may have saved one meanwhile.
  const isStored = remember("sliders-v1", [...without(slider.name, readSaved()), slider]);
  if (isStored) saved.value = readSaved();
  else refused.value = [...refused.value, slider];
  return isStored;
}

/** Returns a function that puts it back. */
export function forgetSlider(slider: OwnSlider): () => void {
  if (isSaved(slider)) {
    saved.value = without(slider.name, readSaved());
    remember("sliders-v1", saved.value);
    return () => saveSlider(slider);
  }
  const list = linked.value.includes(slider) ? linked : refused;
  dropUnsaved(slider.name);
  return () => {
    list.value = [...list.value, slider];
  };
}

function dropUnsaved(name: string): void {
  for (const list of [refused, linked]) list.value = without(name, list.value);
}
