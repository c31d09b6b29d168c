/** Finds one reply's exact loops, as backends/loop_guard.py does. */

export class LoopGuard {
  /** Newest first. */
  private recent: number[];
  private repeats: number[];

  /** `limits` has, for each period from 1 on, how many tokens in a row may equal the token that far back. */
  constructor(private readonly limits: number[]) {
    this.recent = limits.map(() => -1);
    this.repeats = limits.map(() => 0);
  }

  record(token: number): void {
    this.repeats = this.repeats.map((count, at) => (this.recent[at] === token ? count + 1 : 0));
    this.recent = [token, ...this.recent].slice(0, -1);
  }

  /** The tokens that would take a loop further. */
  get banned(): number[] {
    return this.recent.filter((_, at) => this.repeats[at] >= this.limits[at]);
  }

  /** How many of the coming steps cannot meet a ban, whatever they choose. */
  get safeSteps(): number {
    return Math.max(0, Math.min(...this.limits.map((limit, at) => limit - this.repeats[at])));
  }
}
