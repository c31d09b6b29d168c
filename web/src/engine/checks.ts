/** Callers may be plain JavaScript, so the types of the public module are checked at run time too. */

import { SteerscopeError } from "./errors";

export const MAX_ROWS = 8;
export const PROMPT_OPTIONS = ["messages", "text", "promptIds", "thinking", "templateOptions"] as const;

export function refuse(message: string): never {
  throw new SteerscopeError("bad-input", message);
}

export function checkChoice(name: string, value: unknown, choices: unknown[]): void {
  if (!choices.includes(value)) {
    refuse(`${name} is ${show(value)}, but must be one of ${choices.map(show).join(", ")}.`);
  }
}

/** A misspelt option must not be ignored. */
export function checkNames(what: string, options: object, names: string[]): void {
  for (const name of Object.keys(options)) checkChoice(what, name, names);
}

export function checkNumber(name: string, value: unknown, low: number, high: number): number {
  if (typeof value === "number" && value >= low && value <= high) return value;
  return refuse(`${name} is ${show(value)}, but must be a number from ${low} to ${high}.`);
}

export function checkInteger(name: string, value: unknown, low: number, high: number): number {
  if (Number.isInteger(value)) return checkNumber(name, value, low, high);
  return refuse(`${name} is ${show(value)}, but must be a whole number from ${low} to ${high}.`);
}

export function checkList<T>(name: string, list: T[], fewest: number, most: number): T[] {
  if (!Array.isArray(list)) refuse(`${name} must be a list.`);
  if (list.length >= fewest && list.length <= most) return list;
  return refuse(`${name} has ${list.length} entries, but must have ${fewest} to ${most}.`);
}

/** A list of positions in something that has `count` of them. */
export function checkIndices(name: string, list: number[], count: number, most = count): number[] {
  return checkList(name, list, 0, most).map((value, at) =>
    checkInteger(`${name}[${at}]`, value, 0, count - 1),
  );
}

const show = (value: unknown) => (typeof value === "string" ? JSON.stringify(value) : String(value));
