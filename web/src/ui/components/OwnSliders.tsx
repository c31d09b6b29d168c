/** The visitor's sliders, and what can be done with each. */

import { useSignal } from "@preact/signals";
import { directionFile, download } from "../share/files";
import { fitOwn } from "../state/directions";
import { costOfModel, ensureModel, reportFailure } from "../state/engine";
import { forgetSlider, isSaved, type OwnSlider, saveSlider } from "../state/own-sliders";
import { change, settings, withEntry } from "../state/settings";
import { layersOf, type Slider, sliders } from "../state/sliders";

export const NOT_SAVED = "This browser would not save it. Download it, or copy a link, before you leave.";

async function downloadDirection(slider: Slider, own: OwnSlider) {
  const engine = await ensureModel();
  if (!engine) return;
  const [layer] = layersOf(slider, settings.value);
  download(`${own.name}.safetensors`, directionFile(await fitOwn(engine, own), layer, own));
}

export function OwnSliders({ edit, say }: { edit(own: OwnSlider): void; say(outcome: string): void }) {
  const deleted = useSignal<OwnSlider | null>(null);
  const keep = (own: OwnSlider) => say(saveSlider(own) ? `“${own.name}” is saved.` : NOT_SAVED);

  function remove(own: OwnSlider) {
    const { strengths, layers } = settings.value;
    change({ strengths: withEntry(strengths, own.name), layers: withEntry(layers, own.name) });
    forgetSlider(own);
    deleted.value = own;
  }

  const action = (verb: string, own: OwnSlider, act: (own: OwnSlider) => void, note = "") => (
    <button key={verb === "Restore" ? "Delete" : verb} type="button" class="quiet" onClick={() => act(own)}>
      {verb} <span class="unseen">{own.name}</span> {note}
    </button>
  );
  const rows = sliders.value.flatMap((slider) => {
    const { own } = slider;
    if (!own) return [];
    const save = () => downloadDirection(slider, own).catch(reportFailure);
    return (
      <li key={own.name}>
        <b>{own.name}</b>
        <small>
          {own.pairs.length} pairs{isSaved(own) || ", for this visit only"}
        </small>
        {isSaved(own) || action("Save", own, keep)}
        {action("Edit", own, edit)}
        {action("Download", own, save, costOfModel.value)}
        {action("Delete", own, remove)}
      </li>
    );
  });
  const gone = deleted.value;
  if (gone && !sliders.value.some(({ name }) => name === gone.name)) {
    // With the keys of the row and the button that it replaces, so that the focus stays.
    rows.push(
      <li key={gone.name}>
        <small>“{gone.name}” is deleted.</small>
        {action("Restore", gone, keep)}
      </li>,
    );
  }
  return rows.length === 0 ? null : (
    <ul class="mine" aria-label="Your sliders">
      {rows}
    </ul>
  );
}
