export const percent = (share: number) => (share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);

export const megabytes = (bytes: number) => `${Math.max(1, Math.round(bytes / 1e6))} MB`;

export const signed = (value: number) =>
  value === 0 ? "0" : `${value < 0 ? "−" : "+"}${Number(Math.abs(value).toPrecision(3))}`;

/** People count layers from 1, so a layer's number on the page is its level: one more than in Python. */
export const levelName = (level: number) => (level === 0 ? "the input" : `layer ${level}`);

/** A token on its own, where white space would otherwise show as nothing. */
export function visible(label: string): string {
  const marked = label.replaceAll("\n", "↵").replaceAll("\t", "⇥");
  return marked.trim() || "␣".repeat(marked.length);
}

export const quoted = (label: string) => `“${visible(label)}”`;

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
