/** Seeded draws that are the same on every device. core/random_control.py has this generator too. */

/** Each value in (0, 1) is a hash of where it stands, so it does not depend on what was drawn before it. */
export function uniforms(seed: number, stream: number): (index: number) => number {
  const offset = scramble(scramble(seed) ^ stream);
  return (index) => (scramble(scramble(index) + offset) + 0.5) / 2 ** 32;
}

/** A 32-bit mix with the constants of MurmurHash3's finaliser. */
function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}
