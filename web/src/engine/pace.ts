/** What the latest steps' times say: whether the lens slows the reply, and how far to run ahead. */

import type { Lookahead } from "./backend/backend";

const SAMPLES = 6;
/** Text that comes this fast outruns any reader. */
const FAST_ENOUGH_MS = 15;
const TOLERATED_SLOWDOWN = 1.25;
/** A wasted step this short is not noticed. */
const NEGLIGIBLE_MS = 5;

export class Pace {
  private readonly withLens: number[] = [];
  private readonly withoutLens: number[] = [];
  private latest = this.withLens;

  /** For `lens: "auto"`. */
  get affordsLens(): boolean {
    if (this.withLens.length < SAMPLES || mean(this.withLens) < FAST_ENOUGH_MS) return true;
    if (this.withoutLens.length < SAMPLES) return false;
    return mean(this.withLens) < TOLERATED_SLOWDOWN * mean(this.withoutLens);
  }

  /** Enough to keep the GPU busy and no more, since a slider's next reply waits behind them. */
  stepsInFlight({ mostSteps, turnaroundMs }: Lookahead, index: number): number {
    if (this.latest.length < SAMPLES) return index === 0 ? 1 : mostSteps;
    const stepMs = mean(this.latest);
    // A slider that is still moving wastes whatever follows the first token.
    if (index === 0) return Math.min(mostSteps, stepMs < NEGLIGIBLE_MS ? 2 : 1);
    return Math.min(mostSteps, 1 + Math.ceil(turnaroundMs / Math.max(stepMs, 1)));
  }

  record(hadLens: boolean, milliseconds: number): void {
    this.latest = hadLens ? this.withLens : this.withoutLens;
    if (this.latest.push(milliseconds) > 8 * SAMPLES) this.latest.shift();
  }
}

const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;
