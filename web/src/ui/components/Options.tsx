/** The expert's controls. */

import { hasChat } from "../site";
import { model } from "../state/engine";
import { type RowName, rowsOf, run, TITLES, textOf } from "../state/run";
import { change, entry, RANGES, settings, withEntry } from "../state/settings";
import { hasSteeredRow, isMovable, type Slider, sliders } from "../state/sliders";
import { Drawer } from "./Drawer";

function NumberField({ name, label }: { name: keyof typeof RANGES; label: string }) {
  const take = (input: HTMLInputElement) => input.reportValidity() && change({ [name]: input.valueAsNumber });
  return (
    <label class="field">
      {label}
      <input
        type="number"
        required
        {...RANGES[name]}
        value={settings.value[name]}
        onChange={(event) => take(event.currentTarget)}
      />
    </label>
  );
}

function Flag({ name, label, hint }: { name: "raw" | "fast" | "control"; label: string; hint: string }) {
  return (
    <label class="flag">
      <input
        type="checkbox"
        checked={settings.value[name]}
        onChange={(event) => change({ [name]: event.currentTarget.checked })}
      />
      <span>
        {label} <small>{hint}</small>
      </span>
    </label>
  );
}

function LayerField({ slider }: { slider: Slider }) {
  const { layers } = settings.value;
  const [usual] = slider.layers;
  const move = (layer: number) =>
    change({ layers: withEntry(layers, slider.name, layer === usual ? undefined : layer) });
  return (
    <label class="field">
      Layer of {slider.name}
      <select
        value={entry(layers, slider.name) ?? usual}
        onChange={(event) => move(Number(event.currentTarget.value))}
      >
        {slider.vectorLayers.map((layer) => (
          <option key={layer} value={layer}>
            {layer === usual ? `${layer + 1} (default)` : layer + 1}
          </option>
        ))}
      </select>
    </label>
  );
}

function followUp(event: SubmitEvent) {
  event.preventDefault();
  const form = event.currentTarget as HTMLFormElement;
  const fields = new FormData(form);
  const reply = run.value?.tracks[fields.get("row") as RowName];
  if (run.value?.live == null || !reply) return;
  const { history, prompt } = run.value.settings;
  change({
    history: [...history, { role: "user", content: prompt }, { role: "assistant", content: textOf(reply) }],
    prompt: String(fields.get("message")),
  });
  form.reset();
}

function FollowUp() {
  // A recording ends early, and the model should not be told that it stopped there.
  if (!model.value) return <small>Press Generate first to follow up on a reply.</small>;
  return (
    <form class="fields" onSubmit={followUp}>
      <label class="field wide">
        Follow-up message <input name="message" required autocomplete="off" />
      </label>
      <label class="field">
        In answer to
        <select name="row" required>
          {(run.value ? rowsOf(run.value) : []).map((row) => (
            <option key={row} value={row}>
              {TITLES[row]}
            </option>
          ))}
        </select>
      </label>
      <button type="submit">Send</button>
      {settings.value.edits.length > 0 && (
        <p>
          <small>In the steered reply, removals and swaps act on the earlier turns too.</small>
        </p>
      )}
    </form>
  );
}

export function Options() {
  const { raw, system } = settings.value;
  return (
    <Drawer title="More controls">
      {!raw && (
        <>
          <FollowUp />
          <label class="field">
            System message
            <textarea
              rows={2}
              placeholder="The model’s own"
              value={system}
              onChange={(event) => change({ system: event.currentTarget.value })}
            />
          </label>
        </>
      )}
      <div class="fields">
        <NumberField name="temperature" label="Temperature" />
        <NumberField name="seed" label="Seed" />
        <NumberField name="maxTokens" label="Length in tokens" />
        {sliders.value.filter(isMovable).map((slider) => (
          <LayerField key={slider.name} slider={slider} />
        ))}
      </div>
      <div class="fields flags">
        {hasChat && (
          <Flag name="raw" label="Raw completion" hint="Continue the text, with no chat template." />
        )}
        <Flag name="fast" label="Fast mode" hint="Read the layers only for the token that you pick." />
        {hasSteeredRow(settings.value) && (
          <Flag
            name="control"
            label="Random-direction control"
            hint="A third reply, pushed as hard in a direction that means nothing."
          />
        )}
      </div>
    </Drawer>
  );
}
