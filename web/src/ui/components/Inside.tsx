/** The selected step: one sentence, and the ladders that it was computed from. */

import { megabytes, percent } from "../format";
import { RELIABLE_FROM } from "../lens/reading";
import { story } from "../lens/story";
import { layerCount, manifest } from "../site";
import type { Run } from "../state/run";
import { compared, lensName } from "../state/view";
import { Ladder } from "./Ladder";

export function Story({ run }: { run: Run }) {
  return (
    <>
      {story(run).map((phrase, at) =>
        typeof phrase === "string" ? (
          phrase
        ) : (
          <bdi key={at} class={phrase.track}>
            {phrase.text}
          </bdi>
        ),
      )}
    </>
  );
}

function LensSwitch({ run }: { run: Run }) {
  const lenses = Object.entries(manifest.lenses);
  if (lenses.length < 2) return null;
  return (
    <fieldset class="switch">
      <legend class="unseen">How the layers are read</legend>
      {lenses.map(([name, { title, translator }]) => (
        <label key={name}>
          <input
            type="radio"
            name="lens"
            checked={lensName.value === name}
            onChange={() => (lensName.value = name)}
          />
          {title}
          {translator && run.live !== null && <small> {megabytes(translator.size)}</small>}
        </label>
      ))}
    </fieldset>
  );
}

export function Inside({ run }: { run: Run }) {
  const { caveat } = manifest.lenses[lensName.value];
  return (
    <section class="inside" aria-label="Inside the model">
      <div class="inside-head">
        <p class="story">
          <Story run={run} />
        </p>
        <LensSwitch run={run} />
      </div>
      <div
        class={run.streaming ? "ladders pair" : "ladders pair settled"}
        style={{ "--levels": layerCount + 1 }}
      >
        {compared.value.map((place) => (
          <Ladder key={place.track} run={run} place={place} />
        ))}
      </div>
      <p class="caption">
        Read upwards. Each rung is what the model would say if it stopped at that layer, and its bar is how
        sure it is. Coloured rungs agree with the final answer
        {run.tracks.steered && ", and the line is where steering enters"}. Faded rungs matched it less than{" "}
        {percent(RELIABLE_FROM)} of the time on test text, so put little trust in them. A raised dot is a
        space. Layers count from 0.
        {caveat && ` ${caveat}`}
      </p>
    </section>
  );
}
