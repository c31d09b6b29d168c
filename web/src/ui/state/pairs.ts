/** Contrasting examples as a visitor types them, or pastes them from a spreadsheet. */

const linesOf = (text: string) => text.split(/\r\n?|\n/).filter((line) => line.trim());

export function readPairs(more: string, less: string): { positive: string; negative: string }[] {
  const [left, right] = [linesOf(more), linesOf(less)];
  const isPasted = right.length === 0 && left.some((line) => line.includes("\t"));
  if (!isPasted && left.length !== right.length) {
    throw new Error(
      `Each example needs its opposite, but the boxes have ${left.length} and ${right.length} lines.`,
    );
  }
  const rows = left.map((line, at) =>
    (isPasted ? line.split("\t") : [line, right[at]]).map((cell) => cell.trim()),
  );
  const uneven = rows.findIndex((cells) => cells.length !== 2);
  if (uneven >= 0) throw new Error(`Paste two columns: line ${uneven + 1} has ${rows[uneven].length}.`);

  const header = rows[0]?.join().toLowerCase();
  if (header === "negative,positive") for (const cells of rows) cells.reverse();
  if (header === "negative,positive" || header === "positive,negative") rows.shift();
  return rows.map(([positive, negative]) => ({ positive, negative }));
}
