/** Runs a prompt through the blocks, for one row. */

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
    const { device, network, precision } = this.gpu;
    const { layers, hiddenSize } = network;
    const residuals = new Float32Array(ids.length * (layers + 1) * hiddenSize);
    const scratch = new Memory(device);
    try {
      const cache = new KvCache(scratch, this.gpu, 1, ids.length);
      const slice = Math.min(this.slice, RESIDUALS_SLICE);
      for (let start = 0; start < ids.length; start += slice) {
        const positions = Math.min(slice, ids.length - start);
        const levels = Array.from({ length: layers + 1 }, () =>
          scratch.slot(precision, 1, positions, hiddenSize),
        );
        await this.runSlice(
          cache,
          prompt,
          start,
          positions,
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

  private async run(prompt: EditedPrompt, replays: boolean): Promise<void> {
    const { ids, terms } = prompt;
    this.cache.holds[0] = undefined;
    const isShort = ids.length <= SHORT_PROMPT && SHORT_PROMPT <= this.slice;
    if (replays && isShort && actingBefore(ids.length, terms).length === 0) {
      await this.short.run(ids);
    } else {
      for (let start = 0; start < ids.length; start += this.slice) {
        await this.runSlice(this.cache, prompt, start, Math.min(this.slice, ids.length - start));
      }
    }
    this.cache.holds[0] = prompt;
    this.replays = replays;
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
    const { session, weights, layers } = await this.sessionFor(layersOf(terms));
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

  /** The editing session only grows, or rows that edit other layers would each make a new one at every run. */
  private async sessionFor(editedLayers: number[]): Promise<PrefillSession> {
    const { runtime, graphs, network, weights } = this.gpu;
    const open = async (graph: Uint8Array, layers: number[], options: SessionOptions = {}) => {
      const session = await runtime.session(graph, { ...PREFILL_OPTIONS, ...options });
      return { session, layers, weights: inputsOf(session, asTensors(runtime, weights)) };
    };
    if (editedLayers.length === 0) {
      this.ordinary ??= await open(graphs.prefill, []);
      return this.ordinary;
    }
    const before = this.editing;
    const layers = tableLayers([editedLayers, before?.layers ?? []]);
    if (before?.layers.length === layers.length) return before;
    this.editing = await open(await this.gpu.editingGraph("prefill"), layers, {
      externalData: editSwitches(network, layers),
      graphOptimizationLevel: "basic",
    });
    if (before) await runtime.release([before.session]);
    return this.editing;
  }
}
