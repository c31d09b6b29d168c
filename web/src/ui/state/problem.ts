import { signal } from "@preact/signals";
import { messageOf } from "../format";
import { settings } from "./settings";

interface Problem {
  message: string;
  retry?: () => void;
  /** Others are about one attempt, and go when the settings change. */
  lasts?: boolean;
}

/** The one thing that has gone wrong, in words for the visitor. */
export const problem = signal<Problem | null>(null);

export function report(error: unknown, retry?: () => void, lasts = false): void {
  problem.value = { message: messageOf(error), retry, lasts };
}

settings.subscribe(() => {
  if (!problem.peek()?.lasts) problem.value = null;
});
