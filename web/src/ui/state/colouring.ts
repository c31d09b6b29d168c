/** Shades each token of the replies by how far the step that chose it lay along a slider's direction. */

import { signal } from "@preact/signals";
import { recordedName } from "./examples";
import { type Run, rowsOf, type Token } from "./run";
import { entry } from "./settings";

/** How many shades lie on each side of none. */
export const SHADES = 3;

/** A slider's name. */
export const colouredBy = signal<string | null>(null);

/** A token's reading less the unsteered reply's mean, and its shade, from -SHADES to SHADES. */
export type Shading = (token?: Token) => { excess: number; shade: number } | undefined;

/** One scale serves all replies, so that they can be compared. Undefined where this run has no such readings. */
export function shadingOf(run: Run, slider: string | null): Shading | undefined {
  const name = slider !== null && run.live === null ? recordedName(slider) : slider;
  const read = (token?: Token) => (name == null ? undefined : entry(token?.readings ?? {}, name));
  const [plain, ...others] = rowsOf(run).map(
    (row) => run.tracks[row]?.tokens.flatMap((token) => read(token) ?? []) ?? [],
  );
  if (plain.length === 0) return undefined;
  const centre = plain.reduce((sum, value) => sum + value) / plain.length;
  // By rank: on a linear scale, a push is so large that it would flatten all that differs from token to token.
  const distances = plain
    .concat(...others)
    .map((value) => Math.abs(value - centre))
    .sort((a, b) => a - b);
  const steps = Array.from(
    { length: SHADES },
    (_, at) => distances[Math.floor((distances.length * (at + 1)) / (SHADES + 1))],
  );
  return (token) => {
    const value = read(token);
    if (value === undefined) return undefined;
    const excess = value - centre;
    return { excess, shade: Math.sign(excess) * steps.filter((step) => Math.abs(excess) >= step).length };
  };
}
