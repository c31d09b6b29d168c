/** Following any token through the layers: one of a layer's ten guesses, or one that the visitor types. */

import { useSignal } from "@preact/signals";
import { levelName, percent, quoted, spelt, visible } from "../format";
import { guesses, LEVELS } from "../lens/reading";
import { layerCount } from "../site";
import { model, reportFailure } from "../state/engine";
import { type Run, TITLES } from "../state/run";
import { charted, pinCharted, pins, readingAt, selected, togglePin } from "../state/view";
import { Curve } from "./Curve";

const isPinned = (id: number) => pins.value.some((pin) => pin.id === id);

function TopTen({ run }: { run: Run }) {
  const level = useSignal(layerCount);
  const reading = readingAt(selected.value);
  return (
    <div class={`top-ten ${selected.value.track}`}>
      <label>
        {TITLES[selected.value.track]} top ten at{" "}
        <select value={level.value} onChange={(event) => (level.value = Number(event.currentTarget.value))}>
          {LEVELS.toReversed().map((each) => (
            <option key={each} value={each}>
              {levelName(each)}
            </option>
          ))}
        </select>
      </label>
      <ul aria-label="Tokens to pin">
        {(reading ? guesses(reading, level.value) : []).map(({ id, probability }) => (
          <li key={id}>
            <button type="button" aria-pressed={isPinned(id)} onClick={() => togglePin(id, run.label(id))}>
              <bdi>{spelt(run.label(id))}</bdi> <small>{percent(probability)}</small>
            </button>
          </li>
        ))}
      </ul>
    </div>
  );
}

function AnyToken() {
  const text = useSignal("");
  const note = useSignal("");

  async function pin(event: Event) {
    event.preventDefault();
    const engine = model.value;
    if (!engine) {
      note.value = "This needs the model. Press Generate to load it.";
      return;
    }
    // Inside a sentence a word starts with a space, which few people would type.
    const forms = /^\p{L}/u.test(text.value) ? [` ${text.value}`, text.value] : [text.value];
    const spellings = await Promise.all(forms.map(engine.tokenize)).catch(reportFailure);
    const whole = spellings?.filter((ids) => ids.length === 1) ?? [];
    const ids = whole[0] ?? spellings?.find(([first]) => engine.label(first).trim()) ?? spellings?.[0];
    if (!ids?.length) return;
    const label = engine.label(ids[0]);
    for (const [id] of [ids, ...whole]) if (!isPinned(id)) togglePin(id, engine.label(id));
    note.value =
      ids.length > 1 ? `That is ${ids.length} tokens, so the first, ${quoted(label)}, is pinned.` : "";
    text.value = "";
  }

  return (
    <form class="any-token" onSubmit={pin}>
      <label>
        Any other token{" "}
        <input
          required
          maxLength={100}
          size={12}
          value={text.value}
          onInput={(event) => (text.value = event.currentTarget.value)}
        />
      </label>
      <button type="submit">Pin</button>
      <small role="status">{note.value}</small>
    </form>
  );
}

export function Pins({ run }: { run: Run }) {
  return (
    <section class="chapter" aria-labelledby="pins-title">
      <h2 id="pins-title">Follow a word through the layers</h2>
      <p class="lead">
        How likely a token was at each layer, at the step that you picked. The lens is unreliable in the
        shaded part. Pin any token to follow it.
        {run.live === null && " A recording knows only each layer’s top ten, so its lines have gaps."}
      </p>
      <div class="curves pair">
        {charted.value.map(({ id, label }) => (
          <div key={id} class="curve">
            <h3>
              <bdi>{quoted(label)}</bdi>{" "}
              {label.startsWith(" ") && label.trim() && <small>after a space</small>}
              <button
                type="button"
                class="quiet"
                onClick={() => (isPinned(id) ? togglePin(id, label) : pinCharted())}
              >
                {isPinned(id) ? "Unpin" : "Keep"} <span class="unseen">{visible(label)}</span>
              </button>
            </h3>
            <Curve id={id} label={label} />
          </div>
        ))}
      </div>
      <TopTen run={run} />
      <AnyToken />
    </section>
  );
}
