/** The bytes that a token stands for. One character can span tokens, so text is only made from bytes. */

export type Spelling = (token: string) => Uint8Array;

const utf8 = new TextEncoder();

/** Byte-level BPE writes a printable Latin-1 byte as itself, and the others, in order, from U+0100. */
const UNPRINTABLE = Array.from({ length: 256 }, (_, byte) => byte).filter(
  (byte) => byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte === 0xad,
);

export const byteLevel: Spelling = (token) => {
  const bytes = new Uint8Array(token.length);
  for (let i = 0; i < token.length; i++) {
    const code = token.charCodeAt(i);
    bytes[i] = code < 0x100 ? code : UNPRINTABLE[code - 0x100];
  }
  return bytes;
};

export const sentencePiece: Spelling = (token) => {
  const hex = /^<0x([0-9A-F]{2})>$/.exec(token)?.[1];
  return hex ? Uint8Array.of(Number.parseInt(hex, 16)) : utf8.encode(token.replaceAll("▁", " "));
};

export const literal: Spelling = (token) => utf8.encode(token);

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const REPLACEMENT = "\uFFFD";

/** How many bytes the character that starts with this one has. */
const lengthFrom = (lead: number) => Math.max(1, Math.clz32(~(lead << 24)));

/** Whole characters as themselves, and every other byte as `showStray` has it. */
export function toText(bytes: Uint8Array, showStray: (byte: number) => string): string {
  const plain = decoder.decode(bytes);
  if (!plain.includes(REPLACEMENT)) return plain;
  let text = "";
  for (let start = 0; start < bytes.length; ) {
    const part = bytes.subarray(start, start + lengthFrom(bytes[start]));
    const character = decoder.decode(part);
    const whole = !character.includes(REPLACEMENT) || part.join() === utf8.encode(REPLACEMENT).join();
    text += whole ? character : showStray(part[0]);
    start += whole ? part.length : 1;
  }
  return text;
}

/** Where a character begins that later bytes might finish, or else the end. */
export function unfinishedFrom(bytes: Uint8Array): number {
  const lead = bytes.findLastIndex((byte) => byte >> 6 !== 0b10);
  return lead >= 0 && lead + lengthFrom(bytes[lead]) > bytes.length ? lead : bytes.length;
}
