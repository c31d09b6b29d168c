/** Decode steps for a fixed number of rows. Between steps nothing waits for JavaScript. */

import {
  type Decoder,
  type Lookahead,
  ONE_AT_A_TIME,
  type RowSteering,
  type StepInput,
  type StepOutput,
  TOP,
} from "../backend/backend";
import type { SessionOptions } from "../backend/runtime";
import { EditTable } from "../backend/terms";
import { KvCache } from "./cache";
import type { GpuContext } from "./context";
import { Memory, type Slot, type Slots } from "./memory";
import { Program } from "./program";
import { type Grid, replay, replayInParts } from "./replay";
import { editSwitches, flag } from "./switches";

const ATTENTION_TILE = 64;
/** What the fused kernel of the single-row graph binds at the least. */
const FUSED_BINDINGS = 10;

/** What a decoder can do. Each part costs dispatches at every step. */
export interface DecoderShape {
  rows: number;
  /** Where it can add a vector. */
  steeredLayers: Set<number>;
  /** Of the entries of its edit table. With none, it runs the graphs that only add. */
  editedLayers: number[];
  penalises: boolean;
}

export class GpuDecoder implements Decoder {
  readonly cache: KvCache;
  readonly lookahead: Lookahead;
  private readonly memory: Memory;
  private readonly slots;
  private readonly steering: Slot[];
  private readonly edits: Slots = {};
  private table: EditTable;
  /** The step, then its lens. */
  private readonly programs: Program[] = [];
  private stepsInFlight = 0;
  private hasOffsets = false;

  private constructor(
    private readonly gpu: GpuContext,
    readonly shape: DecoderShape,
    readonly replays: boolean,
  ) {
    const { layers, hiddenSize, paddedTokenCount } = gpu.network;
    const { rows, editedLayers } = shape;
    const memory = new Memory(gpu.device);
    this.memory = memory;
    this.lookahead = replays ? gpu.lookahead : ONE_AT_A_TIME;
    this.cache = new KvCache(memory, gpu, rows);
    this.steering = Array.from({ length: layers }, () => memory.slot(gpu.precision, rows, 1, hiddenSize));
    this.table = new EditTable(Array(rows).fill([]), editedLayers);
    const columns = { ...this.table.constants(hiddenSize), ...this.table.strengths(0, 1) };
    for (const [name, column] of editedLayers.length > 0 ? Object.entries(columns) : []) {
      this.edits[name] = memory.slot("float32", ...column.shape);
    }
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

  static async open(gpu: GpuContext, shape: DecoderShape, replays: boolean) {
    const { graphs, device, network } = gpu;
    const { rows, steeredLayers, editedLayers, penalises } = shape;
    const fuses = rows === 1 && device.limits.maxStorageBuffersPerShaderStage >= FUSED_BINDINGS;
    const edits = editedLayers.length > 0;
    const step = edits ? await gpu.editingGraph("step") : fuses ? graphs.singleRowStep : graphs.step;
    const decoder = new GpuDecoder(gpu, shape, replays);
    const externalData = [
      ...decoder.steering.map((_, layer) => flag(`steers.${layer}`, steeredLayers.has(layer))),
      ...(edits ? editSwitches(network, editedLayers) : []),
      flag("penalises", penalises),
    ];
    const { contextLength } = network;
    const freeDimensionOverrides = {
      rows,
      past: contextLength,
      present: contextLength,
      edits: editedLayers.length,
    };
    try {
      await decoder.addProgram(step, { externalData, freeDimensionOverrides });
      await decoder.addProgram(graphs.lens, { freeDimensionOverrides });
    } catch (error) {
      await decoder.dispose();
      throw error;
    }
    return decoder;
  }

  /** Sets the steering, and forgets the tokens that were penalised. */
  rewind(steering: RowSteering[]): void {
    const { memory, slots } = this;
    const { network, precision } = this.gpu;
    const { rows, steeredLayers, editedLayers, penalises } = this.shape;
    for (const layer of steeredLayers) {
      const size = rows * network.hiddenSize;
      const vectors = precision === "float16" ? new Float16Array(size) : new Float32Array(size);
      for (const [row, { added }] of steering.entries())
        vectors.set(added.get(layer) ?? [], row * network.hiddenSize);
      memory.write(this.steering[layer], vectors);
    }
    this.table = new EditTable(
      steering.map(({ terms }) => terms),
      editedLayers,
    );
    this.writeEdits((table) => table.constants(network.hiddenSize));
    if (penalises) memory.write(slots.penalties, new Float32Array(rows * network.paddedTokenCount).fill(1));
  }

  async step({ tokens, position, penalty, offsets, lens }: StepInput): Promise<StepOutput> {
    const { memory, slots } = this;
    const { device, network } = this.gpu;
    const { rows, penalises } = this.shape;
    if (tokens) memory.write(slots.input_ids, Int32Array.from(tokens));
    if (offsets || this.hasOffsets)
      memory.write(slots.offsets, offsets ?? new Uint8Array(slots.offsets.size));
    this.hasOffsets = offsets !== null;
    memory.write(slots.last_position, new Int32Array(rows).fill(position));
    memory.write(slots.total_length, Int32Array.of(position + 1));
    this.writeEdits((table) => table.strengths(position, 1));
    if (penalises) memory.write(slots.penalty, Float32Array.of(penalty));

    const programs = this.programs.slice(0, lens ? 2 : 1);
    const encoder = device.createCommandEncoder();
    if (this.replays) {
      const tiles = Math.ceil((position + 1) / ATTENTION_TILE);
      const dispatches = programs.flatMap((program) => program.dispatches);
      const attentionGrid: Grid = [tiles, network.heads, rows];
      if (this.stepsInFlight === 0) replayInParts(device, dispatches, attentionGrid);
      else replay(encoder, dispatches, attentionGrid);
    } else {
      for (const program of programs) await program.run(position + 1);
    }
    const carry = (from: Slot, to: Slot) => encoder.copyBufferToBuffer(from.buffer, 0, to.buffer, 0, to.size);
    carry(slots.chosen, slots.input_ids);
    if (penalises) carry(slots.next_penalties, slots.penalties);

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
    await this.gpu.runtime.release(this.programs.map(({ session }) => session));
    this.memory.free();
  }

  private writeEdits(columnsOf: (table: EditTable) => Record<string, { values: Float32Array }>): void {
    if (this.table.layers.length === 0) return;
    for (const [name, { values }] of Object.entries(columnsOf(this.table)))
      this.memory.write(this.edits[name], values);
  }

  private async addProgram(graph: Uint8Array, options: SessionOptions): Promise<void> {
    const session = await this.gpu.runtime.session(graph, {
      ...options,
      enableGraphCapture: this.replays,
      preferredOutputLocation: "gpu-buffer",
    });
    const steering: Slots = Object.fromEntries(
      this.steering.map((slot, layer) => [`steering.${layer}`, slot]),
    );
    const { past, present } = this.cache;
    const program = new Program(this.gpu, session, {
      ...this.slots,
      ...steering,
      ...this.edits,
      ...past,
      ...present,
    });
    this.programs.push(program);
    if (this.replays) await program.record();
  }
}
