import { signal } from "@preact/signals";
import { messageOf } from "../format";

/** The one thing that has gone wrong, in words for the visitor. */
export const problem = signal<{ message: string; retry?: () => void } | null>(null);

export function report(error: unknown, retry?: () => void): void {
  problem.value = { message: messageOf(error), retry };
}
