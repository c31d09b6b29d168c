import { expect, test } from "vitest";
import { groupSizes } from "./row-groups";

test("rows run in the fewest even groups of at most three", () => {
  expect([1, 3, 4, 5, 7, 8].map(groupSizes)).toEqual([[1], [3], [2, 2], [3, 2], [3, 2, 2], [3, 3, 2]]);
});
