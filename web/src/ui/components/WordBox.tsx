/** Any word, as a slider. */

import { useSignal } from "@preact/signals";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../format";
import { manifest } from "../site";
import { costOfModel, model, obstacle, progress } from "../state/engine";
import { steeredRecordings } from "../state/examples";
import { settings } from "../state/settings";
import { inUse, sliders } from "../state/sliders";
import { pushWord, wordNote } from "../state/words";

/** What will become of words that the model is not yet there to use. */
function waiting(): string {
  const { strengths, edits } = settings.value;
  const edit = edits.at(-1);
  const word = edit?.word ?? inUse(strengths).find((slider) => slider.word)?.word;
  if (model.value || !word || steeredRecordings(settings.value)) return "";
  const subject = edit ? `The ${edit.other ? "swap" : "removal"} of “${word}”` : `“${word}”`;
  const state = `${subject} is ${edit ? "waiting" : "kept"}`;
  if (obstacle.value) return `${state}, but the model cannot run here.`;
  if (progress.value) return `${subject} will take effect once the model has started.`;
  return `${state}. Press Generate to see what it does${costOfModel.value && ` ${costOfModel.value}`}.`;
}

export function WordBox() {
  const id = useId();
  const text = useSignal("");
  const form = useRef<HTMLFormElement>(null);
  const { text: note, restore } = wordNote.value ?? {};
  const focusOn = (selector: string) => form.current?.querySelector<HTMLElement>(selector)?.focus();
  // The button that deleted the word has gone with it.
  useLayoutEffect(() => restore && focusOn(".restore"), [restore]);

  /** Gives false where it is refused, and the note then says why. */
  function attempt(act: () => void): boolean {
    // A button that is pressed here goes away, and Add is the nearest that opens no keyboard.
    if (document.activeElement?.matches(".word-box [type=button]")) focusOn("[type=submit]");
    try {
      act();
      return true;
    } catch (error) {
      wordNote.value = { text: messageOf(error) };
      return false;
    }
  }

  function submit(event: Event) {
    event.preventDefault();
    if (!attempt(() => pushWord(text.value))) return;
    text.value = "";
    // On a phone, the row of sliders may have been scrolled past it.
    requestAnimationFrame(() =>
      document.querySelector(".slider.on")?.scrollIntoView({ block: "nearest", inline: "nearest" }),
    );
  }

  const suggested = manifest.words?.examples.filter(
    (word) => !sliders.value.some((slider) => slider.word === word),
  );
  return (
    <form ref={form} class="word-box" onSubmit={submit}>
      <label for={id}>Any word</label>
      <div class="word-entry">
        <input
          id={id}
          placeholder="becomes a slider"
          autocomplete="off"
          autocapitalize="none"
          enterKeyHint="go"
          aria-describedby={`${id}-note`}
          value={text.value}
          onInput={(event) => (text.value = event.currentTarget.value)}
        />
        <button type="submit">Add</button>
      </div>
      {!!suggested?.length && (
        <ul class="chips" aria-label="Words to try">
          {suggested.map((word) => (
            <li key={word}>
              <button type="button" onClick={() => attempt(() => pushWord(word))}>
                {word}
              </button>
            </li>
          ))}
        </ul>
      )}
      <p id={`${id}-note`} class="word-note" role="status">
        {[note, waiting()].filter(Boolean).join(" ") || null}
        {restore && (
          <button type="button" class="quiet restore" onClick={() => attempt(restore)}>
            Restore
          </button>
        )}
      </p>
    </form>
  );
}
