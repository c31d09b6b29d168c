/** A session of fixed shapes, with every input and output bound to a buffer. */

import { inputsOf, type Session, type Tensors } from "../backend/runtime";
import type { GpuContext } from "./context";
import { asTensors, type Slots } from "./memory";
import { type Dispatch, record } from "./replay";

export class Program {
  /** Empty until it is recorded. */
  dispatches: Dispatch[] = [];
  private readonly feeds: Tensors;
  private readonly fetches: Tensors;

  /** `slots` holds, by name, all but the weights. */
  constructor(
    private readonly gpu: GpuContext,
    readonly session: Session,
    slots: Slots,
  ) {
    const all = asTensors(gpu.runtime, { ...gpu.weights, ...slots });
    this.feeds = inputsOf(session, all);
    this.fetches = Object.fromEntries(session.outputNames.map((name) => [name, all[name]]));
  }

  /** For a session with graph capture. */
  async record(): Promise<void> {
    const { device, runtime } = this.gpu;
    this.dispatches = await runtime.alone(() =>
      record(device, () => this.session.run(this.feeds, this.fetches)),
    );
  }

  /** For a session without it, in which attention reads the length on the CPU. */
  async run(totalLength: number): Promise<void> {
    const { runtime } = this.gpu;
    const feeds = inputsOf(this.session, { ...this.feeds, total_length: runtime.integers([totalLength], 1) });
    await runtime.run(this.session, feeds, this.fetches);
  }
}
