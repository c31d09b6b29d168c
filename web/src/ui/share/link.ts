/** Share links: the settings that differ from the defaults, as a query string in the URL's fragment. */

import { batch, effect } from "@preact/signals";
import type { Message } from "steerscope";
import { messageOf } from "../format";
import { hasChat } from "../site";
import { linked, type OwnSlider, receiveLinked, unsavedSliders } from "../state/own-sliders";
import { report } from "../state/problem";
import { change, DEFAULTS, movedLayers, RANGES, type Settings, same, settings } from "../state/settings";
import { inUse, isMovable, sliderNamed } from "../state/sliders";
import { picked } from "../state/view";
import { checkEdits } from "../state/words";

const VERSION = "1";
const MAX_LENGTH = 1_000_000;
const FLAGS = ["raw", "fast", "control"] as const;
const NUMBERS = ["temperature", "seed", "maxTokens"] as const;
const KEEP_DELAY_MS = 400;

/** `idle` are sliders to carry even at zero. */
function fragmentOf(settings: Settings, idle: OwnSlider[] = []): string {
  const fields = new URLSearchParams({ v: VERSION, prompt: settings.prompt });
  if (settings.system) fields.set("system", settings.system);
  for (const key of ["history", ...FLAGS, ...NUMBERS] as const) {
    if (!same(settings[key], DEFAULTS[key])) fields.set(key, JSON.stringify(settings[key]));
  }
  for (const [name, strength] of Object.entries(settings.strengths))
    fields.set(`steer.${name}`, `${strength}`);
  for (const [name, layer] of movedLayers(settings)) fields.set(`layer.${name}`, `${layer}`);
  for (const edit of settings.edits) fields.append("edit", JSON.stringify(edit));
  const carried = new Set([...inUse(settings.strengths).map(({ own }) => own), ...idle]);
  for (const own of carried) if (own) fields.append("own", JSON.stringify(own));
  return `#${fields}`;
}

export const linkTo = (settings: Settings) => location.origin + location.pathname + fragmentOf(settings);

/**
 * Opens the link in the address. From the visitor's first change a link is kept in `history.state`, so that a
 * reload loses nothing. In the address, every prompt would enter the browser's history.
 */
export function followAddress(): void {
  let opened: Settings;
  const open = () => {
    openLink(fieldsOf(location.hash).has("v") ? location.hash : (history.state?.fragment ?? ""));
    opened = settings.value;
  };
  open();
  addEventListener("popstate", open);
  effect(() => {
    const current = settings.value;
    const timer = setTimeout(() => {
      const fragment = current !== opened && fragmentOf(current, unsavedSliders.value);
      if (fragment && fragment.length <= MAX_LENGTH) {
        history.replaceState({ fragment }, "", location.pathname + location.search);
      }
    }, KEEP_DELAY_MS);
    return () => clearTimeout(timer);
  });
}

const fieldsOf = (fragment: string) => new URLSearchParams(fragment.slice(1, MAX_LENGTH));

/** It never loads the model. */
function openLink(fragment: string): void {
  const fields = fieldsOf(fragment);
  if (!fields.has("v")) return;
  const before = linked.value;
  const unknown: string[] = [];
  try {
    if (fragment.length > MAX_LENGTH) throw new Error(`It is over ${MAX_LENGTH} characters long.`);
    if (fields.get("v") !== VERSION) throw new Error(`This site reads only links of version ${VERSION}.`);
    batch(() => {
      const names = receiveLinked(fields.getAll("own").map((json) => parse("own", json)));
      change(readSettings(fields, names, unknown));
      picked.value = null;
    });
    if (unknown.length > 0) report(`This site has no slider “${unknown[0]}”, so the link opened without it.`);
  } catch (error) {
    linked.value = before;
    report(`This link could not be opened. ${messageOf(error)}`);
  }
}

/** `names` has what the link's own sliders are called here. Those that the site lacks are put in `unknown`. */
function readSettings(fields: URLSearchParams, names: Map<string, string>, unknown: string[]): Settings {
  const read = { ...DEFAULTS, prompt: fields.get("prompt") || DEFAULTS.prompt };
  read.system = fields.get("system") ?? "";
  read.history = readHistory(parse("history", fields.get("history") ?? "[]"));
  for (const key of FLAGS) read[key] = fields.get(key) === "true";
  read.raw ||= !hasChat;
  read.edits = checkEdits(fields.getAll("edit").map((json) => parse("edit", json)));
  for (const key of NUMBERS) {
    const { min, max, step } = RANGES[key];
    const value = readNumber(key, fields.get(key) ?? `${DEFAULTS[key]}`, min, max);
    read[key] = step === 1 ? Math.round(value) : value;
  }

  const bySlider = (prefix: string) =>
    [...fields].flatMap(([key, text]) => {
      if (!key.startsWith(prefix)) return [];
      const name = key.slice(prefix.length);
      const slider = sliderNamed(names.get(name) ?? name);
      if (!slider) unknown.push(name);
      return slider ? [{ slider, key, text }] : [];
    });
  // A site that was calibrated again may have shorter tracks, and its old links must still open.
  const strengths = bySlider("steer.").map(({ slider, key, text }) => [
    slider.name,
    readNumber(key, text, -1000, 1000),
  ]);
  const layers = bySlider("layer.").map(({ slider, key, text }) => {
    if (isMovable(slider) && slider.vectorLayers.includes(Number(text))) return [slider.name, Number(text)];
    throw new Error(`Its “${key}” is not a layer that the slider has.`);
  });
  read.strengths = Object.fromEntries(strengths.filter(([, strength]) => strength !== 0));
  read.layers = Object.fromEntries(layers);
  return read;
}

function readNumber(key: string, text: string, min: number, max: number): number {
  if (Number(text) >= min && Number(text) <= max) return Number(text);
  throw new Error(`Its “${key}” must be a number from ${min} to ${max}.`);
}

function readHistory(turns: unknown): Message[] {
  const isTurn = (turn: Message) =>
    ["user", "assistant"].includes(turn?.role) && typeof turn.content === "string";
  if (!Array.isArray(turns) || !turns.every(isTurn)) throw new Error("Its “history” is not a list of turns.");
  return turns.map(({ role, content }) => ({ role, content }));
}

function parse(key: string, json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new Error(`Its “${key}” is damaged. The link may have been cut short.`);
  }
}
