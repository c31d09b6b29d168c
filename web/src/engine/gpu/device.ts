/** The GPU device. onnxruntime makes it: it cannot bind buffers on a device that it is handed. */

import type { Lookahead } from "../backend/backend";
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

/** Chromium reports finished work at once. Firefox looks about every 100 ms. */
export async function lookaheadOn(device: GPUDevice): Promise<Lookahead> {
  const reportsLate = (await roundTrip(device)) > 30 && (await roundTrip(device)) > 30;
  return reportsLate ? { mostSteps: 12, turnaroundMs: 150 } : { mostSteps: 4, turnaroundMs: 15 };
}

async function roundTrip(device: GPUDevice): Promise<number> {
  const start = performance.now();
  device.queue.submit([device.createCommandEncoder().finish()]);
  await device.queue.onSubmittedWorkDone();
  return performance.now() - start;
}

export const lost = (reason: string) =>
  new SteerscopeError("device-lost", `The browser lost its GPU (${reason}). Load the model again to go on.`);
