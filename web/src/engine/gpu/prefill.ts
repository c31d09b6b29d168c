/** Runs a prompt through the blocks, for one row. */

import { inputsOf, type Session, type Tensors } from "../backend/runtime";
import type { Workshop } from "./backend";
import { KvCache } from "./cache";
import type { GpuDecoder } from "./decoder";
import { asTensors, Memory, type Slots } from "./memory";
import { PREFILL_OPTIONS, SHORT_PROMPT, ShortPrefill } from "./short-prefill";

/** These bound the buffers of one run. With residuals, it has one for every level. */
const SLICE = 2048;
const RESIDUALS_SLICE = 256;
/** From 32 tokens on, onnxruntime's attention uses a kernel that is wrong where subgroups have 4 lanes. */
const NARROW_SUBGROUP_SLICE = 31;

export class Prefill {
  private readonly cache: KvCache;
  private readonly short: ShortPrefill;
  private readonly slice: number;
  /** For any length. Many visitors never need it. */
  private ordinary: { session: Session; weights: Tensors } | undefined;

  constructor(
    private readonly shop: Workshop,
    shortSession: Session,
  ) {
    this.cache = new KvCache(shop.memory, shop, 1);
    this.short = new ShortPrefill(shop, shortSession, this.cache);
    const isNarrow = (shop.device.adapterInfo?.subgroupMinSize ?? 0) < 8;
    this.slice = isNarrow && shop.device.features.has("subgroups") ? NARROW_SUBGROUP_SLICE : SLICE;
  }

  async fill({ cache: target, replays }: GpuDecoder, ids: number[]): Promise<void> {
    const key = `${replays} ${ids}`;
    if (target.holds === key) return;
    if (this.cache.holds !== key) {
      this.cache.holds = "";
      if (replays && ids.length <= SHORT_PROMPT && SHORT_PROMPT <= this.slice) {
        await this.short.run(ids);
      } else {
        for (let start = 0; start < ids.length; start += this.slice) {
          await this.runSlice(this.cache, ids.slice(start, start + this.slice), start);
        }
      }
      this.cache.holds = key;
    }
    target.fillFrom(this.cache, this.shop.device);
  }

  /** Flat [positions, levels, hidden]. It has a cache of its own, so the prompt's stays as it is. */
  async residuals(ids: number[]): Promise<Float32Array> {
    const { device, network, precision } = this.shop;
    const { layers, hiddenSize } = network;
    const residuals = new Float32Array(ids.length * (layers + 1) * hiddenSize);
    const scratch = new Memory(device);
    try {
      const cache = new KvCache(scratch, this.shop, 1, ids.length);
      const slice = Math.min(this.slice, RESIDUALS_SLICE);
      for (let start = 0; start < ids.length; start += slice) {
        const positions = Math.min(slice, ids.length - start);
        const levels = Array.from({ length: layers + 1 }, () =>
          scratch.slot(precision, 1, positions, hiddenSize),
        );
        await this.runSlice(
          cache,
          ids.slice(start, start + slice),
          start,
          Object.fromEntries(levels.map((slot, at) => [`level.${at}`, slot])),
        );
        const contents = await scratch.submitAndRead(device.createCommandEncoder(), levels);
        for (const [level, bytes] of contents.entries()) {
          const values = precision === "float16" ? new Float16Array(bytes) : new Float32Array(bytes);
          for (let at = 0; at < positions; at++) {
            const residual = values.subarray(at * hiddenSize, (at + 1) * hiddenSize);
            residuals.set(residual, ((start + at) * (layers + 1) + level) * hiddenSize);
          }
        }
      }
    } finally {
      scratch.free();
    }
    return residuals;
  }

  private async runSlice(cache: KvCache, slice: number[], start: number, levels: Slots = {}): Promise<void> {
    const { runtime, graphs, weights } = this.shop;
    if (!this.ordinary) {
      const session = await runtime.session(graphs.prefill, PREFILL_OPTIONS);
      this.ordinary = { session, weights: inputsOf(session, asTensors(runtime, weights)) };
    }
    const total = start + slice.length;
    const feeds = {
      ...this.ordinary.weights,
      ...asTensors(runtime, cache.past),
      input_ids: runtime.integers(slice, 1, slice.length),
      last_position: runtime.integers([total - 1], 1),
      total_length: runtime.integers([total], 1),
    };
    await runtime.run(this.ordinary.session, feeds, asTensors(runtime, { ...cache.present, ...levels }));
  }
}
