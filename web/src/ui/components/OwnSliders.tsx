/** The visitor's sliders, and what can be done with each. */

import { useSignal } from "@preact/signals";
import type { Pair } from "steerscope";
import { messageOf } from "../format";
import { directionFile, download } from "../share/files";
import { fitOwn } from "../state/directions";
import { costOfModel, ensureModel, reportFailure } from "../state/engine";
import { isSaved, NOT_SAVED, type OwnSlider, saveSlider } from "../state/own-sliders";
import { settings } from "../state/settings";
import { deleteSlider, layersOf, type Slider, sliders } from "../state/sliders";

async function downloadDirection(slider: Slider, own: OwnSlider) {
  const engine = await ensureModel();
  if (!engine) return;
  const layers = layersOf(slider, settings.value);
  download(`${own.name}.safetensors`, await directionFile(await fitOwn(engine, own), layers, own));
}

export function OwnSliders({
  edit,
  say,
}: {
  edit(name: string, pairs: Pair[]): void;
  say(outcome: string): void;
}) {
  const deleted = useSignal<{ name: string; restore(): void } | null>(null);

  function keep(own: OwnSlider, button: Element) {
    const isStored = saveSlider(own);
    say(isStored ? `“${own.name}” is saved.` : NOT_SAVED);
    if (isStored) (button.nextElementSibling as HTMLElement).focus();
  }

  function remove(own: OwnSlider) {
    deleted.value = { name: own.name, restore: deleteSlider(own) };
  }

  function action(verb: string, name: string, act: (button: Element) => void, note = "") {
    function press(button: Element) {
      try {
        act(button);
      } catch (error) {
        say(messageOf(error));
      }
    }
    // Restore takes the place of Delete, and so keeps the focus.
    const key = verb === "Restore" ? "Delete" : verb;
    return (
      <button key={key} type="button" class="quiet" onClick={(event) => press(event.currentTarget)}>
        {verb} <span class="unseen">{name}</span> {note}
      </button>
    );
  }

  const rows = sliders.value.flatMap((slider) => {
    const { own, name } = slider;
    if (!own) return [];
    return (
      <li key={name}>
        <b>{name}</b>
        <small>
          {own.pairs ? `${own.pairs.length} pairs` : "a word"}
          {isSaved(own) || ", for this visit only"}
        </small>
        {isSaved(own) || action("Save", name, (button) => keep(own, button))}
        {own.pairs && action("Edit", name, () => edit(name, own.pairs))}
        {action(
          "Download",
          name,
          () => downloadDirection(slider, own).catch(reportFailure),
          costOfModel.value,
        )}
        {action("Delete", name, () => remove(own))}
      </li>
    );
  });
  const gone = deleted.value;
  if (gone && !sliders.value.some(({ name }) => name === gone.name)) {
    rows.push(
      <li key={gone.name}>
        <small>“{gone.name}” is deleted.</small>
        {action("Restore", gone.name, gone.restore)}
      </li>,
    );
  }
  return rows.length === 0 ? null : (
    <ul class="mine" aria-label="Your sliders">
      {rows}
    </ul>
  );
}
