/** What the parts of the WebGPU back end share. */

import type { GpuEditingGraphs, GpuGraphs, Network } from "../../manifest";
import type { Precision } from "../api";
import type { Lookahead } from "../backend/backend";
import type { Runtime } from "../backend/runtime";
import type { FittedLens } from "../lenses";
import type { Memory, Slots } from "./memory";

export interface GpuContext {
  device: GPUDevice;
  lookahead: Lookahead;
  runtime: Runtime;
  memory: Memory;
  network: Network;
  precision: Precision;
  graphs: Record<keyof GpuGraphs, Uint8Array>;
  /** The graphs that take the edit primitive. They are downloaded when a run first needs them. */
  editingGraph(name: keyof GpuEditingGraphs): Promise<Uint8Array>;
  weights: Slots;
  /** One copy for all sessions, as with the weights. */
  arraysOf(lens: FittedLens): Slots;
}
