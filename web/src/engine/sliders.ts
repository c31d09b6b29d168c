/** The site's sliders and the visitor's own, and what a row's strengths add up to. */

import type { Network, Slider } from "../manifest";
import type { Direction, SliderInfo, Strengths } from "./api";
import { checkChoice, checkInteger, checkList, checkNumber, refuse } from "./checks";

/** Hundreds of times what leaves a reply coherent, and far below what overflows float32. */
const MAX_STRENGTH = 1000;

type Shape = Pick<Network, "layers" | "hiddenSize">;

export class Sliders {
  private readonly known = new Map<string, { info: SliderInfo; direction: Direction }>();

  constructor(private readonly shape: Shape) {}

  get list(): SliderInfo[] {
    return Array.from(this.known.values(), ({ info }) => info);
  }

  addShipped({ name, layers, usable, vectorLayers }: Slider, high: Uint8Array, low?: Uint8Array): void {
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
    this.known.set(name, { info: { name, layers, usable }, direction });
  }

  add(name: string, direction: Direction, layers?: number[]): Direction {
    if (typeof name !== "string" || !name) refuse("A slider needs a name.");
    const vectors = this.checkVectors(name, direction?.vectors);
    const available = Object.keys(vectors).map(Number);
    if (available.length === 0) refuse(`"${name}" has no vectors.`);
    const steered = checkList("layers", layers ?? available, 1, this.shape.layers);
    for (const layer of steered) checkChoice(`The layer of "${name}"`, layer, available);
    if (new Set(steered).size < steered.length) refuse(`"${name}" names a layer twice.`);
    const lowVectors = direction.lowVectors && this.checkVectors(name, direction.lowVectors);
    for (const layer of Object.keys(lowVectors ?? {})) {
      checkChoice(`A layer of the low side of "${name}"`, Number(layer), available);
    }
    const kept = { vectors, norms: direction.norms ?? {}, ...(lowVectors && { lowVectors }) };
    this.known.set(name, { info: { name, layers: steered, usable: null }, direction: kept });
    return kept;
  }

  direction(name: string): Direction {
    return this.find(name).direction;
  }

  /** For each layer that the row steers, the vector to add. A strength of zero steers nothing. */
  sum(strengths: Strengths, moved: Record<string, number> = {}): Map<number, Float64Array> {
    if (typeof strengths !== "object" || !strengths)
      refuse("A row must be an object, such as { refusal: 0.4 }.");
    const sums = new Map<number, Float64Array>();
    for (const [name, strength] of Object.entries(strengths)) {
      const { info, direction } = this.find(name);
      if (checkNumber(`The strength of "${name}"`, strength, -MAX_STRENGTH, MAX_STRENGTH) === 0) continue;
      for (const layer of Object.hasOwn(moved, name) ? [moved[name]] : info.layers) {
        checkChoice(`The layer of "${name}"`, layer, Object.keys(direction.vectors).map(Number));
        const sum = sums.get(layer) ?? new Float64Array(this.shape.hiddenSize);
        const vector = (strength < 0 && direction.lowVectors?.[layer]) || direction.vectors[layer];
        for (let at = 0; at < sum.length; at++) sum[at] += strength * vector[at];
        sums.set(layer, sum);
      }
    }
    return sums;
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
