import { expect, test } from "vitest";
import type { Clamp } from "./api";
import { RowCompiler } from "./edits";
import { Sliders } from "./sliders";

const shape = { layers: 1, hiddenSize: 1, contextLength: 64, editsPerLayer: 4 };
const sliders = new Sliders(shape);
sliders.add("a", { vectors: { 0: Float32Array.of(3) }, norms: {} });
const compiler = new RowCompiler(shape, sliders, 5, 7);

function clamped(value: number, options: Omit<Clamp, "clamp">): number {
  let h = value;
  for (const { read, write, offset, low, high, strength } of compiler.termsOf([{ clamp: "a", ...options }]))
    h += strength[0] * Math.min(Math.max(h * read[0] + offset, low), high) * write[0];
  return h;
}

test("a clamp between two bounds takes no strength above 1", () => {
  expect([-10, 0.5, 10].map((h) => clamped(h, { low: 0, high: 1 }))).toEqual([0, 0.5, 1]);
  expect(clamped(-10, { low: 0, high: 1, strength: 0.5 })).toBe(-5);
  for (const strength of [2, [1, 1.5]])
    expect(() => clamped(-10, { low: 0, high: 1, strength })).toThrow("no strength above 1");
});

test("a clamp with one bound, or to one value, takes any strength", () => {
  expect(clamped(-10, { low: 1, strength: 2 })).toBe(12);
  expect(clamped(-10, { low: 1, high: 1, strength: 2 })).toBe(12);
});

test("a position that the run cannot reach is refused", () => {
  expect(compiler.termsOf([{ ablate: "a", positions: [6] }])[0].strength[6]).toBe(1);
  expect(() => compiler.termsOf([{ ablate: "a", positions: [7] }])).toThrow("from -5 to 6");
});
