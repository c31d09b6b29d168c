/** The selected step: one sentence, and the ladder that it was computed from. */

import { megabytes } from "../format";
import { surpriseAt } from "../lens/rungs";
import { story } from "../lens/story";
import { manifest } from "../site";
import type { Run } from "../state/run";
import { compared, held, lensName, selected, showsEveryLayer } from "../state/view";
import { Ladder } from "./Ladder";
import { Switch } from "./Switch";

function Story({ run }: { run: Run }) {
  return (
    <p class="story">
      {story(run).map((phrase, at) =>
        typeof phrase === "string" ? (
          phrase
        ) : (
          <bdi key={at} class={phrase.track}>
            {phrase.text}
          </bdi>
        ),
      )}
    </p>
  );
}

function LensSwitch({ run }: { run: Run }) {
  const { lenses, defaultLens } = manifest;
  const names = [...new Set([defaultLens, ...Object.keys(lenses)])];
  if (names.length < 2) return null;
  /** Each lens has its own best token to open on, but the visitor is comparing them on this one. */
  function choose(name: string) {
    [held.value, lensName.value] = [selected.value, name];
  }
  function labelOf(name: string) {
    const { title, rough, translator } = lenses[name];
    const isExtra = translator && name !== defaultLens && run.live !== null;
    return (
      <>
        {title.replace(/ lens$/, "")}
        <span class="unseen"> lens</span>
        {rough && <small> rough fit</small>}
        {isExtra && <small> {megabytes(translator.weights.asset.size)}</small>}
      </>
    );
  }
  return (
    <Switch
      legend="Lens"
      options={names.map((name) => [name, labelOf(name)])}
      value={lensName.value}
      choose={choose}
    />
  );
}

export function EveryLayer() {
  return (
    <label class="tick">
      <input
        type="checkbox"
        checked={showsEveryLayer.value}
        onChange={(event) => (showsEveryLayer.value = event.currentTarget.checked)}
      />
      Show every layer
    </label>
  );
}

export function Inside({ run }: { run: Run }) {
  const { caveat, probabilities, rough } = manifest.lenses[lensName.value];
  return (
    <section class="inside" aria-label="Inside the model">
      <div class="inside-head">
        <Story run={run} />
        <LensSwitch run={run} />
      </div>
      <Ladder run={run} />
      {compared.value.map((place) => (
        <p key={place.track} class={`surprise ${place.track}`}>
          {surpriseAt(run, place)}
        </p>
      ))}
      <div class="inside-foot">
        <p class="caption">
          <b>Read upwards.</b> Each rung is the top guess of one layer, or of several that agree, with
          runners-up beside it. Its tint deepens with its {probabilities ? "probability" : "score"}, and most
          where it agrees with the output. Press a word to{" "}
          {manifest.words ? "push, remove, swap or pin" : "pin"} it, or an underlined span of layers to open
          it. {caveat}
          {rough && " This is a rough fit of the lens, so expect more noise."}
        </p>
        <EveryLayer />
      </div>
    </section>
  );
}
