/** Decode steps for a fixed number of rows. Between steps nothing waits for JavaScript. */

import {
  type Decoder,
  type Lookahead,
  ONE_AT_A_TIME,
  type Steering,
  type StepInput,
  type StepOutput,
  TOP,
} from "../backend/backend";
import type { SessionOptions } from "../backend/runtime";
import type { Workshop } from "./backend";
import { KvCache } from "./cache";
import { Memory, type Slot, type Slots } from "./memory";
import { Program } from "./program";
import { type Grid, replay, replayInParts } from "./replay";

const ATTENTION_TILE = 64;
/** What the fused kernel of the single-row graph binds at the least. */
const FUSED_BINDINGS = 10;

export class GpuDecoder implements Decoder {
  readonly cache: KvCache;
  readonly lookahead: Lookahead;
  private readonly memory: Memory;
  private readonly slots;
  private readonly steering: Slot[];
  /** The step, then its lens. */
  private readonly programs: Program[] = [];
  private stepsInFlight = 0;
  private hasOffsets = false;

  private constructor(
    private readonly shop: Workshop,
    readonly rows: number,
    readonly steeredLayers: Set<number>,
    private readonly penalises: boolean,
    readonly replays: boolean,
  ) {
    const { layers, hiddenSize, paddedTokenCount } = shop.network;
    const memory = new Memory(shop.device);
    this.memory = memory;
    this.lookahead = replays ? shop.lookahead : ONE_AT_A_TIME;
    this.cache = new KvCache(memory, shop, rows);
    this.steering = Array.from({ length: layers }, () => memory.slot(shop.precision, rows, 1, hiddenSize));
    this.slots = {
      input_ids: memory.slot("int32", rows, 1),
      last_position: memory.slot("int32", rows),
      total_length: memory.slot("int32", 1),
      penalty: memory.slot("float32", 1),
      penalties: memory.slot("float32", rows, paddedTokenCount),
      offsets: memory.slot("float32", rows, paddedTokenCount),
      chosen: memory.slot("int32", rows, 1),
      next_penalties: memory.slot("float32", rows, paddedTokenCount),
      logits: memory.slot("float32", rows, 1, paddedTokenCount),
      residuals: memory.slot("float32", rows, layers + 1, hiddenSize),
      lens_ids: memory.slot("int32", rows, layers + 1, TOP),
      lens_probs: memory.slot("float32", rows, layers + 1, TOP),
    };
  }

  /** It can steer only `steeredLayers`, and penalise only if it `penalises`: each costs dispatches. */
  static async open(
    shop: Workshop,
    rows: number,
    steeredLayers: Set<number>,
    penalises: boolean,
    replays: boolean,
  ) {
    const decoder = new GpuDecoder(shop, rows, steeredLayers, penalises, replays);
    const { graphs, device, network } = shop;
    const fuses = rows === 1 && device.limits.maxStorageBuffersPerShaderStage >= FUSED_BINDINGS;
    const flag = (path: string, isSet: boolean) => ({ path, data: Uint8Array.of(Number(isSet)) });
    const externalData = [
      ...decoder.steering.map((_, layer) => flag(`steers.${layer}`, steeredLayers.has(layer))),
      flag("penalises", penalises),
    ];
    const freeDimensionOverrides = { rows, past: network.contextLength, present: network.contextLength };
    try {
      await decoder.addProgram(fuses ? graphs.singleRowStep : graphs.step, {
        externalData,
        freeDimensionOverrides,
      });
      await decoder.addProgram(graphs.lens, { freeDimensionOverrides });
    } catch (error) {
      await decoder.dispose();
      throw error;
    }
    return decoder;
  }

  /** Sets the steering, and forgets the tokens that were penalised. */
  rewind(steering: Steering): void {
    const { memory, slots } = this;
    const { network, precision } = this.shop;
    for (const layer of this.steeredLayers) {
      const size = this.rows * network.hiddenSize;
      const vectors = precision === "float16" ? new Float16Array(size) : new Float32Array(size);
      for (const [row, sums] of steering.entries())
        vectors.set(sums.get(layer) ?? [], row * network.hiddenSize);
      memory.write(this.steering[layer], vectors);
    }
    if (this.penalises)
      memory.write(slots.penalties, new Float32Array(this.rows * network.paddedTokenCount).fill(1));
  }

  async step({ tokens, position, penalty, offsets, lens }: StepInput): Promise<StepOutput> {
    const { memory, slots } = this;
    const { device, network } = this.shop;
    if (tokens) memory.write(slots.input_ids, Int32Array.from(tokens));
    if (offsets || this.hasOffsets)
      memory.write(slots.offsets, offsets ?? new Uint8Array(slots.offsets.size));
    this.hasOffsets = offsets !== null;
    memory.write(slots.last_position, new Int32Array(this.rows).fill(position));
    memory.write(slots.total_length, Int32Array.of(position + 1));
    if (this.penalises) memory.write(slots.penalty, Float32Array.of(penalty));

    const programs = this.programs.slice(0, lens ? 2 : 1);
    const encoder = device.createCommandEncoder();
    if (this.replays) {
      const tiles = Math.ceil((position + 1) / ATTENTION_TILE);
      const dispatches = programs.flatMap((program) => program.dispatches);
      const attentionGrid: Grid = [tiles, network.heads, this.rows];
      if (this.stepsInFlight === 0) replayInParts(device, dispatches, attentionGrid);
      else replay(encoder, dispatches, attentionGrid);
    } else {
      for (const program of programs) await program.run(position + 1);
    }
    const carry = (from: Slot, to: Slot) => encoder.copyBufferToBuffer(from.buffer, 0, to.buffer, 0, to.size);
    carry(slots.chosen, slots.input_ids);
    if (this.penalises) carry(slots.next_penalties, slots.penalties);

    const wanted = [slots.chosen, slots.residuals, ...(lens ? [slots.lens_ids, slots.lens_probs] : [])];
    this.stepsInFlight++;
    const [chosen, residuals, ids, probs] = await memory.submitAndRead(encoder, wanted);
    this.stepsInFlight--;
    return {
      chosen: new Int32Array(chosen),
      residuals: new Float32Array(residuals),
      lens: lens ? { ids: new Int32Array(ids), probs: new Float32Array(probs) } : null,
    };
  }

  async dispose(): Promise<void> {
    await this.shop.runtime.release(this.programs.map(({ session }) => session));
    this.memory.free();
  }

  private async addProgram(graph: Uint8Array, options: SessionOptions): Promise<void> {
    const session = await this.shop.runtime.session(graph, {
      ...options,
      enableGraphCapture: this.replays,
      preferredOutputLocation: "gpu-buffer",
    });
    const steering: Slots = Object.fromEntries(
      this.steering.map((slot, layer) => [`steering.${layer}`, slot]),
    );
    const { past, present } = this.cache;
    const program = new Program(this.shop, session, { ...this.slots, ...steering, ...past, ...present });
    this.programs.push(program);
    if (this.replays) await program.record();
  }
}
