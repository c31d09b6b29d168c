/** Holds a decoder to a short run that the numpy reference made at build time. */

import type { Lens } from "../api";
import { lensAt, partOf, TOP } from "../backend/backend";
import { UNBOUNDED } from "../backend/terms";
import { SteerscopeError } from "../errors";
import { dot, lengthOf, scaled } from "../vectors";
import type { GpuContext } from "./context";
import type { GpuDecoder } from "./decoder";
import type { Prefill } from "./prefill";

/** As a share of the expected probability. Rounding stays well below these, and faults well above. */
const TOLERANCE = { float16: 0.08, float32: 0.01 };

export class WrongAnswer extends SteerscopeError {
  constructor(precision: string, detail: string) {
    super("unsupported", `This GPU failed the model's check in ${precision} (${detail}).`);
  }
}

export async function checkKnownAnswer(
  decoder: GpuDecoder,
  prefill: Prefill,
  gpu: GpuContext,
): Promise<void> {
  const { promptIds, forcedIds, steeringVector, lensIds, lensProbs } = gpu.network.knownAnswer;
  const { rows, editedLayers } = decoder.shape;
  const forEachRow = <T>(value: T): T[] => Array(rows).fill(value);
  await prefill.fill(decoder, forEachRow({ ids: promptIds.slice(0, -1), terms: [] }));
  decoder.rewind(
    forEachRow({
      added: new Map([[gpu.network.defaultLayer, Float64Array.from(steeringVector)]]),
      terms: [],
    }),
  );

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
      const lens = lensAt(output.lens as Lens, row, rows);
      const error = relativeError(lens, lensIds[index], lensProbs[index]);
      if (!(error < TOLERANCE[gpu.precision])) {
        throw new WrongAnswer(gpu.precision, `its lens was off by ${(100 * error).toFixed(1)}%`);
      }
      const lastLevel = lens.ids.length - TOP;
      if (!(lens.probs[lens.ids.indexOf(chosen, lastLevel)] > 0.9 * lens.probs[lastLevel])) {
        throw new WrongAnswer(gpu.precision, "it chose the wrong token");
      }
    }
  }
  if (editedLayers.length > 0) await checkEdits(decoder, gpu);
}

/** Every entry of the edit table sets one component of the residual, which must then have that value. */
async function checkEdits(decoder: GpuDecoder, { network, precision }: GpuContext): Promise<void> {
  const { rows, editedLayers } = decoder.shape;
  const { promptIds, steeringVector } = network.knownAnswer;
  const wanted = lengthOf(steeringVector);
  const unit = scaled(steeringVector, 1 / wanted);
  const strength = new Float32Array(network.contextLength).fill(1);
  const setting = { read: scaled(unit, -1), write: unit, offset: wanted, low: -UNBOUNDED, high: UNBOUNDED };
  const terms = editedLayers.map((layer) => ({ layer, strength, ...setting }));
  decoder.rewind(Array(rows).fill({ added: new Map(), terms }));
  const tokens = Array(rows).fill(promptIds.at(-1));
  const position = promptIds.length - 1;
  const { residuals } = await decoder.step({ tokens, position, penalty: 1, offsets: null, lens: false });
  for (let row = 0; row < rows; row++) {
    for (const layer of editedLayers) {
      const found = dot(unit, partOf(residuals, row, rows).subarray((layer + 1) * unit.length));
      if (!(Math.abs(found / wanted - 1) < TOLERANCE[precision])) {
        throw new WrongAnswer(precision, `its edit at layer ${layer} was wrong`);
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
