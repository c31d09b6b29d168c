/** Attention's keys and values, which a graph reads and writes in place. */

import { cacheNames } from "../backend/runtime";
import type { EditedPrompt } from "../backend/terms";
import type { GpuContext } from "./context";
import type { Memory, Slot, Slots } from "./memory";

export class KvCache {
  readonly past: Slots = {};
  readonly present: Slots = {};
  /** For each row, the prompt that it starts with. */
  readonly holds: (EditedPrompt | undefined)[] = [];
  private readonly slots: Slot[];

  constructor(
    memory: Memory,
    { network, precision }: GpuContext,
    rows: number,
    capacity = network.contextLength,
  ) {
    this.slots = cacheNames(network.layers).map((name) => {
      const slot = memory.slot(precision, rows, network.kvHeads, capacity, network.headSize);
      this.past[`past.${name}`] = this.present[`present.${name}`] = slot;
      return slot;
    });
  }

  /** Gives these rows the one row of `prompt`. Replies only write behind it, so it stays good. */
  fillFrom(prompt: KvCache, rows: number[], device: GPUDevice): void {
    const encoder = device.createCommandEncoder();
    for (const [at, { buffer, size }] of prompt.slots.entries()) {
      for (const row of rows) encoder.copyBufferToBuffer(buffer, 0, this.slots[at].buffer, row * size, size);
    }
    device.queue.submit([encoder.finish()]);
    for (const row of rows) this.holds[row] = prompt.holds[0];
  }
}
