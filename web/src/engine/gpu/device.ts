/** The GPU device. onnxruntime makes it: it cannot bind buffers on a device that it is handed. */

import { SteerscopeError } from "../errors";

/** Reports the loss of the device, until the function that it returns is called. */
export function watch(device: GPUDevice, onFatal: (error: SteerscopeError) => void): () => void {
  let watching = true;
  const report = (reason: string) => watching && onFatal(lost(reason));
  device.lost.then(({ message }) => report(message || "no reason was given"));
  device.addEventListener("uncapturederror", ({ error }) => {
    if (error instanceof GPUOutOfMemoryError) report("it ran out of memory");
  });
  return () => {
    watching = false;
  };
}

/** Enough to keep the GPU busy. Chromium reports finished work at once; Firefox looks about every 100 ms. */
export async function stepsInFlight(device: GPUDevice): Promise<number> {
  const reportsLate = (await roundTrip(device)) > 30 && (await roundTrip(device)) > 30;
  return reportsLate ? 12 : 4;
}

async function roundTrip(device: GPUDevice): Promise<number> {
  const start = performance.now();
  device.queue.submit([device.createCommandEncoder().finish()]);
  await device.queue.onSubmittedWorkDone();
  return performance.now() - start;
}

export const lost = (reason: string) =>
  new SteerscopeError("device-lost", `The browser lost its GPU (${reason}). Load the model again to go on.`);
