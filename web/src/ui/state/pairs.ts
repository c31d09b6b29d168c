/** Contrasting examples as a visitor types them, or pastes them from a spreadsheet. */

import type { Pair } from "steerscope";

/** The column names that Python's reader knows. */
const COLUMNS: Record<keyof Pair, RegExp> = {
  prompt: /^(prompt|question)$/i,
  positive: /^(positive|chosen|answer_matching_behavior)$/i,
  negative: /^(negative|rejected|answer_not_matching_behavior)$/i,
};

export interface Boxes {
  more: string;
  less: string;
}

const isBlank = (cells: string[]) => cells.every((cell) => !cell);
const columnOf = (cells: string[], key: keyof Pair) => cells.findIndex((cell) => COLUMNS[key].test(cell));
const isHeader = (cells: string[]) => columnOf(cells, "positive") >= 0 && columnOf(cells, "negative") >= 0;

/** Only a title may stand above it. Further down, "positive" is an example like any other. */
function headerAt(rows: string[][]): number {
  const first = rows.findIndex((cells) => cells.filter(Boolean).length > 1);
  return first >= 0 && isHeader(rows[first]) ? first : -1;
}

export function readPairs({ more, less }: Boxes): Pair[] {
  const rows = less.trim() ? sideBySide(more, less) : pastedTable(more);
  const start = headerAt(rows);
  const filled = (column: number) => rows.some((cells) => cells[column]);
  const unnamed = [...(rows.find((cells) => !isBlank(cells)) ?? []).keys()].filter(filled);
  if (start < 0 && unnamed.length !== 2) {
    throw new Error(
      "Give each example its opposite in the second box, or paste two columns from a spreadsheet. " +
        "More columns need a first row that names them: prompt, positive and negative.",
    );
  }
  const [promptAt, positiveAt, negativeAt] =
    start < 0
      ? [-1, ...unnamed]
      : (["prompt", "positive", "negative"] as const).map((key) => columnOf(rows[start], key));
  return rows.flatMap((cells, at) => {
    if (at <= start || isBlank(cells)) return [];
    const [prompt, positive, negative] = [cells[promptAt], cells[positiveAt], cells[negativeAt]];
    if (!positive || !negative) throw new Error(`Row ${at + 1} lacks an example or its opposite.`);
    if (start < 0 && cells.filter(Boolean).length > 2) throw new Error(`Row ${at + 1} has a cell too many.`);
    return { ...(prompt && { prompt }), positive, negative };
  });
}

/** What `readPairs` reads back as the same pairs. */
export function writePairs(pairs: Pair[]): Boxes {
  const fitsALine = ({ prompt, positive, negative }: Pair) =>
    !prompt && !/[\r\n]/.test(positive + negative) && !isHeader([positive, negative]);
  if (pairs.every(fitsALine)) {
    const side = (key: keyof Pair) => pairs.map((pair) => pair[key]).join("\n");
    return { more: side("positive"), less: side("negative") };
  }
  const keys = Object.keys(COLUMNS) as (keyof Pair)[];
  const quote = (cell: string) => (/["\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const rows = [keys, ...pairs.map((pair) => keys.map((key) => quote(pair[key] ?? "")))];
  return { more: rows.map((cells) => cells.join("\t")).join("\n"), less: "" };
}

function sideBySide(more: string, less: string): string[][] {
  const lines = [more, less].map((text) => text.trim().split(/\r?\n|\r/));
  const trimmed = lines.map((side) => side.map((line) => line.trim()));
  // Boxes of one height are pasted columns, in which a blank line is an empty cell.
  const [left, right] =
    lines[0].length === lines[1].length ? trimmed : trimmed.map((side) => side.filter(Boolean));
  if (left.length !== right.length) {
    throw new Error(
      `Each example needs its opposite, but the boxes have ${left.length} and ${right.length} lines.`,
    );
  }
  return left.map((line, at) => [line, right[at]]);
}

/** Commas and semicolons are part of a sentence, unless a header shows that they part the cells. */
function pastedTable(pasted: string): string[][] {
  const text = pasted.replace(/\r\n?/g, "\n");
  const lines = text.split("\n");
  const widths = new Set(lines.filter((line) => line.trim()).map((line) => line.split("\t").length));
  // Where every line has as many cells, none runs over lines, whatever quotation marks it has.
  const cells = (widths.size === 1 ? lines : [text]).flatMap((part) => splitTable(part, "\t"));
  const tables = [cells, splitTable(text, ","), splitTable(text, ";")];
  return tables.find((rows) => headerAt(rows) >= 0) ?? cells;
}

function splitTable(text: string, separator: string): string[][] {
  const cell = new RegExp(`("((?:[^"]|"")*)"|[^${separator}\\n]*)([${separator}\\n]|$)`, "gy");
  const rows: string[][] = [[]];
  for (const [, whole, inner, end] of text.matchAll(cell)) {
    // A clipboard quotes only the cells that need it, so other quotation marks are the writer's.
    const isQuoted = inner !== undefined && (separator !== "\t" || /["\t\n]/.test(inner));
    rows[rows.length - 1].push((isQuoted ? inner.replaceAll('""', '"') : whole).trim());
    if (end === "\n") rows.push([]);
  }
  return rows;
}
