/** Tokens as a visitor reads them. */

import { visible } from "../format";
import { manifest } from "../site";
import type { Run } from "../state/run";

const MARKER = /^<\|.+\|>$|^<\/?(s|bos|pad|unk|start_of_turn)>$/;
const BYTE = /<0x[0-9A-F]{2}>/g;

/** The chat template's markers get plain names, and a piece that continues a word gets a hyphen: "-ing". */
export function tokenName({ label }: Pick<Run, "label">, id: number): string {
  const text = label(id);
  if (manifest.tokenizer.endIds.includes(id)) return "[end]";
  if (MARKER.test(text)) return "[marker]";
  return (/^\p{Ll}/u.test(text) ? "-" : "") + visible(text.replace(BYTE, "…"));
}

export const quotedName = (run: Run, id: number) => `“${tokenName(run, id)}”`;

export const isWholeWord = (label: string) => /^ \p{L}{3,}$/u.test(label);
