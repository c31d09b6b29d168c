import { expect, test } from "vitest";
import { LensBudget } from "./lens-budget";

test.each([
  { withLens: 4, without: 2, keeps: true },
  { withLens: 44, without: 40, keeps: true },
  { withLens: 90, without: 25, keeps: false },
])("at $withLens ms against $without ms, keeping the lens is $keeps", ({ withLens, without, keeps }) => {
  const budget = new LensBudget();
  for (let step = 0; step < 30; step++)
    budget.record(budget.affordable, budget.affordable ? withLens : without);
  expect(budget.affordable).toBe(keeps);
});
