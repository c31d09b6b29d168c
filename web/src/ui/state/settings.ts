/** Everything that decides the replies. A share link holds exactly this. */

import { signal } from "@preact/signals";
import type { Message, Prompt, Strengths } from "steerscope";
import { hasChat, manifest } from "../site";

/** Removes a word from the residual stream, or swaps it for the `other`. It acts on the prompt too. */
export interface WordEdit {
  word: string;
  other?: string;
}

export interface Settings {
  prompt: string;
  system: string;
  /** The turns before `prompt`. */
  history: Message[];
  raw: boolean;
  temperature: number;
  seed: number;
  maxTokens: number;
  fast: boolean;
  /** Adds a third reply, steered as hard in a random direction. */
  control: boolean;
  /** Only the sliders that are not at zero. */
  strengths: Strengths;
  layers: Record<string, number>;
  /** Applied in order, after the sliders. */
  edits: WordEdit[];
}

export const DEFAULTS: Settings = {
  prompt: manifest.page.examples[0].prompt,
  system: "",
  history: [],
  raw: !hasChat,
  temperature: 0,
  seed: 0,
  maxTokens: manifest.decoding.maxTokens,
  fast: false,
  control: false,
  strengths: {},
  layers: {},
  edits: [],
};

export const RANGES = {
  temperature: { min: 0, max: 2, step: 0.01 },
  seed: { min: 0, max: 2 ** 32 - 1, step: 1 },
  maxTokens: { min: 1, max: manifest.network.contextLength, step: 1 },
};

export const settings = signal(DEFAULTS);
/** What is in the prompt box, which counts only once it is sent. */
export const draft = signal(DEFAULTS.prompt);

export function change(changes: Partial<Settings>): void {
  if (changes.prompt !== undefined) draft.value = changes.prompt;
  settings.value = { ...settings.value, ...changes };
}

/** For a change of prompt that the visitor did not ask for: what they have typed stays in the box. */
export function changeKeepingDraft(changes: Partial<Settings>): void {
  const isTyped = draft.value.trim() !== "" && draft.value !== settings.value.prompt;
  if (isTyped) settings.value = { ...settings.value, ...changes };
  else change(changes);
}

export function promptOf({ prompt, system, history, raw }: Settings): Prompt {
  if (raw) return { text: prompt };
  const opening: Message[] = system ? [{ role: "system", content: system }] : [];
  return { messages: [...opening, ...history, { role: "user", content: prompt }] };
}

/** A slider may have any name, even "constructor". */
export function entry<T>(byName: Record<string, T>, name: string): T | undefined {
  return Object.hasOwn(byName, name) ? byName[name] : undefined;
}

export function withEntry<T>(byName: Record<string, T>, name: string, value?: T): Record<string, T> {
  const others = Object.entries(byName).filter(([key]) => key !== name);
  return Object.fromEntries(value === undefined ? others : [...others, [name, value]]);
}

/** A slider at zero steers nothing, whatever its layer. */
export const movedLayers = ({ layers, strengths }: Settings) =>
  Object.entries(layers).filter(([name]) => entry(strengths, name));

export const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);
