/** Attention's keys and values, which a graph reads and writes in place. */

import { cacheNames } from "../backend/runtime";
import type { Workshop } from "./backend";
import type { Memory, Slot, Slots } from "./memory";

export class KvCache {
  readonly past: Slots = {};
  readonly present: Slots = {};
  /** The prompt that it starts with. */
  holds = "";
  private readonly slots: Slot[];

  constructor(
    memory: Memory,
    { network, precision }: Workshop,
    rows: number,
    capacity = network.contextLength,
  ) {
    this.slots = cacheNames(network.layers).map((name) => {
      const slot = memory.slot(precision, rows, network.kvHeads, capacity, network.headSize);
      this.past[`past.${name}`] = this.present[`present.${name}`] = slot;
      return slot;
    });
  }

  /** Gives every row the one row of `prompt`. Replies only write behind it, so it stays good. */
  fillFrom(prompt: KvCache, device: GPUDevice): void {
    const encoder = device.createCommandEncoder();
    for (const [at, { buffer, size }] of prompt.slots.entries()) {
      const target = this.slots[at];
      for (let offset = 0; offset < target.size; offset += size) {
        encoder.copyBufferToBuffer(buffer, 0, target.buffer, offset, size);
      }
    }
    device.queue.submit([encoder.finish()]);
    this.holds = prompt.holds;
  }
}
