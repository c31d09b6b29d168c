/** Arithmetic on residuals and directions. */

export function dot(one: ArrayLike<number>, other: ArrayLike<number>): number {
  let sum = 0;
  for (let at = 0; at < one.length; at++) sum += one[at] * other[at];
  return sum;
}

/** Along `unit`, of a layer's output, among one position's residuals: flat [levels, hidden]. */
export const componentAt = (residuals: Float32Array, layer: number, unit: Float32Array) =>
  dot(unit, residuals.subarray((layer + 1) * unit.length));

export const lengthOf = (vector: ArrayLike<number>) => Math.sqrt(dot(vector, vector));

export const scaled = (vector: ArrayLike<number>, factor: number) =>
  Float32Array.from(vector, (value) => value * factor);
