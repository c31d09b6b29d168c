/** The one copy of the weights: each chunk goes straight into the buffers that all sessions share. */

import type { TensorSet } from "../../manifest";
import type { Precision } from "../api";
import type { HeadPart } from "../backend/backend";
import type { FittedLens } from "../lenses";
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

/** Gives a lens's arrays, which are dequantised and uploaded when they are first asked for. */
export function lensUploader(memory: Memory): (lens: FittedLens) => Slots {
  const uploaded = new Map<FittedLens, Slots>();
  return (lens) => {
    const slots = uploaded.get(lens) ?? {};
    for (const { name, shape, values } of uploaded.has(lens) ? [] : lens.inputs()) {
      slots[name] = memory.slot("float32", ...shape);
      memory.write(slots[name], values);
    }
    uploaded.set(lens, slots);
    return slots;
  };
}

export async function readWeights(memory: Memory, slots: Slots, parts: HeadPart[]): Promise<Uint8Array[]> {
  const spans = parts.map(({ name, offset, size }) => ({
    buffer: slots[name].buffer,
    offset: offset - (offset % 4),
    size: 4 * Math.ceil(((offset % 4) + size) / 4),
  }));
  const contents = await memory.submitAndRead(memory.device.createCommandEncoder(), spans);
  return parts.map(({ offset, size }, at) => new Uint8Array(contents[at], offset % 4, size).slice());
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
