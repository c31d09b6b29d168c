/** One slider, with its usable band, its incoherence zones and its verdicts. */

import { useId, useRef } from "preact/hooks";
import type { SliderSide } from "../../manifest";
import { signed } from "../format";
import { isEmbedded } from "../site";
import { OPENING_STRENGTHS, recordedStops } from "../state/examples";
import { changeKeepingDraft, entry, settings, withEntry } from "../state/settings";
import { isMeasured, type Slider, sideOf, strain } from "../state/sliders";
import { deleteWord, steer } from "../state/words";

const DOUBTS = { works: null, fails: "failed its test", inconclusive: "unproven", uncalibrated: null };

/** A key moves by less than the gap between two recordings, so it goes on to the next one. */
function snap(stops: number[], from: number, to: number, isDragging: boolean): number {
  const nearest = stops.reduce((best, stop) => (Math.abs(stop - to) < Math.abs(best - to) ? stop : best));
  if (isDragging || nearest !== from) return nearest;
  return stops[stops.indexOf(from) + Math.sign(to - from)] ?? from;
}

/** To a round number, with a notch at zero that is wider for a hand than for a key. */
function round(value: number, span: number, isDragging: boolean): number {
  if (Math.abs(value) < span * (isDragging ? 0.02 : 0.006)) return 0;
  return Number(value.toFixed(Math.max(0, Math.ceil(-Math.log10(span / 100)))));
}

function End({ side, measured }: { side: SliderSide; measured: boolean }) {
  return (
    <span>
      {side.label} {measured && DOUBTS[side.verdict] && <small class="doubt">{DOUBTS[side.verdict]}</small>}
    </span>
  );
}

export function SliderTrack({ slider }: { slider: Slider }) {
  const { name, low, high, usable, evidence, own } = slider;
  const id = useId();
  const isDragging = useRef(false);
  const { strengths } = settings.value;
  const strength = entry(strengths, name) ?? 0;
  const recorded = recordedStops(name);
  const stops = recorded?.map((stop) => stop.strength);
  const measured = isMeasured(slider, settings.value);
  const others = stops || strengths === OPENING_STRENGTHS ? {} : withEntry(strengths, name);
  // An idle track shows its own range, or it would look disabled.
  const room = strength === 0 ? 1 : Math.max(0, 1 - strain(others));
  const edge = ({ coherent, limit }: SliderSide) => (coherent ?? limit) * room;
  const isTooFar = measured && Math.abs(strength) > Math.abs(edge(sideOf(slider, strength)));

  // Both sides reach equally far, so that zero is in the middle of every track but a word's.
  const reach = Math.max(-low.limit, high.limit);
  const start = slider.word ? 0 : -reach;
  const x = (value: number) => 100 * Math.min(Math.max((value - start) / (reach - start), 0), 1);
  const between = (a: number, b: number) => ({
    left: `${x(Math.min(a, b))}%`,
    width: `${Math.abs(x(b) - x(a))}%`,
  });

  function move(input: HTMLInputElement) {
    const to = input.valueAsNumber;
    const next = stops
      ? snap(stops, strength, to, isDragging.current)
      : round(to, reach - start, isDragging.current);
    input.valueAsNumber = next;
    if (next === strength) return;
    const moved = withEntry(others, name, next || undefined);
    const prompt = recorded?.find((stop) => stop.strength === next)?.prompt;
    if (prompt === undefined) steer({ strengths: moved });
    else changeKeepingDraft({ prompt, strengths: moved, edits: [] });
  }

  const meaning = strength === 0 ? "off" : `${signed(strength)}, ${sideOf(slider, strength).label}`;
  return (
    <div class={strength === 0 ? "slider" : "slider on"}>
      <div class="slider-head">
        <label for={id}>{name}</label>
        {strength !== 0 && <span class="strength">{signed(strength)}</span>}
        {measured && evidence ? (
          <a href={evidence} target={isEmbedded ? "_blank" : undefined}>
            evidence<span class="unseen"> for {name}</span>
          </a>
        ) : (
          <small>uncalibrated</small>
        )}
        {own?.word && (
          <button
            type="button"
            class="delete"
            aria-label={`Delete the word ${name}`}
            onClick={() => deleteWord(own)}
          />
        )}
      </div>
      <div class="track">
        <div class="rail" aria-hidden="true">
          {measured && usable && (
            <i
              class="usable"
              style={between(
                low.verdict === "works" ? usable[0] : 0,
                high.verdict === "works" ? usable[1] : 0,
              )}
            />
          )}
          {measured &&
            [low, high].map((side) => (
              <i
                key={side.limit}
                class="incoherent"
                style={between(edge(side), Math.sign(side.limit) * reach)}
              />
            ))}
          <i class="push" style={between(0, strength)} />
          {(stops ?? [0]).map((stop) => (
            <i key={stop} class={stop === 0 ? "stop zero" : "stop"} style={{ left: `${x(stop)}%` }} />
          ))}
        </div>
        <input
          id={id}
          type="range"
          min={start}
          max={reach}
          step="any"
          value={strength}
          aria-valuetext={isTooFar ? `${meaning}, in the incoherence zone` : meaning}
          onPointerDown={() => (isDragging.current = true)}
          onKeyDown={() => (isDragging.current = false)}
          onBlur={() => (isDragging.current = false)}
          onInput={(event) => move(event.currentTarget)}
        />
      </div>
      {!slider.word && (
        <div class="slider-ends">
          <End measured={measured} side={low} />
          <End measured={measured} side={high} />
        </div>
      )}
    </div>
  );
}
