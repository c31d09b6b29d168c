import { expect, test } from "vitest";
import golden from "../../../../fixtures/page/random-control.json";
import { randomControl } from "./random-control";

const floats = (side: Record<string, number[]>) =>
  Object.fromEntries(Object.entries(side).map(([layer, values]) => [layer, Float32Array.from(values)]));

test.each(golden.controls)("the control of seed $seed is Python's", (expected) => {
  const direction = { vectors: floats(golden.vectors), lowVectors: floats(golden.lowVectors), norms: {} };
  const { vectors, lowVectors } = randomControl(direction, expected.seed);
  expect([vectors, lowVectors]).toEqual([floats(expected.vectors), floats(expected.lowVectors)]);
});
