/** The prefill of a short prompt, replayed: onnxruntime takes longer to issue it than a fast GPU to run it. */

import type { Network } from "../../manifest";
import type { Runtime, Session, SessionOptions } from "../backend/runtime";
import type { KvCache } from "./cache";
import type { GpuContext } from "./context";
import type { Slot } from "./memory";
import { Program } from "./program";
import { replayInParts } from "./replay";

/** Room for a chat template and a question. Padding follows the prompt, and the reply overwrites it. */
export const SHORT_PROMPT = 64;

export const PREFILL_OPTIONS: SessionOptions = {
  // Sums in float32 would make the first token a third later, for a tenth of a point of agreement.
  executionProviders: [{ name: "webgpu", enableMatmulFp32Accumulation: false }],
  graphOptimizationLevel: "disabled",
  preferredOutputLocation: "gpu-buffer",
};

export function shortPrefillSession(runtime: Runtime, graph: Uint8Array, { contextLength }: Network) {
  const freeDimensionOverrides = {
    rows: 1,
    positions: SHORT_PROMPT,
    past: contextLength,
    present: contextLength,
  };
  return runtime.session(graph, { ...PREFILL_OPTIONS, enableGraphCapture: true, freeDimensionOverrides });
}

export class ShortPrefill {
  private readonly ids: Slot;
  private readonly program: Program;

  constructor(
    private readonly gpu: GpuContext,
    session: Session,
    cache: KvCache,
  ) {
    const { memory, network, precision } = gpu;
    const lengths = { last_position: memory.slot("int32", 1), total_length: memory.slot("int32", 1) };
    memory.write(lengths.last_position, Int32Array.of(SHORT_PROMPT - 1));
    memory.write(lengths.total_length, Int32Array.of(SHORT_PROMPT));
    this.ids = memory.slot("int32", 1, SHORT_PROMPT);
    const levels = Array.from({ length: network.layers + 1 }, (_, level) => [
      `level.${level}`,
      memory.slot(precision, 1, SHORT_PROMPT, network.hiddenSize),
    ]);
    const slots = {
      input_ids: this.ids,
      ...lengths,
      ...Object.fromEntries(levels),
      ...cache.past,
      ...cache.present,
    };
    this.program = new Program(gpu, session, slots);
  }

  async run(ids: number[]): Promise<void> {
    const { device, memory } = this.gpu;
    if (this.program.dispatches.length === 0) await this.program.record();
    const padded = new Int32Array(SHORT_PROMPT);
    padded.set(ids);
    memory.write(this.ids, padded);
    replayInParts(device, this.program.dispatches);
  }
}
