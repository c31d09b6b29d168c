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

export const newDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });

const decoder = newDecoder();

/** Whole characters as themselves, and each other byte as `<0xF0>`. */
export function showBytes(bytes: Uint8Array): string {
  if (bytes.every((byte) => byte < 0x80))
    return String.fromCharCode.apply(null, bytes as unknown as number[]);
  let shown = "";
  for (let start = 0; start < bytes.length; ) {
    const lead = bytes[start];
    const length = Math.max(1, Math.clz32(~(lead << 24)));
    const part = bytes.subarray(start, start + length);
    const character = decoder.decode(part);
    const whole = !character.includes("\uFFFD") || part.join() === "239,191,189";
    shown += whole ? character : `<0x${lead.toString(16).toUpperCase()}>`;
    start += whole ? length : 1;
  }
  return shown;
}
