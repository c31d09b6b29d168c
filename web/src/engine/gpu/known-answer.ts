/** Holds decoders, the editing prefill and fitted lenses to what the numpy reference computed at build time. */

import { RAW_LENS } from "../../raw-lens";
import type { Lens } from "../api";
import { type LensReader, lensAt, partOf, TOP } from "../backend/backend";
import { type Term, UNBOUNDED } from "../backend/terms";
import { SteerscopeError } from "../errors";
import type { FittedLens } from "../lenses";
import { componentAt, lengthOf, scaled } from "../vectors";
import type { GpuContext } from "./context";
import type { GpuDecoder } from "./decoder";
import type { Prefill } from "./prefill";

/** As a share of the expected values. Rounding stays well below these, and faults well above. */
const TOLERANCE = { float16: 0.08, float32: 0.01 };

export class WrongAnswer extends SteerscopeError {
  constructor(precision: string, detail: string) {
    super("unsupported", `This GPU failed the model's check in ${precision} (${detail}).`);
  }
}

/** A graph that this GPU cannot run at all is no better than one that it runs wrongly. */
export function asWrongAnswer(error: unknown, precision: string): SteerscopeError {
  return error instanceof SteerscopeError ? error : new WrongAnswer(precision, String(error));
}

export async function checkKnownAnswer(
  decoder: GpuDecoder,
  prefill: Prefill,
  gpu: GpuContext,
): Promise<void> {
  const { promptIds, forcedIds, steeringVector } = gpu.network.knownAnswer;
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
      lens: RAW_LENS,
    });
    for (const [row, chosen] of output.chosen.entries()) {
      const lens = lensAt(output.lens as Lens, row, rows);
      checkLens(lens, index, gpu);
      const lastLevel = lens.ids.length - TOP;
      if (!(lens.probs[lens.ids.indexOf(chosen, lastLevel)] > 0.9 * lens.probs[lastLevel])) {
        throw new WrongAnswer(gpu.precision, "it chose the wrong token");
      }
    }
  }
  if (editedLayers.length > 0) await checkEdits(decoder, gpu);
}

/** `layers` are those of its edit table, which has an entry at the known answer's layer. */
export async function checkEditingPrefill(
  prefill: Prefill,
  layers: number[],
  readout: LensReader,
  gpu: GpuContext,
): Promise<void> {
  const { defaultLayer, knownAnswer } = gpu.network;
  const { promptIds, forcedIds, steeringVector } = knownAnswer;
  const ids = [...promptIds, ...forcedIds];
  const last = promptIds.length - 1;
  const write = Float32Array.from(steeringVector);
  const adding = { ...fromLastToken(gpu), layer: defaultLayer, read: scaled(write, 0), write, offset: 1 };
  const steered = await prefill.residuals({ ids, terms: [adding] });
  const steps = ids.slice(last).map((_, step) => partOf(steered, last + step, ids.length));
  for (const [step, lens] of (await readout.read(steps, RAW_LENS, [])).entries()) checkLens(lens, step, gpu);

  const terms = settingTerms(layers, gpu);
  checkSet(partOf(await prefill.residuals({ ids: promptIds, terms }), last, promptIds.length), terms, gpu);
}

/** `read` gives the lens of some residuals, for each row. It runs in float32 at either precision. */
export async function checkFittedLens(
  lens: FittedLens,
  read: (residuals: Float32Array) => Promise<Lens[]>,
  { precision }: GpuContext,
): Promise<void> {
  for (const { ids, scores } of await read(lens.floats("known.residuals"))) {
    const error = relativeError(ids, scores, lens.floats("known.ids"), lens.floats("known.scores"));
    if (!(error < TOLERANCE.float32)) {
      throw new WrongAnswer(precision, `its ${lens.name} lens was off by ${(100 * error).toFixed(1)}%`);
    }
  }
}

async function checkEdits(decoder: GpuDecoder, gpu: GpuContext): Promise<void> {
  const { rows, editedLayers } = decoder.shape;
  const { promptIds } = gpu.network.knownAnswer;
  const terms = settingTerms(editedLayers, gpu);
  decoder.rewind(Array(rows).fill({ added: new Map(), terms }));
  const tokens = Array(rows).fill(promptIds.at(-1));
  const position = promptIds.length - 1;
  const { residuals } = await decoder.step({ tokens, position, penalty: 1, offsets: null, lens: null });
  for (let row = 0; row < rows; row++) checkSet(partOf(residuals, row, rows), terms, gpu);
}

/** The parts of an unbounded term that acts from the known prompt's last token on. */
function fromLastToken({ network }: GpuContext) {
  const strength = new Float32Array(network.contextLength).fill(1, network.knownAnswer.promptIds.length - 1);
  return { strength, low: -UNBOUNDED, high: UNBOUNDED };
}

/** For every entry of an edit table, a term that sets the residual's component along `write` to `offset`. */
function settingTerms(layers: number[], gpu: GpuContext): Term[] {
  const { steeringVector } = gpu.network.knownAnswer;
  const offset = lengthOf(steeringVector);
  const write = scaled(steeringVector, 1 / offset);
  const setting = { ...fromLastToken(gpu), read: scaled(write, -1), write, offset };
  return layers.map((layer) => ({ layer, ...setting }));
}

function checkSet(residuals: Float32Array, terms: Term[], { precision }: GpuContext): void {
  for (const { layer, write, offset } of terms) {
    if (!(Math.abs(componentAt(residuals, layer, write) / offset - 1) < TOLERANCE[precision])) {
      throw new WrongAnswer(precision, `its edit at layer ${layer} was wrong`);
    }
  }
}

function checkLens(lens: Lens, step: number, { network, precision }: GpuContext): void {
  const { lensIds, lensProbs } = network.knownAnswer;
  const error = relativeError(lens.ids, lens.probs, lensIds[step], lensProbs[step]);
  if (!(error < TOLERANCE[precision])) {
    throw new WrongAnswer(precision, `its lens was off by ${(100 * error).toFixed(1)}%`);
  }
}

function relativeError(
  ids: Int32Array,
  values: Float32Array,
  expectedIds: ArrayLike<number>,
  expectedValues: number[] | Float32Array,
): number {
  let error = 0;
  let total = 0;
  for (const [cell, expected] of expectedValues.entries()) {
    const level = cell - (cell % TOP);
    const rank = ids.subarray(level, level + TOP).indexOf(expectedIds[cell]);
    // Near tenth place, a tie may have pushed the token out of the list.
    const found = rank >= 0 ? values[level + rank] : cell % TOP >= TOP / 2 ? values[level + TOP - 1] : 0;
    error += Math.abs(found - expected);
    total += Math.abs(expected);
  }
  return error / total;
}
