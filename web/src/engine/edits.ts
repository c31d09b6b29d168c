/** Checks a row's sliders or edits, and turns them into what a back end runs. */

import type { Network } from "../manifest";
import type { Edit, Positions, Redirected, RowSettings } from "./api";
import type { RowSteering } from "./backend/backend";
import { layersOf, type Term, UNBOUNDED } from "./backend/terms";
import { checkChoice, checkInteger, checkList, checkNames, checkNumber, refuse } from "./checks";
import { MAX_STRENGTH, type Sliders } from "./sliders";
import { lengthOf, scaled } from "./vectors";

const MAX_EDITS = 256;
/** Far above any residual's length, and far enough below float32's limit that products stay finite. */
const MAX_VALUE = 1e12;

type Shape = Pick<Network, "layers" | "contextLength" | "editsPerLayer">;
type Parts = Pick<Term, "read" | "write"> & Partial<Pick<Term, "offset" | "low" | "high">>;

/** The options of each kind of edit, beside `layers`, `positions` and `strength`. */
const KINDS = {
  add: [],
  ablate: ["write"],
  clamp: ["low", "high"],
  swap: ["write"],
  read: ["write", "slope", "offset", "low", "high"],
};

export class RowCompiler {
  /** `runLength` is the most tokens that will be run. `moved` holds sliders' new layers, by name. */
  constructor(
    private readonly shape: Shape,
    private readonly sliders: Sliders,
    private readonly promptLength: number,
    private readonly runLength: number,
    private readonly moved: Record<string, number> = {},
  ) {}

  compile(row: RowSettings): RowSteering {
    if (!Array.isArray(row)) return { added: this.sliders.sum(row, this.moved), terms: [] };
    const added = new Map();
    return { added, terms: this.termsOf(row, added) };
  }

  /** Without `added`, added vectors become terms too: a prefill takes nothing else. */
  termsOf(edits: Edit[], added?: RowSteering["added"]): Term[] {
    const terms: Term[] = [];
    for (const edit of checkList("A list of edits", edits, 0, MAX_EDITS)) this.append(edit, terms, added);
    return terms;
  }

  private append(edit: Edit, terms: Term[], added?: RowSteering["added"]): void {
    const name = firstSlider(edit);
    const word = "ablate" in edit || "swap" in edit ? this.sliders.word(name) : undefined;
    const own =
      word && !Object.hasOwn(this.moved, name) ? word.swapLayers : this.sliders.layersOf(name, this.moved);
    const { layers = own } = edit;
    const { strength = 1, positions = "add" in edit ? "generated_tokens" : "all" } = edit;
    const strengths = this.strengths(strength, positions);
    // The first token is an attention sink, whose residual is huge and says nothing of words.
    if (word && typeof strength === "number" && (positions === "all" || positions === "prompt"))
      strengths[0] = 0;
    const isSliderAdd = "add" in edit && positions === "generated_tokens" && typeof strength === "number";
    for (const layer of this.sliders.checkLayers(name, layers, word?.swapLayers)) {
      // A step adds a row's summed vector in one dispatch, before the layer's terms.
      if (added && isSliderAdd && !layersOf(terms).includes(layer)) {
        this.sliders.addTo(added, name, layer, strength);
        continue;
      }
      for (const term of this.terms(edit, layer, strengths))
        if (term.strength.some(Boolean)) terms.push(term);
      const { editsPerLayer } = this.shape;
      if (terms.filter((term) => term.layer === layer).length > editsPerLayer) {
        refuse(`A row has more than ${editsPerLayer} edits at layer ${layer}, which is the browser's limit.`);
      }
    }
  }

  private terms(edit: Edit, layer: number, strength: Float32Array): Term[] {
    const term = (parts: Parts) => ({
      layer,
      strength,
      offset: 0,
      low: -UNBOUNDED,
      high: UNBOUNDED,
      ...parts,
    });
    const { sliders } = this;
    if ("add" in edit) {
      const [above, below] = [1, -1].map((sign) => sliders.vector(edit.add, layer, sign));
      const adding = (write: Float32Array) => term({ read: scaled(write, 0), write, offset: 1 });
      if (above === below) return [adding(above)];
      return [
        { ...adding(above), strength: strength.map((value) => Math.max(value, 0)) },
        { ...adding(below), strength: strength.map((value) => Math.min(value, 0)) },
      ];
    }
    // These are the terms of Python's `Edit.terms`, in the same order.
    const removing = (unit: Float32Array, beyond = 0) =>
      term({ read: unit, write: scaled(unit, -1), offset: -beyond });
    if ("ablate" in edit) return [term(this.redirected(this.ablation(edit.ablate, layer), edit, layer))];
    if ("swap" in edit) return [term(this.redirected(this.swap(edit.swap, layer), edit, layer))];
    if ("clamp" in edit) {
      const [unit, { low, high }] = [sliders.unit(edit.clamp, layer), checkBounds(edit)];
      if (low === -UNBOUNDED && high === UNBOUNDED) refuse("A clamp needs `low`, `high` or both.");
      if (low === high) return [removing(unit, low)];
      // Each bound pushes one way only, so two bounds are two terms.
      const terms = [
        { ...removing(unit, high), low: 0 },
        { ...removing(unit, low), high: 0 },
      ].filter(({ offset }) => Math.abs(offset) < UNBOUNDED);
      if (terms.length === 2 && Math.max(...[edit.strength ?? 1].flat()) > 1)
        refuse("A clamp between two bounds takes no strength above 1, which could pass the other.");
      return terms;
    }
    const read = scaled(sliders.vector(edit.read, layer), checkValue("slope", edit.slope ?? 1));
    const offset = checkValue("offset", edit.offset ?? 0);
    return [term({ read, write: sliders.vector(edit.write, layer), offset, ...checkBounds(edit) })];
  }

  /** `write` turns the change another way, and keeps its length. */
  private redirected(parts: Parts, { write }: Redirected, layer: number): Parts {
    if (write === undefined) return parts;
    return { ...parts, write: scaled(this.sliders.unit(write, layer), -lengthOf(parts.write)) };
  }

  private ablation(name: string, layer: number): Parts {
    const word = this.sliders.word(name);
    const read = word?.axis(layer) ?? this.sliders.unit(name, layer);
    return { read, write: scaled(read, -1), ...(word && { offset: -word.meanAlong(read, layer), low: 0 }) };
  }

  private swap(names: [string, string], layer: number): Parts {
    const { sliders } = this;
    const word = sliders.word(names[0]);
    const wordOf = (name: string) =>
      sliders.word(name) ?? refuse(`A word is swapped for another word, and "${name}" is not one.`);
    const [one, other] = names.map((name) => (word ? wordOf(name).axis(layer) : sliders.unit(name, layer)));
    const between = one.map((value, at) => value - other[at]);
    const length = lengthOf(between);
    if (length < 1e-4) refuse(`"${names.join('" and "')}" point the same way, so they cannot be swapped.`);
    // To exchange the components along two unit vectors is to reflect in the plane halfway between them.
    const read = scaled(between, 1 / length);
    // Of words, only a residual on the first one's side of the mirror is reflected.
    return { read, write: scaled(read, -2), ...(word && { offset: -word.mirrorAlong(read, layer), low: 0 }) };
  }

  /** For each position of the context. */
  private strengths(strength: number | number[], positions: Positions): Float32Array {
    const { shape } = this;
    const strengths = new Float32Array(shape.contextLength);
    const given = Array.isArray(strength) ? strength : [strength];
    const each = Array.from(checkList("An edit's strength", given, 1, shape.contextLength), (value) =>
      checkNumber("An edit's strength", value, -MAX_STRENGTH, MAX_STRENGTH),
    );
    if (Array.isArray(positions) && Array.isArray(strength) && each.length !== positions.length) {
      refuse(`An edit has ${positions.length} positions, but ${each.length} strengths.`);
    }
    for (const [at, index] of this.indices(positions).entries())
      strengths[index] = each[Math.min(at, each.length - 1)];
    return strengths;
  }

  private indices(positions: Positions): number[] {
    const { promptLength, shape } = this;
    if (!Array.isArray(positions)) {
      const ranges = { all: [], prompt: [0, promptLength], generated_tokens: [promptLength - 1] };
      checkChoice("`positions`, unless it is a list,", positions, Object.keys(ranges));
      return [...Array(shape.contextLength).keys()].slice(...ranges[positions]);
    }
    const indices = Array.from(checkList("positions", positions, 1, shape.contextLength), (position, at) => {
      checkInteger(`positions[${at}]`, position, -promptLength, this.runLength - 1);
      return position < 0 ? promptLength + position : position;
    });
    if (new Set(indices).size < indices.length) refuse("An edit names a position twice.");
    return indices;
  }
}

/** The sliders that these rows remove or swap. Rows of a wrong form are refused later, by the compiler. */
export function removedOrSwapped(rows: unknown): string[] {
  const edits = Array.isArray(rows) ? rows.flat() : [];
  return edits.flatMap((edit) => edit?.ablate ?? edit?.swap ?? []);
}

/** Checks the edit's form, and gives the slider whose layers it takes by default. */
function firstSlider(edit: Edit): string {
  const names = Object.keys(edit ?? {});
  const kind = names.find((name) => Object.hasOwn(KINDS, name)) as keyof typeof KINDS | undefined;
  if (!kind) {
    const found = names.join(", ") || "nothing";
    refuse(`An edit has ${found}, but the browser can only run ${Object.keys(KINDS).join(", ")}.`);
  }
  checkNames(`An option of "${kind}"`, edit, [kind, ...KINDS[kind], "layers", "positions", "strength"]);
  return "swap" in edit ? checkList("swap", edit.swap, 2, 2)[0] : Reflect.get(edit, kind);
}

function checkBounds(edit: { low?: number; high?: number }) {
  const low = edit.low === undefined ? -UNBOUNDED : checkValue("low", edit.low);
  const high = edit.high === undefined ? UNBOUNDED : checkValue("high", edit.high);
  if (low > high) refuse(`An edit's \`low\` (${low}) is above its \`high\` (${high}).`);
  return { low, high };
}

const checkValue = (name: string, value: unknown) => checkNumber(name, value, -MAX_VALUE, MAX_VALUE);
