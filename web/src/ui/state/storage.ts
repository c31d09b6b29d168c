/** Small things that outlive a visit. Sites that share an origin keep theirs apart. */

import { siteUrl } from "../site";

const keyOf = (name: string) => `steerscope:${siteUrl.pathname}:${name}`;

export function recall(name: string): unknown {
  try {
    return JSON.parse(localStorage.getItem(keyOf(name)) ?? "null");
  } catch {
    return null;
  }
}

/** False where the browser refuses, as some do in an iframe. */
export function remember(name: string, value: unknown): boolean {
  try {
    localStorage.setItem(keyOf(name), JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
