/** Single rows of the 4-bit head, read from a back end's own copy of the weights. */

import type { Network } from "../manifest";
import type { Backend } from "./backend/backend";

const BLOCK = 32;
const DEFAULT_ZERO = 8;

/** Its values, its scales and, if it has them, its zero points. A tied head is the embedding. */
export function headTensors({ weights }: Network) {
  const of = (matrix: string) => weights.tensors.filter(({ name }) => name.startsWith(`${matrix}.`));
  return of("head").length > 0 ? of("head") : of("embedding");
}

export async function meanHeadRow(
  backend: Backend,
  network: Network,
  ids: number[],
  weights = ids.map(() => 1),
): Promise<Float64Array> {
  const { hiddenSize } = network;
  const blocks = hiddenSize / BLOCK;
  // The head's scales are widened to float32 at either precision.
  const rowSizes = [hiddenSize / 2, 4 * blocks, Math.ceil(blocks / 2)];
  const tensors = headTensors(network);
  const parts = await backend.readHead(
    ids.flatMap((id) =>
      tensors.map(({ name }, at) => ({ name, offset: id * rowSizes[at], size: rowSizes[at] })),
    ),
  );
  const mean = new Float64Array(hiddenSize);
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  for (const weight of weights) {
    const [values, scaleBytes, zeros] = parts.splice(0, tensors.length);
    const scales = new Float32Array(scaleBytes.buffer);
    for (let at = 0; at < hiddenSize; at++) {
      const block = Math.floor(at / BLOCK);
      const zero = zeros ? nibble(zeros, block) : DEFAULT_ZERO;
      mean[at] += ((nibble(values, at) - zero) * scales[block] * weight) / total;
    }
  }
  return mean;
}

const nibble = (bytes: Uint8Array, at: number) => (bytes[at >> 1] >> (4 * (at & 1))) & 15;
