/** A slider of the visitor's own, from a few contrasting examples. */

import { useSignal } from "@preact/signals";
import type { Pair } from "steerscope";
import { messageOf } from "../format";
import { fitOwn } from "../state/directions";
import { costOfModel, ensureModel } from "../state/engine";
import { stop } from "../state/live";
import { checkOwnSlider, checkRoomFor, MAX_NAME, NOT_SAVED, saveSlider } from "../state/own-sliders";
import { readPairs, writePairs } from "../state/pairs";
import { change } from "../state/settings";
import { Drawer } from "./Drawer";
import { OwnSliders } from "./OwnSliders";

const FIRST_STRENGTH = 0.3;
const SAMPLE = {
  name: "pirate",
  more: "Ahoy there, matey! Welcome aboard!\nArr, that be a fine question, ye scallywag.\nAye, the weather be foul on the high seas today.\nShiver me timbers, I be not knowin' that!",
  less: "Hello there! Welcome.\nThat is a good question.\nYes, the weather is bad today.\nI am afraid I do not know that.",
};

export function SliderMaker() {
  const form = useSignal({ name: "", more: "", less: "" });
  const outcome = useSignal("");
  /** The slider that was last made or opened here, which alone may be replaced. */
  const edited = useSignal("");
  const isFitting = useSignal(false);
  const bind = (key: keyof typeof SAMPLE) => ({
    value: form.value[key],
    onInput: (event: Event) => {
      form.value = { ...form.value, [key]: (event.currentTarget as HTMLInputElement).value };
    },
  });

  async function make(): Promise<string> {
    const pairs = readPairs(form.value);
    const own = checkOwnSlider({ name: form.value.name.trim(), pairs });
    checkRoomFor(own, edited.value);
    outcome.value = `Reading ${pairs.length} pairs…`;
    const engine = await ensureModel();
    if (!engine) return "The model is not loaded, so no slider was made.";
    stop();
    await fitOwn(engine, own);
    const isStored = saveSlider(own);
    edited.value = own.name;
    change({ strengths: { [own.name]: FIRST_STRENGTH } });
    const advice = isStored ? "It is uncalibrated, so find its range by trying it." : NOT_SAVED;
    return `“${own.name}” is ready, from ${pairs.length} pairs. ${advice}`;
  }

  async function submit(event: Event) {
    event.preventDefault();
    if (isFitting.value) return;
    isFitting.value = true;
    outcome.value = await make().catch(messageOf);
    isFitting.value = false;
  }

  function edit(name: string, pairs: Pair[]) {
    form.value = { name, ...writePairs(pairs) };
    edited.value = name;
    outcome.value = `The boxes hold the examples of “${name}”. Another name makes a copy.`;
  }

  function fillInSample() {
    form.value = SAMPLE;
    edited.value = "";
  }

  return (
    <Drawer title="Make your own slider">
      <form class="maker" onSubmit={submit}>
        <p>
          Write a few replies that have the quality you want, one a line, and the same replies without it. Or
          paste columns from a spreadsheet into the first box.{" "}
          <button type="button" class="quiet" onClick={fillInSample}>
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
            {edited.value && edited.value === form.value.name.trim() ? "Remake" : "Make"} slider{" "}
            {costOfModel.value}
          </button>
          <p role="status">{outcome.value}</p>
        </div>
      </form>
      <OwnSliders edit={edit} say={(text) => (outcome.value = text)} />
    </Drawer>
  );
}
