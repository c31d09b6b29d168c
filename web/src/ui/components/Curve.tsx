/** One token through the layers that the lens reads well, with a line for each of the tracks that are compared. */

import { signal } from "@preact/signals";
import { levelName } from "../format";
import { isProbability, isReliable, LEVELS, type Measure, measureOf } from "../lens/reading";
import { layerCount } from "../site";
import { TITLES } from "../state/run";
import { compared, lensName, readingAt } from "../state/view";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [200, 96, 30, 6, 80];

/** The level that all charts read out. Until the visitor chooses one, each reads out its peak. */
const cursor = signal<number | null>(null);

/** A pinned token's chance can be far too small for whole percentages. */
function chance(share: number): string {
  if (share === 0) return "under 0.1%";
  return share < 1e-5
    ? Number(share.toPrecision(2)).toExponential()
    : `${Number((share * 100).toPrecision(2))}%`;
}

/** Probabilities go three decades down from certainty, or more for a token that never comes near it. */
function probabilityAxis(peak: number) {
  const decades = 3 * (peak > 0 ? Math.max(1, Math.ceil((1 - Math.log10(peak)) / 3)) : 1);
  const share = (value: number) => Math.max(1 + Math.log10(value) / decades, 0);
  return { share, ends: [chance(10 ** -decades), "100%"] };
}

function scoreAxis(values: number[]) {
  const [low, high] = [Math.floor(Math.min(0, ...values)), 2 * Math.ceil(Math.max(10, ...values) / 2)];
  return {
    share: (value: number) => (value - low) / (high - low),
    ends: [`${low}`.replace("-", "−"), `${high}`],
  };
}

export function Curve({ id, name }: { id: number; name: string }) {
  const lens = lensName.value;
  const inChances = isProbability(lens, 0);
  // The output's probability has no place on an axis of scores.
  const onAxis = LEVELS.filter((level) => isProbability(lens, level) === inChances);
  const reliable = onAxis.filter((level) => isReliable(lens, level));
  const levels = reliable.length > 1 ? reliable : onAxis;
  const [first, last] = [levels[0], levels[levels.length - 1]];
  const lines = compared.value.flatMap((place) => {
    const reading = readingAt(place);
    return reading
      ? { track: place.track, at: LEVELS.map((level) => measureOf(reading, lens, id, level)) }
      : [];
  });

  const known = lines.flatMap(({ at }) =>
    levels.flatMap((level) => (at[level] ? { level, ...at[level] } : [])),
  );
  const [peak] = known.toSorted((a, b) => b.value - a.value);
  const { share, ends } = inChances
    ? probabilityAxis(peak?.value ?? 0)
    : scoreAxis(known.map(({ value }) => value));
  const x = (level: number) => LEFT + ((WIDTH - LEFT - 4) * (level - first)) / Math.max(last - first, 1);
  const y = ({ value }: Measure) => BOTTOM - (BOTTOM - TOP) * share(value);

  const level = Math.max(cursor.value ?? peak?.level ?? layerCount, first);
  const readings = lines.map(({ track, at }) => {
    const measure = at[level];
    const text = measure && (isProbability(lens, level) ? chance(measure.value) : `score ${measure.text}`);
    return { track, isKnown: !!text, text: text ?? "not a top guess" };
  });
  const heading = level === layerCount ? "the output" : levelName(level);

  function point({ currentTarget, clientX }: PointerEvent) {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    const along = (((clientX - left) / width) * WIDTH - LEFT) / (WIDTH - LEFT - 4);
    cursor.value = Math.min(Math.max(Math.round(first + along * (last - first)), first), last);
  }

  return (
    <>
      <div class="plot" onPointerMove={point} onPointerDown={point}>
        <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} aria-hidden="true">
          {[BOTTOM, TOP].map((height, end) => (
            <g key={height} transform={`translate(0 ${height})`}>
              <line x1={LEFT} x2={WIDTH} />
              <text x={LEFT - 4} dy="0.32em" text-anchor="end">
                {ends[end]}
              </text>
            </g>
          ))}
          <text x={LEFT} y={HEIGHT - 2}>
            layer {first}
          </text>
          <text x={WIDTH} y={HEIGHT - 2} text-anchor="end">
            {last}
          </text>
          {level <= last && <line class="cursor" x1={x(level)} x2={x(level)} y1={TOP} y2={BOTTOM} />}
          {lines.map(({ track, at }) => {
            const isDrawn = (each: number) => levels.includes(each) && at[each];
            // A step of no length shows as a dot, so a lone point is seen too.
            const path = levels.map((each) =>
              at[each] ? `${isDrawn(each - 1) ? "L" : "M"}${x(each)},${y(at[each])}h0` : "",
            );
            return (
              <g key={track} class={track}>
                <path d={path.join("")} />
                {isDrawn(level) && <circle cx={x(level)} cy={y(at[level] as Measure)} r="3" />}
              </g>
            );
          })}
        </svg>
        {/* For keys and screen readers. A pointer acts on the chart itself. */}
        <input
          class="unseen"
          type="range"
          min={first}
          max={layerCount}
          value={level}
          aria-label={`Layer at which to read ${name}`}
          aria-valuetext={[heading, ...readings.map(({ track, text }) => `${TITLES[track]}: ${text}`)].join(
            ", ",
          )}
          onInput={(event) => (cursor.value = event.currentTarget.valueAsNumber)}
        />
      </div>
      <ul class="curve-key">
        <li>At {heading}</li>
        {readings.map(({ track, isKnown, text }) => (
          <li key={track} class={isKnown ? track : undefined}>
            {TITLES[track]} {isKnown ? <b>{text}</b> : <span>{text}</span>}
          </li>
        ))}
      </ul>
    </>
  );
}
