/** Arithmetic on residuals and directions. */

export function dot(one: ArrayLike<number>, other: ArrayLike<number>): number {
  let sum = 0;
  for (let at = 0; at < one.length; at++) sum += one[at] * other[at];
  return sum;
}

export const lengthOf = (vector: ArrayLike<number>) => Math.sqrt(dot(vector, vector));

export const scaled = (vector: ArrayLike<number>, factor: number) =>
  Float32Array.from(vector, (value) => value * factor);
