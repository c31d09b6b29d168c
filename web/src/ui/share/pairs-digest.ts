/** Python's `pairs_digest`, by which `steerscope sweep` knows the pairs that a direction was fitted to. */

import type { Pair } from "steerscope";

const hex = (value: number, digits: number) => value.toString(16).padStart(digits, "0");

/** Python sorts by code point, where JavaScript sorts by UTF-16 unit. */
const sortKey = (texts: string[]) =>
  texts.map((text) => Array.from(text, (letter) => hex(letter.codePointAt(0) ?? 0, 6)).join("")).join(" ");

/** As `json.dumps` writes it: spaced, and in ASCII. */
function dumps(value: string | string[] | string[][]): string {
  if (typeof value !== "string") return `[${value.map(dumps).join(", ")}]`;
  return JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`);
}

export async function pairsDigest(pairs: Pair[]): Promise<string> {
  const rows = pairs.map(({ prompt, positive, negative }) => [prompt ?? "", positive, negative]);
  rows.sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(dumps(rows)));
  return Array.from(new Uint8Array(digest), (byte) => hex(byte, 2)).join("");
}
