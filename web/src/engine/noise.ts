import { uniforms } from "../random";

/** Gumbel noise times the temperature: added to the logits, it makes their maximum a fair draw. */
export function gumbelNoise(seed: number, step: number, temperature: number, size: number): Float32Array {
  const noise = new Float32Array(size);
  const uniform = uniforms(seed, step);
  for (let id = 0; id < size; id++) noise[id] = -temperature * Math.log(-Math.log(uniform(id)));
  return noise;
}
