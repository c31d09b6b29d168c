/** Runs a prompt through the blocks, for one row. */

import { allFinite, overflowed } from "../backend/backend";
import { inputsOf, type Session, type SessionOptions, type Tensors } from "../backend/runtime";
import {
  actingBefore,
  type EditedPrompt,
  EditTable,
  layersOf,
  samePrompt,
  tableLayers,
} from "../backend/terms";
import { KvCache } from "./cache";
import type { GpuContext } from "./context";
import type { GpuDecoder } from "./decoder";
import { asTensors, Memory, type Slots } from "./memory";
import { PREFILL_OPTIONS, SHORT_PROMPT, ShortPrefill } from "./short-prefill";
import { editSwitches } from "./switches";

/** These bound the buffers of one run. With residuals, it has one for every level. */
const SLICE = 2048;
const RESIDUALS_SLICE = 256;
/** From 32 tokens on, onnxruntime's attention uses a kernel that is wrong where subgroups have 4 lanes. */
const NARROW_SUBGROUP_SLICE = 31;

interface PrefillSession {
  session: Session;
  weights: Tensors;
  /** Of the entries of its edit table. */
  layers: number[];
}

export class Prefill {
  private readonly cache: KvCache;
  private readonly short: ShortPrefill;
  private readonly slice: number;
  /** For any length. Many visitors never need it. */
  private ordinary: PrefillSession | undefined;
  private editing: PrefillSession | undefined;
  /** Whether `cache` was filled for a decoder that replays. One that does not must not rest on a replay. */
  private replays = false;

  constructor(
    private readonly gpu: GpuContext,
    shortSession: Session,
  ) {
    this.cache = new KvCache(gpu.memory, gpu, 1);
    this.short = new ShortPrefill(gpu, shortSession, this.cache);
    const isNarrow = (gpu.device.adapterInfo?.subgroupMinSize ?? 0) < 8;
    this.slice = isNarrow && gpu.device.features.has("subgroups") ? NARROW_SUBGROUP_SLICE : SLICE;
  }

  /**
   * Must come before a prompt that is edited at these layers. A new session is kept only if it passes `check`.
   * The table only grows, or runs that edit other layers in turn would each make a new one.
   */
  async allowEdits(editedLayers: number[], check: (layers: number[]) => Promise<void>): Promise<void> {
    const { runtime, network } = this.gpu;
    const before = this.editing;
    // The known answer adds a vector at the default layer.
    const layers = tableLayers([editedLayers, before?.layers ?? [network.defaultLayer]]);
    if (before?.layers.length === layers.length) return;
    const opened = await this.open(await this.gpu.editingGraph("prefill"), layers, {
      externalData: editSwitches(network, layers),
      graphOptimizationLevel: "basic",
    });
    this.editing = opened;
    try {
      await check(layers);
    } catch (error) {
      this.editing = before;
      await runtime.release([opened.session]);
      throw error;
    }
    if (before) await runtime.release([before.session]);
  }

  /** Starts each row of the decoder's KV cache with its prompt. Equal prompts with equal edits run once. */
  async fill({ cache: target, replays }: GpuDecoder, prompts: EditedPrompt[]): Promise<void> {
    for (const [row, prompt] of prompts.entries()) {
      if (samePrompt(prompt, target.holds[row])) continue;
      if (replays !== this.replays || !samePrompt(prompt, this.cache.holds[0]))
        await this.run(prompt, replays);
      const rows = [...prompts.keys()].filter((other) => samePrompt(prompt, prompts[other]));
      target.fillFrom(this.cache, rows, this.gpu.device);
    }
  }

  /** Flat [positions, levels, hidden]. It has a KV cache of its own, so the prompt's stays as it is. */
  async residuals(prompt: EditedPrompt): Promise<Float32Array> {
    const { ids } = prompt;
    const { layers, hiddenSize } = this.gpu.network;
    const residuals = new Float32Array(ids.length * (layers + 1) * hiddenSize);
    const scratch = new Memory(this.gpu.device);
    try {
      const cache = new KvCache(scratch, this.gpu, 1, ids.length);
      const levels = [...Array(layers + 1).keys()];
      for await (const { start, level, values } of this.runAndRead(cache, prompt, levels)) {
        for (let at = 0; at * hiddenSize < values.length; at++) {
          const residual = values.subarray(at * hiddenSize, (at + 1) * hiddenSize);
          residuals.set(residual, ((start + at) * (layers + 1) + level) * hiddenSize);
        }
      }
    } finally {
      scratch.free();
    }
    return residuals;
  }

  private async run(prompt: EditedPrompt, replays: boolean): Promise<void> {
    const { ids, terms } = prompt;
    const { network, precision } = this.gpu;
    this.cache.holds[0] = undefined;
    const isShort = ids.length <= SHORT_PROMPT && SHORT_PROMPT <= this.slice;
    const edited = layersOf(actingBefore(ids.length, terms));
    if (replays && isShort && edited.length === 0) {
      await this.short.run(ids);
    } else if (edited.length > 0 && precision === "float16") {
      // Where float16 stops at its largest value, the KV cache stays finite and no step would notice.
      const levels = new Set([...edited.map((layer) => layer + 1), network.layers]);
      for await (const { values } of this.runAndRead(this.cache, prompt, [...levels])) {
        if (!allFinite(values, precision)) throw overflowed(precision);
      }
    } else {
      for (let start = 0; start < ids.length; start += this.slice) {
        await this.runSlice(this.cache, prompt, start, Math.min(this.slice, ids.length - start));
      }
    }
    this.cache.holds[0] = prompt;
    this.replays = replays;
  }

  /** For each slice of the prompt and each of these levels, the residuals: flat [positions, hidden]. */
  private async *runAndRead(cache: KvCache, prompt: EditedPrompt, levels: number[]) {
    const { device, network, precision } = this.gpu;
    const slice = Math.min(this.slice, RESIDUALS_SLICE);
    const scratch = new Memory(device);
    try {
      for (let start = 0; start < prompt.ids.length; start += slice) {
        const count = Math.min(slice, prompt.ids.length - start);
        const slots = levels.map(() => scratch.slot(precision, 1, count, network.hiddenSize));
        const outputs = Object.fromEntries(levels.map((level, at) => [`level.${level}`, slots[at]]));
        await this.runSlice(cache, prompt, start, count, outputs);
        const contents = await scratch.submitAndRead(device.createCommandEncoder(), slots);
        for (const [at, bytes] of contents.entries()) {
          const values = precision === "float16" ? new Float16Array(bytes) : new Float32Array(bytes);
          yield { start, level: levels[at], values };
        }
      }
    } finally {
      scratch.free();
    }
  }

  private async runSlice(
    cache: KvCache,
    prompt: EditedPrompt,
    start: number,
    count: number,
    levels: Slots = {},
  ) {
    const { runtime, network } = this.gpu;
    const terms = actingBefore(prompt.ids.length, prompt.terms);
    const { session, weights, layers } = await this.sessionFor(terms.length > 0);
    const table = new EditTable([terms], layers);
    const edits = { ...table.constants(network.hiddenSize), ...table.strengths(start, count) };
    const total = start + count;
    const feeds = {
      ...weights,
      ...asTensors(runtime, cache.past),
      ...inputsOf(session, runtime.allFloats(edits)),
      input_ids: runtime.integers(prompt.ids.slice(start, total), 1, count),
      last_position: runtime.integers([total - 1], 1),
      total_length: runtime.integers([total], 1),
    };
    await runtime.run(session, feeds, asTensors(runtime, { ...cache.present, ...levels }));
  }

  private async sessionFor(edits: boolean): Promise<PrefillSession> {
    if (edits) return this.editing as PrefillSession;
    this.ordinary ??= await this.open(this.gpu.graphs.prefill, []);
    return this.ordinary;
  }

  private async open(graph: Uint8Array, layers: number[], options: SessionOptions = {}) {
    const { runtime, weights } = this.gpu;
    const session = await runtime.session(graph, { ...PREFILL_OPTIONS, ...options });
    return { session, layers, weights: inputsOf(session, asTensors(runtime, weights)) };
  }
}
