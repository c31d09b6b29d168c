import { manifest } from "../site";
import { recordedStops } from "../state/examples";
import { change, settings } from "../state/settings";
import { inUse, isMeasured, sliders, strain } from "../state/sliders";
import { Edits } from "./Edits";
import { SliderTrack } from "./SliderTrack";
import { WordBox } from "./WordBox";

function warning(): string {
  const { strengths } = settings.value;
  const used = inUse(strengths);
  if (strain(strengths) <= 1) return "";
  if (!used.every((slider) => isMeasured(slider, settings.value)))
    return "This is a hard push: nonsense is likely.";
  return used.length > 1
    ? "Together, these are in the incoherence zone."
    : "In the incoherence zone: nonsense is likely.";
}

export function Sliders() {
  if (sliders.value.length === 0 && !manifest.words) return null;
  return (
    <section class="sliders" aria-label="Sliders">
      {manifest.words && <WordBox />}
      <div class="slider-grid">
        {sliders.value.map((slider) => (
          <SliderTrack key={slider.name} slider={slider} />
        ))}
      </div>
      {manifest.words && <Edits />}
      <div class="slider-key">
        {sliders.value.some(({ usable }) => usable) && (
          <>
            <span>
              <i class="usable" /> usable
            </span>
            <span>
              <i class="incoherent" /> incoherent
            </span>
          </>
        )}
        {sliders.value.some(({ name }) => recordedStops(name)) && (
          <span>
            <i class="stop" /> recorded
          </span>
        )}
        <strong role="status">{warning()}</strong>
        <button type="button" class="quiet" onClick={() => change({ strengths: {}, edits: [] })}>
          Reset to zero
        </button>
      </div>
    </section>
  );
}
