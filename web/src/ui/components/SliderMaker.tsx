/** A slider of the visitor's own, from a few contrasting examples. */

import { useSignal } from "@preact/signals";
import { megabytes, messageOf } from "../format";
import { directionFile, download } from "../share/files";
import { fitOwn } from "../state/directions";
import { ensureModel, model, plan, reportFailure } from "../state/engine";
import { stop } from "../state/live";
import {
  checkOwnSlider,
  checkRoomFor,
  forgetSlider,
  MAX_NAME,
  type OwnSlider,
  saveSlider,
} from "../state/own-sliders";
import { readPairs } from "../state/pairs";
import { change, settings, withEntry } from "../state/settings";
import { layersOf, type Slider, sliders } from "../state/sliders";
import { Drawer } from "./Drawer";

const FIRST_STRENGTH = 0.3;
const SAMPLE = {
  name: "pirate",
  more: "Ahoy there, matey! Welcome aboard!\nArr, that be a fine question, ye scallywag.\nAye, the weather be foul on the high seas today.\nShiver me timbers, I be not knowin' that!",
  less: "Hello there! Welcome.\nThat is a good question.\nYes, the weather is bad today.\nI am afraid I do not know that.",
};

function OwnRow({ slider, own }: { slider: Slider; own: OwnSlider }) {
  async function save() {
    const engine = await ensureModel();
    if (!engine) return;
    const [layer] = layersOf(slider, settings.value);
    download(`${own.name}.safetensors`, directionFile(await fitOwn(engine, own), layer, own));
  }
  function remove() {
    const { strengths, layers } = settings.value;
    change({ strengths: withEntry(strengths, own.name), layers: withEntry(layers, own.name) });
    forgetSlider(own);
  }
  return (
    <li>
      <b>{own.name}</b> <small>{own.pairs.length} pairs</small>
      <button type="button" class="quiet" onClick={() => save().catch(reportFailure)}>
        Download <span class="unseen">{own.name}</span>
      </button>
      <button type="button" class="quiet" onClick={remove}>
        Delete <span class="unseen">{own.name}</span>
      </button>
    </li>
  );
}

export function SliderMaker() {
  const form = useSignal({ name: "", more: "", less: "" });
  const outcome = useSignal("");
  const isFitting = useSignal(false);
  const bind = (key: keyof typeof SAMPLE) => ({
    value: form.value[key],
    onInput: (event: Event) => {
      form.value = { ...form.value, [key]: (event.currentTarget as HTMLInputElement).value };
    },
  });

  async function make(): Promise<string> {
    const { name, more, less } = form.value;
    const own = checkOwnSlider({ name: name.trim(), pairs: readPairs(more, less) });
    checkRoomFor(own.name);
    outcome.value = "Reading your examples…";
    const engine = await ensureModel();
    if (!engine) return "The model is not loaded, so no slider was made.";
    stop();
    await fitOwn(engine, own);
    saveSlider(own);
    change({ strengths: { [own.name]: FIRST_STRENGTH } });
    return `“${own.name}” is ready. It is uncalibrated, so find its range by trying it.`;
  }

  async function submit(event: Event) {
    event.preventDefault();
    if (isFitting.value) return;
    isFitting.value = true;
    outcome.value = await make().catch(messageOf);
    isFitting.value = false;
  }

  const toDownload = !model.value && plan.value?.downloadBytes;
  const mine = sliders.value.flatMap((slider) =>
    slider.own ? <OwnRow key={slider.name} slider={slider} own={slider.own} /> : [],
  );
  return (
    <Drawer title="Make your own slider">
      <form class="maker" onSubmit={submit}>
        <p>
          Write a few replies that have the quality you want, one a line, and the same replies without it. Or
          paste two columns from a spreadsheet into the first box.{" "}
          <button type="button" class="quiet" onClick={() => (form.value = SAMPLE)}>
            Fill in an example
          </button>
        </p>
        <div class="fields">
          <label class="field wide">
            More like this <textarea rows={5} required {...bind("more")} />
          </label>
          <label class="field wide">
            Less like this <textarea rows={5} {...bind("less")} />
          </label>
        </div>
        <div class="fields">
          <label class="field">
            Name <input required maxLength={MAX_NAME} autocomplete="off" {...bind("name")} />
          </label>
          <button type="submit" class="primary" aria-disabled={isFitting.value}>
            Make slider{toDownload ? ` (downloads ${megabytes(toDownload)})` : ""}
          </button>
          <p role="status">{outcome.value}</p>
        </div>
      </form>
      {mine.length > 0 && (
        <ul class="mine" aria-label="Your sliders">
          {mine}
        </ul>
      )}
    </Drawer>
  );
}
