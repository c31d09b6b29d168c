/** Removals and swaps, as switches: the site's recorded ones, and those of this visit. */

import { messageOf } from "../format";
import { RECORDED_SWAPS } from "../state/examples";
import { same, settings, type WordEdit } from "../state/settings";
import { describeEdit } from "../state/sliders";
import { isAmong, knownEdits, toggleEdit, wordNote } from "../state/words";
import { openWordMenu } from "./WordMenu";

function toggle(edit: WordEdit) {
  try {
    toggleEdit(edit);
  } catch (error) {
    wordNote.value = { text: messageOf(error) };
  }
}

export function Edits() {
  const all = [...RECORDED_SWAPS.map(({ edit }) => edit), ...knownEdits.value];
  return (
    <div class="edits">
      <button
        type="button"
        class="quiet"
        aria-haspopup="dialog"
        onClick={(event) => openWordMenu(event.currentTarget)}
      >
        Swap or remove a word
      </button>
      <ul class="chips" aria-label="Removals and swaps">
        {all
          .filter((edit, at) => !isAmong(all.slice(0, at), edit))
          .map((edit) => (
            <li key={JSON.stringify(edit)}>
              <button
                type="button"
                aria-pressed={isAmong(settings.value.edits, edit)}
                data-newest={same(edit, settings.value.edits.at(-1)) || undefined}
                onClick={() => toggle(edit)}
              >
                {describeEdit(edit)}
              </button>
            </li>
          ))}
      </ul>
    </div>
  );
}
