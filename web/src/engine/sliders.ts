/** The site's sliders and the visitor's own, and what a row's strengths add up to. */

import type { Network, Slider } from "../manifest";
import type { Direction, SliderInfo, Strengths } from "./api";
import { checkChoice, checkInteger, checkList, checkNumber, refuse } from "./checks";
import { lengthOf, scaled } from "./vectors";
import type { Word } from "./word";

/** Hundreds of times what leaves a reply coherent, and far below what overflows float32. */
export const MAX_STRENGTH = 1000;

type Shape = Pick<Network, "layers" | "hiddenSize">;

export class Sliders {
  private readonly known = new Map<string, { info: SliderInfo; direction: Direction; word?: Word }>();

  constructor(private readonly shape: Shape) {}

  get list(): SliderInfo[] {
    return Array.from(this.known.values(), ({ info }) => info);
  }

  addShipped({ name, layers, usable, word, vectorLayers }: Slider, high: Uint8Array, low?: Uint8Array): void {
    const width = this.shape.hiddenSize;
    const split = ({ buffer }: Uint8Array, among: number[]) =>
      Object.fromEntries(
        among.map((layer, at) => [layer, new Float32Array(buffer, 4 * at * width, width).slice()]),
      );
    const direction = {
      vectors: split(high, vectorLayers),
      norms: {},
      ...(low && { lowVectors: split(low, layers) }),
    };
    this.known.set(name, { info: { name, layers, usable, ...(word && { word }) }, direction });
  }

  add(name: string, direction: Direction, layers?: number[]): Direction {
    if (typeof name !== "string" || !name) refuse("A slider needs a name.");
    const vectors = this.checkVectors(name, direction?.vectors);
    const available = Object.keys(vectors).map(Number);
    if (available.length === 0) refuse(`"${name}" has no vectors.`);
    const steered = this.checkLayers(name, layers ?? available, available);
    const lowVectors = direction.lowVectors && this.checkVectors(name, direction.lowVectors);
    for (const layer of Object.keys(lowVectors ?? {})) {
      checkChoice(`A layer of the low side of "${name}"`, Number(layer), available);
    }
    const kept = { vectors, norms: direction.norms ?? {}, ...(lowVectors && { lowVectors }) };
    this.known.set(name, { info: { name, layers: steered, usable: null }, direction: kept });
    return kept;
  }

  addWord(info: SliderInfo, word: Word): Direction {
    const direction = this.add(info.name, word.direction(info.layers));
    this.known.set(info.name, { info, direction, word });
    return direction;
  }

  /** A site's word sliders come as vectors only, which can be added. Other edits of them must wait for this. */
  async completeWord(name: string, make: (text: string) => Promise<Word>): Promise<void> {
    const slider = this.known.get(name);
    if (slider?.info.word) slider.word ??= await make(slider.info.word);
  }

  /** Undefined for a slider that is no word. */
  word(name: string): Word | undefined {
    return this.find(name).word;
  }

  direction(name: string): Direction {
    return this.find(name).direction;
  }

  /** Where it acts: at its own layers, or at the one that it was moved to. */
  layersOf(name: string, moved: Record<string, number> = {}): number[] {
    const { layers } = this.find(name).info;
    return Object.hasOwn(moved, name) ? [moved[name]] : layers;
  }

  /** The layers that sliders are to be moved to, by name. */
  checkMoves(moved: Record<string, number>): Record<string, number> {
    if (typeof moved !== "object" || Array.isArray(moved))
      refuse("Give `layers` as sliders' names and layers, such as { refusal: 12 }.");
    for (const [name, layer] of Object.entries(moved)) this.checkLayers(name, [layer]);
    return moved;
  }

  checkLayers(name: string, layers: number[], available = this.available(name)): number[] {
    checkList("layers", layers, 1, this.shape.layers);
    for (const layer of layers) checkChoice(`The layer of "${name}"`, layer, available);
    if (new Set(layers).size < layers.length) refuse(`"${name}" names a layer twice.`);
    return layers;
  }

  /** What a strength of this sign multiplies. */
  vector(name: string, layer: number, sign = 1): Float32Array {
    this.checkLayers(name, [layer]);
    const { vectors, lowVectors } = this.direction(name);
    return (sign < 0 && lowVectors?.[layer]) || vectors[layer];
  }

  unit(name: string, layer: number): Float32Array {
    const vector = this.vector(name, layer);
    const length = lengthOf(vector);
    if (length === 0) refuse(`"${name}" is all zeros at layer ${layer}, so it has no direction there.`);
    return scaled(vector, 1 / length);
  }

  /** For each layer that the row steers, the vector to add. A strength of zero steers nothing. */
  sum(strengths: Strengths, moved: Record<string, number> = {}): Map<number, Float64Array> {
    if (typeof strengths !== "object" || !strengths)
      refuse("A row must be an object, such as { refusal: 0.4 }, or a list of edits.");
    const sums = new Map<number, Float64Array>();
    for (const [name, strength] of Object.entries(strengths)) {
      const layers = this.layersOf(name, moved);
      checkNumber(`The strength of "${name}"`, strength, -MAX_STRENGTH, MAX_STRENGTH);
      for (const layer of layers) this.addTo(sums, name, layer, strength);
    }
    return sums;
  }

  addTo(sums: Map<number, Float64Array>, name: string, layer: number, strength: number): void {
    if (strength === 0) return;
    const vector = this.vector(name, layer, strength);
    const sum = sums.get(layer) ?? new Float64Array(this.shape.hiddenSize);
    for (let at = 0; at < sum.length; at++) sum[at] += strength * vector[at];
    sums.set(layer, sum);
  }

  private available(name: string): number[] {
    return Object.keys(this.direction(name).vectors).map(Number);
  }

  private checkVectors(name: string, given?: Direction["vectors"]): Direction["vectors"] {
    const vectors: Direction["vectors"] = {};
    for (const [layer, values] of Object.entries(given ?? {})) {
      checkInteger(`A layer of "${name}"`, Number(layer), 0, this.shape.layers - 1);
      const vector = Float32Array.from(values);
      if (vector.length !== this.shape.hiddenSize) {
        refuse(
          `"${name}" has a vector of width ${vector.length}, but the model's is ${this.shape.hiddenSize}.`,
        );
      }
      if (!vector.every(Number.isFinite))
        refuse(`"${name}" has a value that is not finite, at layer ${layer}.`);
      vectors[Number(layer)] = vector;
    }
    return vectors;
  }

  private find(name: string) {
    const names = [...this.known.keys()].join(", ") || "none";
    return this.known.get(name) ?? refuse(`There is no slider "${name}". This model has: ${names}.`);
  }
}
