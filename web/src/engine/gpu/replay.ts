/**
 * Records the dispatches of one onnxruntime run, to issue them again without onnxruntime.
 *
 * This leans on its insides, which is why its version is pinned and a known answer is checked at load.
 */

export type Grid = [x: number, y?: number, z?: number];

const DISPATCHES_PER_PART = 64;

export interface Dispatch {
  pipeline: GPUComputePipeline;
  bindings: GPUBindGroup;
  /** Null for a step's attention, whose grid follows the length of the cache. */
  grid: Grid | null;
}

/** `run` must be the first run of a session with graph capture, which keeps its buffers for good. */
export async function record(device: GPUDevice, run: () => Promise<unknown>): Promise<Dispatch[]> {
  const dispatches: Dispatch[] = [];
  const createEncoder = device.createCommandEncoder.bind(device);
  device.createCommandEncoder = (descriptor) => {
    const encoder = createEncoder(descriptor);
    const beginPass = encoder.beginComputePass.bind(encoder);
    encoder.beginComputePass = (options) => listen(beginPass(options), dispatches);
    return encoder;
  };
  try {
    await run();
  } finally {
    Reflect.deleteProperty(device, "createCommandEncoder");
  }
  // That run issues the list twice: once as it captures, and once as it replays.
  const once = dispatches.slice(0, dispatches.length / 2);
  const isTwice = once.every(({ pipeline }, at) => pipeline === dispatches[once.length + at].pipeline);
  return isTwice ? once : dispatches;
}

/** Notes each dispatch in place of making it. */
function listen(pass: GPUComputePassEncoder, dispatches: Dispatch[]): GPUComputePassEncoder {
  const state = {} as Omit<Dispatch, "grid">;
  return Object.assign(pass, {
    setPipeline: (pipeline: GPUComputePipeline) => void Object.assign(state, { pipeline }),
    setBindGroup: (_index: number, bindings: GPUBindGroup) => void Object.assign(state, { bindings }),
    dispatchWorkgroups: (...grid: Grid) => void dispatches.push({ ...state, grid }),
    dispatchWorkgroupsIndirect: () => void dispatches.push({ ...state, grid: null }),
  });
}

/** Attention is dispatched directly: Chromium spends most of a millisecond validating an indirect one. */
export function replay(encoder: GPUCommandEncoder, dispatches: Dispatch[], attentionGrid: Grid = [0]): void {
  const pass = encoder.beginComputePass();
  for (const { pipeline, bindings, grid } of dispatches) {
    const [x, y, z] = grid ?? attentionGrid;
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    pass.dispatchWorkgroups(x, y, z);
  }
  pass.end();
}

/** For an idle GPU, which can start on the first part while the browser is still checking the rest. */
export function replayInParts(device: GPUDevice, dispatches: Dispatch[], attentionGrid?: Grid): void {
  for (let start = 0; start < dispatches.length; start += DISPATCHES_PER_PART) {
    const encoder = device.createCommandEncoder();
    replay(encoder, dispatches.slice(start, start + DISPATCHES_PER_PART), attentionGrid);
    device.queue.submit([encoder.finish()]);
  }
}
