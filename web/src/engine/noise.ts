/** Gumbel noise times the temperature: added to the logits, it makes their maximum a fair draw. */
export function gumbelNoise(seed: number, step: number, temperature: number, size: number): Float32Array {
  const noise = new Float32Array(size);
  // Each value is a hash of where it stands, so a step's draws do not depend on what ran before it.
  const stream = scramble(scramble(seed) ^ step);
  for (let id = 0; id < size; id++) {
    const uniform = (scramble(scramble(id) + stream) + 0.5) / 2 ** 32;
    noise[id] = -temperature * Math.log(-Math.log(uniform));
  }
  return noise;
}

/** A 32-bit mix with the constants of MurmurHash3's finaliser. */
function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}
