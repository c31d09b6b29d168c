/** Following tokens through the layers: the ones that the step passed through, and any that the visitor pins. */

import { useSignal } from "@preact/signals";
import { quotedName, tokenName } from "../lens/names";
import { manifest } from "../site";
import { model, reportFailure } from "../state/engine";
import type { Run } from "../state/run";
import { charted, isPinned, lensName, togglePin } from "../state/view";
import { Curve } from "./Curve";

function AnyToken({ run }: { run: Run }) {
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
    for (const [id] of [ids, ...whole]) if (!isPinned(id)) togglePin(id, engine.label(id));
    note.value =
      ids.length > 1
        ? `That is ${ids.length} tokens, so the first, ${quotedName(run, ids[0])}, is pinned.`
        : "";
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
      <small role="status">{note.value || null}</small>
    </form>
  );
}

export function Pins({ run }: { run: Run }) {
  return (
    <section class="chapter" aria-labelledby="pins-title">
      <h2 id="pins-title">How words rise and fall</h2>
      <p class="lead">
        Each chart follows one token’s{" "}
        {manifest.lenses[lensName.value].probabilities ? "probability" : "score"} through the layers, at the
        step that you picked.
        {run.live === null && " A recording keeps only the top guesses, so some lines have gaps."}
      </p>
      <div class="curves">
        {charted.value.map(({ id, label }) => (
          <div key={id} class="curve" data-token={id}>
            <h3>
              <bdi>{tokenName(run, id)}</bdi>
              <button type="button" class="quiet" onClick={() => togglePin(id, label)}>
                {isPinned(id) ? "Unpin" : "Pin"} <span class="unseen">{tokenName(run, id)}</span>
              </button>
            </h3>
            <Curve id={id} name={quotedName(run, id)} />
          </div>
        ))}
      </div>
      <AnyToken run={run} />
    </section>
  );
}
