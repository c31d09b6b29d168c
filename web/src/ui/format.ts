export const percent = (share: number) => (share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);

export const megabytes = (bytes: number) => `${Math.max(1, Math.round(bytes / 1e6))} MB`;

export const signed = (value: number) =>
  value === 0 ? "0" : `${value < 0 ? "−" : "+"}${Number(Math.abs(value).toPrecision(3))}`;

export const levelName = (level: number) => (level === 0 ? "the embedding" : `layer ${level - 1}`);

/** A token on its own, where white space would otherwise show as nothing. */
export function visible(label: string): string {
  const marked = label.replaceAll("\n", "↵").replaceAll("\t", "⇥");
  return marked.trim() || "␣".repeat(marked.length);
}

/** With its leading space, because "·I" and "I" are different tokens. */
export const spelt = (label: string) => (/^ \S/.test(label) ? "·" : "") + visible(label);

export const quoted = (label: string) => `“${visible(label)}”`;

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
