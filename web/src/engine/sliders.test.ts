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
