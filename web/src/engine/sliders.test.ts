import { expect, test } from "vitest";
import golden from "../../../fixtures/reference/sliders.json";
import { Sliders } from "./sliders";

test("the sliders' sum is numpy's", () => {
  const { layers, hiddenSize } = golden;
  const sliders = new Sliders({ layers, hiddenSize });
  for (const [index, slider] of golden.sliders.entries()) {
    const row = (at: number) =>
      Float32Array.from(slider.vectors.slice(at * hiddenSize, (at + 1) * hiddenSize));
    const vectors = Object.fromEntries(slider.layers.map((layer, at) => [layer, row(at)]));
    sliders.add(`slider ${index}`, { vectors, norms: {} });
  }
  const strengths = golden.sliders.map(({ strength }, index) => [`slider ${index}`, strength]);

  const sum = new Float64Array(layers * hiddenSize);
  for (const [layer, vector] of sliders.sum(Object.fromEntries(strengths)))
    sum.set(vector, layer * hiddenSize);
  expect(Math.max(...golden.sum.map((value, at) => Math.abs(value - sum[at])))).toBeLessThan(1e-9);
});

test("a strength below zero takes the low side's vector, at the layers that have one", () => {
  const sliders = new Sliders({ layers: 2, hiddenSize: 2 });
  const vectors = { 0: Float32Array.of(1, 0), 1: Float32Array.of(2, 0) };
  sliders.add("mood", { vectors, lowVectors: { 1: Float32Array.of(0, 3) }, norms: {} });
  const sum = (mood: number) => [...sliders.sum({ mood }).values()].flatMap((vector) => [...vector]);
  expect(sum(2)).toEqual([2, 0, 4, 0]);
  expect(sum(-2)).toEqual([-2, 0, 0, -6]);
  expect(() => sliders.add("odd", { vectors: { 0: vectors[0] }, lowVectors: vectors, norms: {} })).toThrow(
    'A layer of the low side of "odd" is 1',
  );
});
