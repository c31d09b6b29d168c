/** Chooses the slider that colours the replies, and gives the key. */

import { signed } from "../format";
import { quotedName } from "../lens/names";
import { colouredBy, SHADES, type Shading } from "../state/colouring";
import { type Run, rowsOf } from "../state/run";
import { type Slider, sliderNamed, sliders } from "../state/sliders";
import { selected } from "../state/view";

const STEPS = Array.from({ length: 2 * SHADES + 1 }, (_, at) => at - SHADES);

function Key({ run, slider, shading }: { run: Run; slider: Slider; shading?: Shading }) {
  if (!shading) {
    const why = run.live === null ? "needs the model: press Generate" : "is being read";
    return (
      <p class="shade-key">
        “{slider.name}” {why}.
      </p>
    );
  }
  const { track, index } = selected.value;
  const token = run.tracks[track]?.tokens[index];
  const reading = shading(token);
  const all = rowsOf(run).flatMap(
    (row) => run.tracks[row]?.tokens.flatMap((each) => shading(each)?.excess ?? []) ?? [],
  );
  const [low, high] =
    slider.word || slider.own ? ["less", `more ${slider.name}`] : [slider.low.label, slider.high.label];
  return (
    <p class="shade-key">
      <span class="shade-scale">
        {low}
        <span aria-hidden="true">
          {STEPS.map((shade) => (
            <i key={shade} data-shade={shade} />
          ))}
        </span>
        {high}
      </span>
      <span>
        Against the unsteered reply’s average, with any push included.
        {token && reading && (
          <>
            {" "}
            <bdi>{quotedName(run, token.id)}</bdi> reads {signed(reading.excess)}, where these replies run
            from {signed(Math.min(...all))} to {signed(Math.max(...all))}.
          </>
        )}
      </span>
    </p>
  );
}

export function Colouring({ run, shading }: { run: Run; shading?: Shading }) {
  if (sliders.value.length === 0) return null;
  const slider = sliderNamed(colouredBy.value);
  return (
    <>
      <label class="colouring">
        Colour by{" "}
        <select
          value={slider?.name ?? ""}
          onChange={(event) => (colouredBy.value = event.currentTarget.value || null)}
        >
          <option value="">nothing</option>
          {sliders.value.map(({ name }) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      </label>
      {slider && <Key run={run} slider={slider} shading={shading} />}
    </>
  );
}
