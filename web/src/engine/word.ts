/** A word's directions through the Jacobian lens, as Python's `methods/lenses/words.py` makes them. */

import type { Direction, Lens } from "./api";
import { TOP } from "./backend/backend";
import { refuse } from "./checks";
import type { FittedLens } from "./lenses";
import type { Text } from "./text";
import { dot, lengthOf, scaled } from "./vectors";

export const WORD_LENS = "jacobian";
export const LEAD_IN = "The";
const MAX_CHARACTERS = 60;
/** Of a split word's own tokens, beside 1 for its neighbours. */
const PIECES_WEIGHT = 0.6;
/** As in Python's `core/word.py`: how far a swap's mirror stands towards the other word, in residual lengths. */
const SWAP_LEAN = 0.03;

/** With single spaces between its parts, and none around them. */
export function checkWord(text: unknown): string {
  if (typeof text !== "string") refuse(`The word must be a string, not ${typeof text}.`);
  if (!text.trim()) refuse("The word is empty.");
  const { length } = [...text];
  if (length > MAX_CHARACTERS) refuse(`A word has at most ${MAX_CHARACTERS} characters, not ${length}.`);
  return text.trim().replace(/\s+/g, " ");
}

/** As it stands in a sentence. Alone, it would get a stray space from a tokenizer that puts one before every text. */
export function wordTokens(word: string, text: Text): number[] {
  const ids = text.tokenize(`${LEAD_IN} ${word}`).slice(text.tokenize(LEAD_IN).length);
  return ids.length > 0 ? ids : refuse("The model has no tokens for this word.");
}

export const isSplit = (word: string, ids: number[]) => ids.length > word.split(" ").length;

/** The top tokens at a level. The last has no weight, so that a near tie for its place changes nothing. */
export function neighboursAt({ ids, scores }: Lens, level: number) {
  const [start, end] = [level * TOP, (level + 1) * TOP];
  const weights = Array.from(scores.subarray(start, end), (score) => score - scores[end - 1]);
  if (!(weights[0] > 0)) refuse("The lens reads nothing after this word, so it has no direction.");
  return { ids: Array.from(ids.subarray(start, end)), weights };
}

export class Word {
  private readonly row: Float64Array;
  /** The row that its slider raises. */
  private readonly pushed: Float64Array;
  /** By layer. Each is worked out when it is first needed, so a slider does not wait for a swap's. */
  private readonly axes = new Map<number, Float32Array>();

  /**
   * `headRow` is the mean of its tokens' rows. It is removed and swapped at `swapLayers`. The pieces of a split word
   * mean little alone, so its slider also needs `neighboursRow`, the weighted mean of its neighbours' rows.
   */
  constructor(
    private readonly lens: FittedLens,
    headRow: Float64Array,
    readonly swapLayers: number[],
    neighboursRow?: Float64Array,
  ) {
    const [gains, meanRow] = [lens.floats("final_norm"), lens.floats("mean_row")];
    const centred = (row: Float64Array) => row.map((value, at) => value * gains[at] - meanRow[at]);
    this.row = centred(headRow);
    this.pushed = neighboursRow ? blend(centred(neighboursRow), this.row) : this.row;
  }

  /** What its slider adds, spread over these layers. */
  direction(layers: number[]): Direction {
    const { lens } = this;
    const whitened = times(lens.floats("whitening"), this.pushed);
    const direction: Direction = { vectors: {}, norms: {} };
    for (const layer of layers) {
      const [norm] = lens.floats("norms", layer + 1);
      const push = scaled(this.pullBack(whitened, layer + 1), norm / layers.length);
      direction.norms[layer] = norm;
      direction.vectors[layer] = lens.floats("counterweight", layer + 1).map((value, at) => value + push[at]);
    }
    return direction;
  }

  /** Along which it is removed and swapped, at length one. */
  axis(layer: number): Float32Array {
    const axis = this.axes.get(layer) ?? this.pullBack(this.row, layer + 1);
    this.axes.set(layer, axis);
    return axis;
  }

  /** The mean residual's component along `unit`. */
  meanAlong(unit: Float32Array, layer: number): number {
    return dot(unit, this.lens.floats("mean", layer + 1));
  }

  /** Where a swap reflects, along `unit`, which points from the other word to this one. */
  mirrorAlong(unit: Float32Array, layer: number): number {
    return this.meanAlong(unit, layer) - SWAP_LEAN * this.lens.floats("norms", layer + 1)[0];
  }

  /** The level's transposed Jacobian times `row`, at length one. */
  private pullBack(row: Float64Array, level: number): Float32Array {
    const { lens } = this;
    const mixed = times(lens.floats("down", level), times(lens.floats("up", level), row));
    const diagonal = lens.floats("diagonal", level);
    const pulled = mixed.map((value, at) => value + row[at] * diagonal[at]);
    return scaled(pulled, 1 / (lengthOf(pulled) || 1));
  }
}

function blend(neighbours: Float64Array, pieces: Float64Array): Float64Array {
  const [far, own] = [lengthOf(neighbours) || 1, lengthOf(pieces) || 1];
  return neighbours.map((value, at) => value / far + (PIECES_WEIGHT * pieces[at]) / own);
}

/** `matrix` is flat, and its rows are as long as `vector`. `dot` sees many kinds of array, and is slower. */
function times(matrix: Float32Array, vector: Float64Array): Float64Array {
  const { length } = vector;
  return new Float64Array(matrix.length / length).map((_, row) => {
    let sum = 0;
    for (let at = 0; at < length; at++) sum += matrix[row * length + at] * vector[at];
    return sum;
  });
}
