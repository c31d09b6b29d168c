/** The worker's one GPU device, which onnxruntime is handed too. */

import { SteerscopeError } from "../errors";
import { requestAdapter } from "../plan";

const FEATURES: GPUFeatureName[] = ["shader-f16", "subgroups"];
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeWorkgroupsPerDimension",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxComputeWorkgroupSizeZ",
] as const;

export interface Gpu {
  device: GPUDevice;
  /** Enough to keep the GPU busy while finished work is reported. */
  stepsInFlight: number;
}

let shared: Promise<Gpu> | undefined;

export function openGpu(onFatal: (error: SteerscopeError) => void): Promise<Gpu> {
  shared ??= request(onFatal);
  return shared;
}

async function request(onFatal: (error: SteerscopeError) => void): Promise<Gpu> {
  const adapter = await requestAdapter();
  if (!adapter) throw lost("it is no longer offered");
  const device = await adapter.requestDevice({
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(LIMITS.map((limit) => [limit, adapter.limits[limit]])),
  });
  device.lost.then(({ message }) => onFatal(lost(message || "no reason was given")));
  device.addEventListener("uncapturederror", ({ error }) => {
    if (error instanceof GPUOutOfMemoryError) onFatal(lost("it ran out of memory"));
  });
  // Chromium reports finished work at once. Firefox looks for it about every 100 ms.
  const reportsLate = Math.min(await roundTrip(device), await roundTrip(device)) > 30;
  return { device, stepsInFlight: reportsLate ? 12 : 4 };
}

async function roundTrip(device: GPUDevice): Promise<number> {
  const start = performance.now();
  device.queue.submit([device.createCommandEncoder().finish()]);
  await device.queue.onSubmittedWorkDone();
  return performance.now() - start;
}

export const lost = (reason: string) =>
  new SteerscopeError("device-lost", `The browser lost its GPU (${reason}). Load the model again to go on.`);
