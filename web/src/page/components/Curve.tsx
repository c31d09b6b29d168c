/** One token's probability through the layers, with a line for each of the tracks that are compared. */

import { scaleLinear, scaleLog } from "d3-scale";
import { levelName, percent, quoted } from "../format";
import { isUnreliable, LEVELS, probabilityOf } from "../lens/reading";
import { layerCount } from "../site";
import { TITLES } from "../state/run";
import { compared, lensKind, readingAt } from "../state/view";

const [WIDTH, HEIGHT] = [440, 190];
const x = scaleLinear([0, layerCount], [42, WIDTH - 8]);
const y = scaleLog([0.001, 1], [HEIGHT - 26, 8]).clamp(true);
const heightOf = (share: number) => y(share || Number.MIN_VALUE);
const LAYER_TICKS = scaleLinear([0, layerCount - 1], [0, 1])
  .ticks(6)
  .filter(Number.isInteger);

/** The line breaks where a probability is not known. */
function pathOf(shares: (number | null)[]): string {
  const moves = shares.map((share, level) =>
    share === null ? "" : `${shares[level - 1] == null ? "M" : "L"}${x(level)},${heightOf(share)}`,
  );
  return moves.join("");
}

function describe(title: string, shares: (number | null)[]): string {
  const peak = Math.max(...shares.map((share) => share ?? -1));
  if (peak < 0) return `${title}: never among the top ten`;
  const last = shares[layerCount];
  const end = last === null ? "outside the top ten" : `at ${percent(last)}`;
  return `${title}: peaks at ${percent(peak)} in ${levelName(shares.indexOf(peak))}, ends ${end}`;
}

export function Curve({ id, label }: { id: number; label: string }) {
  const lines = compared.value.flatMap((place) => {
    const reading = readingAt(place);
    return reading
      ? { track: place.track, shares: LEVELS.map((level) => probabilityOf(reading, id, level)) }
      : [];
  });
  const step = x(1) - x(0);
  return (
    <>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        role="img"
        aria-label={`The probability of ${quoted(label)} by layer`}
      >
        {LEVELS.filter((level) => isUnreliable(lensKind.value, level)).map((level) => (
          <rect key={level} x={x(level)} y={y(1)} width={step} height={y(0.001) - y(1)} />
        ))}
        {[0.001, 0.01, 0.1, 1].map((share) => (
          <g key={share} transform={`translate(0 ${y(share)})`}>
            <line x1={x(0)} x2={x(layerCount)} />
            <text x={x(0) - 6} dy="0.32em" text-anchor="end">
              {share * 100}%
            </text>
          </g>
        ))}
        {LAYER_TICKS.map((layer) => (
          <text key={layer} x={x(layer + 1)} y={HEIGHT - 8} text-anchor="middle">
            {layer === 0 ? "layer 0" : layer}
          </text>
        ))}
        {lines.map(({ track, shares }) => (
          <g key={track} class={track}>
            <path d={pathOf(shares)} />
            {shares.map(
              (share, level) =>
                share !== null && (
                  <circle key={level} cx={x(level)} cy={heightOf(share)} r={level === layerCount ? 4 : 2} />
                ),
            )}
          </g>
        ))}
      </svg>
      <ul class="curve-key">
        {lines.map(({ track, shares }) => (
          <li key={track} class={track}>
            {describe(TITLES[track], shares)}
          </li>
        ))}
      </ul>
    </>
  );
}
