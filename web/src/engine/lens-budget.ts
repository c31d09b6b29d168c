/** For `lens: "auto"`: learns from the first steps whether the lens slows the reply enough to notice. */

const SAMPLES = 6;
/** Text that comes this fast outruns any reader. */
const FAST_ENOUGH_MS = 15;
const TOLERATED_SLOWDOWN = 1.25;

export class LensBudget {
  private readonly withLens: number[] = [];
  private readonly withoutLens: number[] = [];

  get affordable(): boolean {
    if (this.withLens.length < SAMPLES || mean(this.withLens) < FAST_ENOUGH_MS) return true;
    if (this.withoutLens.length < SAMPLES) return false;
    return mean(this.withLens) < TOLERATED_SLOWDOWN * mean(this.withoutLens);
  }

  record(hadLens: boolean, milliseconds: number): void {
    const times = hadLens ? this.withLens : this.withoutLens;
    if (times.push(milliseconds) > 8 * SAMPLES) times.shift();
  }
}

const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;
