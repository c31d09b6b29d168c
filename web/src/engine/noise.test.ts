import { expect, test } from "vitest";
import { gumbelNoise } from "./noise";

test("the noisy maximum is a draw from the tempered distribution", () => {
  const logits = [2, 1, 0, -3];
  const temperature = 0.8;
  const draws = 20_000;
  const counts = logits.map(() => 0);
  for (let step = 0; step < draws; step++) {
    const scores = gumbelNoise(5, step, temperature, logits.length).map((noise, id) => noise + logits[id]);
    counts[scores.indexOf(Math.max(...scores))]++;
  }
  const weights = logits.map((logit) => Math.exp(logit / temperature));
  const total = weights.reduce((sum, weight) => sum + weight);
  for (const [id, count] of counts.entries())
    expect(Math.abs(count / draws - weights[id] / total)).toBeLessThan(0.01);
});
