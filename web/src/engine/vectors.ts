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

/** Arrays of one type, end to end. */
export function joined<Values extends Int32Array | Float32Array>(parts: Values[]): Values {
  const Kind = parts[0].constructor as new (length: number) => Values;
  const all = new Kind(parts.reduce((sum, { length }) => sum + length, 0));
  let end = 0;
  for (const part of parts) {
    all.set(part, end);
    end += part.length;
  }
  return all;
}
