import { expect, test } from "vitest";
import { ONE_AT_A_TIME } from "./backend/backend";
import { Pace } from "./pace";

test.each([
  { withLens: 4, without: 2, keeps: true },
  { withLens: 44, without: 40, keeps: true },
  { withLens: 90, without: 25, keeps: false },
])("at $withLens ms against $without ms, keeping the lens is $keeps", ({ withLens, without, keeps }) => {
  const pace = new Pace();
  for (let step = 0; step < 30; step++) pace.record(pace.affordsLens, pace.affordsLens ? withLens : without);
  expect(pace.affordsLens).toBe(keeps);
});

const PROMPT_BROWSER = { mostSteps: 4, turnaroundMs: 15 };
const LATE_BROWSER = { mostSteps: 12, turnaroundMs: 150 };

test.each([
  { lookahead: PROMPT_BROWSER, stepMs: 3, first: 2, later: 4 },
  { lookahead: PROMPT_BROWSER, stepMs: 30, first: 1, later: 2 },
  { lookahead: LATE_BROWSER, stepMs: 10, first: 1, later: 12 },
  { lookahead: LATE_BROWSER, stepMs: 50, first: 1, later: 4 },
  { lookahead: ONE_AT_A_TIME, stepMs: 0, first: 1, later: 1 },
])("steps of $stepMs ms run $first ahead at first, then $later", ({ lookahead, stepMs, first, later }) => {
  const pace = new Pace();
  for (let step = 0; step < 10; step++) pace.record(true, stepMs);
  expect([0, 1].map((index) => pace.stepsInFlight(lookahead, index))).toEqual([first, later]);
});
