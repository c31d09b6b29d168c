/** The one copy of the weights: each chunk goes straight into the buffers that all sessions share. */

import type { TensorSet } from "../../manifest";
import type { Precision } from "../api";
import { floatType, type Loader } from "../loader";
import type { Memory, Slots } from "./memory";

/** The browser holds a copy of each chunk until the GPU has taken it. */
const CHUNKS_IN_TRANSIT = 4;

export function allocateWeights(memory: Memory, { tensors }: TensorSet, precision: Precision): Slots {
  return Object.fromEntries(
    tensors.map((tensor) => {
      const dtype = tensor.dtype === "uint8" ? "uint8" : floatType(tensor, precision);
      return [tensor.name, memory.slot(dtype, ...tensor.shape)];
    }),
  );
}

export async function uploadWeights(
  memory: Memory,
  slots: Slots,
  parts: ReturnType<Loader["tensorParts"]>,
): Promise<void> {
  const inTransit: Promise<unknown>[] = [];
  for await (const chunk of parts) {
    for (const { tensor, offset, bytes } of chunk) memory.write(slots[tensor.name], bytes, offset);
    memory.device.queue.submit([]);
    if (inTransit.push(memory.device.queue.onSubmittedWorkDone()) >= CHUNKS_IN_TRANSIT)
      await inTransit.shift();
  }
}
