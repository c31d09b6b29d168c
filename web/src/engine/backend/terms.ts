/** The edit primitive as the graphs take it, and when two runs may share a prompt's KV cache. */

/** Stands for "no bound". Not all GPUs compute with infinity. */
export const UNBOUNDED = 1e30;

/** `h += strength[position] * clamp(h · read + offset, low, high) * write`, on the output of one block. */
export interface Term {
  layer: number;
  read: Float32Array;
  write: Float32Array;
  offset: number;
  low: number;
  high: number;
  /** For each position of the context. It is zero where the term does not act. */
  strength: Float32Array;
}

/** Tokens, and the terms that they run under. */
export interface EditedPrompt {
  ids: number[];
  terms: Term[];
}

/** Leaves out the terms that act on none of the first `length` positions. */
export const actingBefore = (length: number, terms: Term[]) =>
  terms.filter(({ strength }) => strength.subarray(0, length).some(Boolean));

/** How many leading positions of one prompt's KV cache are right for the other. */
export function sharedLength(one: EditedPrompt, other: EditedPrompt): number {
  const parting = one.ids.findIndex((id, at) => id !== other.ids[at]);
  const length = parting < 0 ? one.ids.length : parting;
  const [ours, theirs] = [one, other].map(({ terms }) => actingBefore(length, terms));
  const agree = ours.length === theirs.length && ours.every((term, at) => sameTerm(term, theirs[at], length));
  return agree ? length : 0;
}

export const samePrompt = (one: EditedPrompt, other: EditedPrompt | undefined) =>
  one.ids.length === other?.ids.length && sharedLength(one, other) === one.ids.length;

function sameTerm(one: Term, other: Term, length: number): boolean {
  const same = (a: Float32Array, b: Float32Array) => a.every((value, at) => value === b[at]);
  return (
    (["layer", "offset", "low", "high"] as const).every((name) => one[name] === other[name]) &&
    same(one.strength.subarray(0, length), other.strength) &&
    same(one.read, other.read) &&
    same(one.write, other.write)
  );
}

/** The layer of each entry in a table that has room for any one of these lists, rising. */
export function tableLayers(lists: number[][]): number[] {
  const count = (layer: number) => Math.max(...lists.map((list) => list.filter((l) => l === layer).length));
  const used = [...new Set(lists.flat())].sort((a, b) => a - b);
  return used.flatMap((layer) => Array(count(layer)).fill(layer));
}

export const layersOf = (terms: Term[]) => terms.map(({ layer }) => layer);

/** The terms of several rows, as the graphs' `edit_*` inputs. An entry that a row does not use holds zeros. */
export class EditTable {
  /** Flat [entries, rows]. */
  private readonly cells: (Term | undefined)[];

  constructor(
    private readonly rows: Term[][],
    readonly layers = tableLayers(rows.map(layersOf)),
  ) {
    this.cells = layers.flatMap((layer, entry) =>
      rows.map((terms) => terms.filter((term) => term.layer === layer)[entry - layers.indexOf(layer)]),
    );
  }

  /** All that holds for a whole run. */
  constants(hiddenSize: number) {
    return {
      edit_read: this.column((term) => term.read, hiddenSize),
      edit_write: this.column((term) => term.write, hiddenSize),
      edit_offset: this.column((term) => [term.offset]),
      edit_low: this.column((term) => [term.low]),
      edit_high: this.column((term) => [term.high]),
    };
  }

  /** For `count` positions from `start` on. */
  strengths(start: number, count: number) {
    return { edit_strength: this.column((term) => term.strength.subarray(start, start + count), count) };
  }

  private column(valuesOf: (term: Term) => ArrayLike<number>, ...width: [] | [number]) {
    const size = width[0] ?? 1;
    const values = new Float32Array(this.cells.length * size);
    for (const [at, term] of this.cells.entries()) if (term) values.set(valuesOf(term), at * size);
    return { values, shape: [this.layers.length, this.rows.length, ...width] };
  }
}
