/** One token's probability through the layers, with a line for each of the tracks that are compared. */

import { scaleLinear, scaleLog } from "d3-scale";
import { levelName, quoted } from "../format";
import { isUnreliable, LEVELS, probabilityOf } from "../lens/reading";
import { layerCount } from "../site";
import { TITLES } from "../state/run";
import { compared, lensName, readingAt } from "../state/view";

/** For each level, null where the probability is not known. */
type Shares = (number | null)[];

const [WIDTH, HEIGHT, TOP, BOTTOM] = [440, 190, 8, 164];
const x = scaleLinear([0, layerCount], [54, WIDTH - 8]);
const LAYER_TICKS = scaleLinear([0, layerCount - 1], [0, 1])
  .ticks(6)
  .filter(Number.isInteger);

const peakOf = (shares: Shares) => Math.max(...shares.map((share) => share ?? -1));

function chance(share: number): string {
  if (share === 0) return "under 0.1%";
  return share < 1e-5
    ? Number(share.toPrecision(2)).toExponential()
    : `${Number((share * 100).toPrecision(2))}%`;
}

/** Three decades down from certainty, or more for a token that never comes near it. */
function axisFor(peak: number) {
  const step = peak > 0 ? Math.max(1, Math.ceil((1 - Math.log10(peak)) / 3)) : 1;
  const ticks = [0, 1, 2, 3].map((tick) => 10 ** (-tick * step));
  const scale = scaleLog([ticks[0], ticks[3]], [TOP, BOTTOM]);
  return { ticks, y: (share: number) => scale(Math.max(share, ticks[3])) };
}

function describe(shares: Shares): string {
  const [peak, last] = [peakOf(shares), shares[layerCount]];
  if (peak < 0) return "never among the top ten";
  const end = last === null ? "ends outside the top ten" : `ends at ${chance(last)}`;
  return peak === last ? end : `peaks at ${chance(peak)} in ${levelName(shares.indexOf(peak))}, ${end}`;
}

function Line({ shares, y }: { shares: Shares; y: (share: number) => number }) {
  const points = shares.flatMap((share, level) =>
    share === null ? [] : { level, cx: x(level), cy: y(share) },
  );
  const path = points.map(({ level, cx, cy }) => `${shares[level - 1] == null ? "M" : "L"}${cx},${cy}`);
  return (
    <>
      <path d={path.join("")} />
      {points.map(({ level, cx, cy }) => (
        <circle key={level} cx={cx} cy={cy} r={level === layerCount ? 4 : 2} />
      ))}
    </>
  );
}

export function Curve({ id, label }: { id: number; label: string }) {
  const lines = compared.value.flatMap((place) => {
    const reading = readingAt(place);
    return reading
      ? { track: place.track, shares: LEVELS.map((level) => probabilityOf(reading, id, level)) }
      : [];
  });
  const { ticks, y } = axisFor(peakOf(lines.flatMap(({ shares }) => shares)));
  return (
    <>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        role="img"
        aria-label={`The probability of ${quoted(label)} by layer`}
      >
        {LEVELS.filter((level) => isUnreliable(lensName.value, level)).map((level) => (
          <rect key={level} x={x(level)} y={TOP} width={x(1) - x(0)} height={BOTTOM - TOP} />
        ))}
        {ticks.map((share) => (
          <g key={share} transform={`translate(0 ${y(share)})`}>
            <line x1={x(0)} x2={x(layerCount)} />
            <text x={x(0) - 6} dy="0.32em" text-anchor="end">
              {chance(share)}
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
            <Line shares={shares} y={y} />
          </g>
        ))}
      </svg>
      <ul class="curve-key">
        {lines.map(({ track, shares }) => (
          <li key={track} class={track}>
            {TITLES[track]}: {describe(shares)}
          </li>
        ))}
      </ul>
    </>
  );
}
