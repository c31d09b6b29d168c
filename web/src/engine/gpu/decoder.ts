/** Decode steps for a fixed number of rows. Between steps nothing waits for JavaScript. */

import { RAW_LENS } from "../../raw-lens";
import type { Lens } from "../api";
import {
  type AnyLens,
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
import type { FittedLens } from "../lenses";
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
  /** The step comes first. */
  private readonly programs: Program[] = [];
  /** For each lens that it can stream, what follows the step. */
  private readonly lenses = new Map<AnyLens, Program[]>();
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
      translated: memory.slot("float32", rows, layers + 1, hiddenSize),
      lens_ids: memory.slot("int32", rows, layers + 1, TOP),
      lens_scores: memory.slot("float32", rows, layers + 1, TOP),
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
      decoder.lenses.set(RAW_LENS, [await decoder.addProgram(graphs.lens, { freeDimensionOverrides })]);
    } catch (error) {
      await decoder.dispose();
      throw error;
    }
    return decoder;
  }

  async addLens(lens: FittedLens): Promise<void> {
    const arrays = this.gpu.arraysOf(lens);
    const options = { freeDimensionOverrides: { rows: this.shape.rows, columns: arrays.gain.shape[1] } };
    this.lenses.set(lens, [
      await this.addProgram(lens.graph, options, arrays),
      await this.addProgram(this.gpu.graphs.fittedLens, options, arrays),
    ]);
  }

  /** What the lens that follows a step makes of these residuals, given to every row. Its last level is stale. */
  async lensOf(residuals: Float32Array, lens: AnyLens): Promise<Lens> {
    const { memory, slots } = this;
    for (let row = 0; row < this.shape.rows; row++)
      memory.write(slots.residuals, residuals, row * residuals.byteLength);
    const encoder = this.gpu.device.createCommandEncoder();
    const programs = this.lenses.get(lens) as Program[];
    if (this.replays) this.replay(encoder, programs, 0);
    else for (const program of programs) await program.run(0);
    return asLens(await memory.submitAndRead(encoder, this.lensSlots));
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
    const { rows, penalises } = this.shape;
    if (tokens) memory.write(slots.input_ids, Int32Array.from(tokens));
    if (offsets || this.hasOffsets)
      memory.write(slots.offsets, offsets ?? new Uint8Array(slots.offsets.size));
    this.hasOffsets = offsets !== null;
    memory.write(slots.last_position, new Int32Array(rows).fill(position));
    memory.write(slots.total_length, Int32Array.of(position + 1));
    this.writeEdits((table) => table.strengths(position, 1));
    if (penalises) memory.write(slots.penalty, Float32Array.of(penalty));

    const programs = [this.programs[0], ...(lens ? (this.lenses.get(lens) as Program[]) : [])];
    const encoder = this.gpu.device.createCommandEncoder();
    if (this.replays) this.replay(encoder, programs, position + 1);
    else for (const program of programs) await program.run(position + 1);
    const carry = (from: Slot, to: Slot) => encoder.copyBufferToBuffer(from.buffer, 0, to.buffer, 0, to.size);
    carry(slots.chosen, slots.input_ids);
    if (penalises) carry(slots.next_penalties, slots.penalties);

    const wanted = [slots.chosen, slots.residuals, ...(lens ? this.lensSlots : [])];
    this.stepsInFlight++;
    const [chosen, residuals, ...lensParts] = await memory.submitAndRead(encoder, wanted);
    this.stepsInFlight--;
    return {
      chosen: new Int32Array(chosen),
      residuals: new Float32Array(residuals),
      lens: lens && asLens(lensParts),
    };
  }

  async dispose(): Promise<void> {
    await this.gpu.runtime.release(this.programs.map(({ session }) => session));
    this.memory.free();
  }

  private get lensSlots(): Slot[] {
    return [this.slots.lens_ids, this.slots.lens_scores, this.slots.lens_probs];
  }

  /** Nothing here may wait: the next step's inputs are written as soon as this one's call returns. */
  private replay(encoder: GPUCommandEncoder, programs: Program[], totalLength: number): void {
    const { device, network } = this.gpu;
    const dispatches = programs.flatMap((program) => program.dispatches);
    const attentionGrid: Grid = [Math.ceil(totalLength / ATTENTION_TILE), network.heads, this.shape.rows];
    if (this.stepsInFlight === 0) replayInParts(device, dispatches, attentionGrid);
    else replay(encoder, dispatches, attentionGrid);
  }

  private writeEdits(columnsOf: (table: EditTable) => Record<string, { values: Float32Array }>): void {
    if (this.table.layers.length === 0) return;
    for (const [name, { values }] of Object.entries(columnsOf(this.table)))
      this.memory.write(this.edits[name], values);
  }

  private async addProgram(graph: Uint8Array, options: SessionOptions, arrays: Slots = {}): Promise<Program> {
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
      ...arrays,
      ...this.slots,
      ...steering,
      ...this.edits,
      ...past,
      ...present,
    });
    this.programs.push(program);
    if (this.replays) await program.record();
    return program;
  }
}

function asLens([ids, scores, probs]: ArrayBuffer[]): Lens {
  return { ids: new Int32Array(ids), scores: new Float32Array(scores), probs: new Float32Array(probs) };
}
