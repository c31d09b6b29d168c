/** GPU buffers that are freed together, and reading them back. */

import type { Runtime, Tensor } from "../backend/runtime";
import { lost } from "./device";

const BYTES = { uint8: 1, float16: 2, float32: 4, int32: 4 };

export interface Slot {
  buffer: GPUBuffer;
  dtype: keyof typeof BYTES;
  shape: number[];
  /** Without the buffer's padding. */
  size: number;
}

/** A slot, or a part of one that starts and ends on a multiple of four bytes. */
type Span = Pick<Slot, "buffer" | "size"> & { offset?: number };

export type Slots = Record<string, Slot>;

export class Memory {
  private readonly owned: GPUBuffer[] = [];
  private readonly idleStaging: GPUBuffer[] = [];

  constructor(readonly device: GPUDevice) {}

  slot(dtype: Slot["dtype"], ...shape: number[]): Slot {
    const size = shape.reduce((product, length) => product * length, BYTES[dtype]);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    // Kernels read in vectors of up to 16 bytes.
    return { buffer: this.buffer(Math.ceil(size / 16) * 16, usage), dtype, shape, size };
  }

  write({ buffer }: Slot, values: ArrayBufferView, offset = 0): void {
    this.device.queue.writeBuffer(buffer, offset, values as ArrayBufferView<ArrayBuffer>);
  }

  /** Submits the encoder at once, and later gives what the slots then held. */
  async submitAndRead(encoder: GPUCommandEncoder, slots: Span[]): Promise<ArrayBuffer[]> {
    let size = 0;
    const ranges = slots.map((slot) => {
      size += slot.size;
      return [size - slot.size, size];
    });
    const idle = this.idleStaging.findIndex((buffer) => buffer.size >= size);
    const staging =
      idle < 0
        ? this.buffer(size, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST)
        : this.idleStaging.splice(idle, 1)[0];
    for (const [at, slot] of slots.entries()) {
      encoder.copyBufferToBuffer(slot.buffer, slot.offset ?? 0, staging, ranges[at][0], slot.size);
    }
    this.device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ, 0, size).catch((error: Error) => {
      throw lost(error.message);
    });
    const mapped = staging.getMappedRange(0, size);
    const contents = ranges.map(([start, end]) => mapped.slice(start, end));
    staging.unmap();
    this.idleStaging.push(staging);
    return contents;
  }

  free(): void {
    for (const buffer of this.owned.splice(0)) buffer.destroy();
  }

  private buffer(size: number, usage: GPUBufferUsageFlags): GPUBuffer {
    const buffer = this.device.createBuffer({ size, usage });
    this.owned.push(buffer);
    return buffer;
  }
}

export function asTensors({ ort }: Runtime, slots: Slots): Record<string, Tensor> {
  const tensorOf = ({ buffer, dtype, shape }: Slot) =>
    ort.Tensor.fromGpuBuffer(buffer, { dataType: dtype, dims: shape });
  return Object.fromEntries(Object.entries(slots).map(([name, slot]) => [name, tensorOf(slot)]));
}
