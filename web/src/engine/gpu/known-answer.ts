/** Holds a decoder to a short run that the numpy reference made at build time. */

import type { Lens } from "../api";
import { lensAt, TOP } from "../backend/backend";
import { SteerscopeError } from "../errors";
import type { Workshop } from "./backend";
import type { GpuDecoder } from "./decoder";
import type { Prefill } from "./prefill";

/** As a share of the expected probability. Rounding stays well below these, and faults well above. */
const TOLERANCE = { float16: 0.08, float32: 0.01 };

export class WrongAnswer extends SteerscopeError {
  constructor(precision: string, detail: string) {
    super("unsupported", `This GPU failed the model's check in ${precision} (${detail}).`);
  }
}

export async function checkKnownAnswer(decoder: GpuDecoder, prefill: Prefill, shop: Workshop): Promise<void> {
  const { promptIds, forcedIds, steeringVector, lensIds, lensProbs } = shop.network.knownAnswer;
  const forEachRow = <T>(value: T): T[] => Array(decoder.rows).fill(value);
  await prefill.fill(decoder, promptIds.slice(0, -1));
  decoder.rewind(forEachRow(new Map([[shop.network.defaultLayer, steeringVector]])));

  const fed = [promptIds[promptIds.length - 1], ...forcedIds];
  for (const [index, token] of fed.entries()) {
    const position = promptIds.length - 1 + index;
    const output = await decoder.step({
      tokens: forEachRow(token),
      position,
      penalty: 1,
      offsets: null,
      lens: true,
    });
    for (const [row, chosen] of output.chosen.entries()) {
      const lens = lensAt(output.lens as Lens, row, decoder.rows);
      const error = relativeError(lens, lensIds[index], lensProbs[index]);
      if (!(error < TOLERANCE[shop.precision])) {
        throw new WrongAnswer(shop.precision, `its lens was off by ${(100 * error).toFixed(1)}%`);
      }
      const lastLevel = lens.ids.length - TOP;
      if (!(lens.probs[lens.ids.indexOf(chosen, lastLevel)] > 0.9 * lens.probs[lastLevel])) {
        throw new WrongAnswer(shop.precision, "it chose the wrong token");
      }
    }
  }
}

function relativeError({ ids, probs }: Lens, expectedIds: number[], expectedProbs: number[]): number {
  let error = 0;
  let total = 0;
  for (const [cell, expected] of expectedProbs.entries()) {
    const level = cell - (cell % TOP);
    const rank = ids.subarray(level, level + TOP).indexOf(expectedIds[cell]);
    // Near tenth place, a tie may have pushed the token out of the list.
    const found = rank >= 0 ? probs[level + rank] : cell % TOP >= TOP / 2 ? probs[level + TOP - 1] : 0;
    error += Math.abs(found - expected);
    total += expected;
  }
  return error / total;
}
