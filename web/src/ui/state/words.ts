/** Words as controls: pushing one with a slider, removing it, and swapping it for another. */

import { signal } from "@preact/signals";
import { manifest } from "../site";
import { model } from "./engine";
import { exampleFor, OPENING_STRENGTHS, RECORDED_SWAPS, recordedStops, showcaseOf } from "./examples";
import { checkWord, freeName, isSaved, NOT_SAVED, type OwnSlider, saveSlider } from "./own-sliders";
import { change, changeKeepingDraft, draft, type Settings, same, settings, type WordEdit } from "./settings";
import { deleteSlider, type Slider, sliderNamed, sliders } from "./sliders";

/** Where a word starts on a site that measured no range, as a share of the track. */
const UNMEASURED_PUSH = 0.6;
const MAX_UNDONE = 4;

/** What the last action on a word led to, for the visitor. */
export const wordNote = signal<{ text: string; restore?: () => void } | null>(null);

/** The edits of this visit, in the order in which they were made. Those that are off can be switched on again. */
export const knownEdits = signal<WordEdit[]>([]);

export const isAmong = (edits: WordEdit[], edit: WordEdit) => edits.some((other) => same(other, edit));

settings.subscribe(({ edits }) => {
  const all = [...knownEdits.value, ...edits.filter((edit) => !isAmong(knownEdits.value, edit))];
  const forgotten = all.filter((edit) => !isAmong(edits, edit)).slice(0, -MAX_UNDONE);
  knownEdits.value = all.filter((edit) => !forgotten.includes(edit));
  wordNote.value = null;
});

/** With the model there, the new reply is to what the prompt box says, whether or not that was sent. */
export function steer(changes: Partial<Settings>): void {
  change({ ...(model.value && draft.value.trim() && { prompt: draft.value }), ...changes });
}

/** Makes the word a slider, unless it has one, and pushes it alone to the end of its usable range. */
export function pushWord(text: string): void {
  const word = checkWord(text);
  const known = sliders.value.find((slider) => slider.word === word);
  const name = known?.name ?? freeName({ name: word, word }, sliders.value);
  const isStored = (known && (!known.own || isSaved(known.own))) || saveSlider({ name, word });
  push(sliderNamed(name) as Slider);
  if (!isStored) wordNote.value = { text: NOT_SAVED };
  else if (!known && name !== word)
    wordNote.value = { text: `Another slider is named “${word}”, so this word’s is “${name}”.` };
}

function push({ name, usable, high }: Slider): void {
  const stops = recordedStops(name)?.filter(({ strength }) => strength > 0) ?? [];
  const stop = stops.find(({ strength }) => strength === showcaseOf(name, 1)?.strength) ?? stops[0];
  if (stop) changeKeepingDraft({ prompt: stop.prompt, strengths: { [name]: stop.strength }, edits: [] });
  else steer({ strengths: { [name]: usable?.[1] || Number((UNMEASURED_PUSH * high.limit).toFixed(6)) } });
}

export function deleteWord(own: OwnSlider): void {
  const restore = deleteSlider(own);
  wordNote.value = { text: `“${own.name}” is deleted.`, restore };
}

export function checkEdits(candidates: unknown[]): WordEdit[] {
  const most = manifest.network.editsPerLayer;
  if (candidates.length > 0 && !manifest.words) throw new Error("This site cannot remove or swap words.");
  if (candidates.length > most)
    throw new Error(`At most ${most} removals and swaps can be on. Switch one off first.`);
  return candidates.map((candidate) => {
    const { word, other } = (candidate ?? {}) as WordEdit;
    const edit = { word: checkWord(word), ...(other !== undefined && { other: checkWord(other) }) };
    if (edit.word === edit.other) throw new Error(`Swap “${edit.word}” for a different word.`);
    return edit;
  });
}

/** To the model "france" and "France" are two words, and a phone types the first. The prompt says which is meant. */
export function spelledAsInPrompt(typed: string): string {
  const word = checkWord(typed);
  const { prompt, system, history } = settings.value;
  const text = [draft.value, prompt, ...history.map(({ content }) => content), system].join("\n");
  const literal = word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  const found = text.match(new RegExp(`(?<![\\p{L}\\p{N}])${literal}(?![\\p{L}\\p{N}])`, "giu"));
  return !found || found.includes(word) ? word : found[0];
}

/** The other word takes the first one's capital, unless it was typed with capitals of its own. */
export function swapWord(word: string, typed: string): void {
  const other = typed.trim();
  if (!other) throw new Error("Type a word to swap it for.");
  const needsCapital = /^ ?\p{Lu}/u.test(word) && other === other.toLowerCase();
  applyEdit({ word, other: needsCapital ? other.replace(/^./u, (first) => first.toUpperCase()) : other });
}

/** It takes the place of any other edit of the same word. */
export function applyEdit(wanted: WordEdit): void {
  const [edit] = checkEdits([wanted]);
  if (!model.value && showRecordedSwap(edit)) return;
  const { strengths, edits } = settings.value;
  steer({
    strengths: strengths === OPENING_STRENGTHS ? {} : strengths,
    edits: checkEdits([...edits.filter(({ word }) => word !== edit.word), edit]),
  });
}

export function toggleEdit(edit: WordEdit): void {
  const { edits } = settings.value;
  if (isAmong(edits, edit)) change({ edits: edits.filter((other) => !same(other, edit)) });
  else if (!showRecordedSwap(edit)) applyEdit(edit);
}

/** A swap shows only where its word comes up, so one of the site's examples gives way to the swap's own. */
function showRecordedSwap(edit: WordEdit): boolean {
  const folded = ({ word, other }: WordEdit) => [word.toLowerCase(), other?.toLowerCase()];
  const recorded =
    exampleFor(settings.value) && RECORDED_SWAPS.find((swap) => same(folded(swap.edit), folded(edit)));
  if (recorded) changeKeepingDraft({ prompt: recorded.prompt, strengths: {}, edits: [recorded.edit] });
  return !!recorded;
}
