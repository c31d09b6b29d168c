/** Which of a prompt's tokens the chat template wrote. */

import type { Run, Track } from "../state/run";

/** A token may hold part of a character, so texts are compared with each run of non-ASCII text as one mark. */
const skeleton = (text: string) => text.replace(/(<0x[0-9A-F]{2}>|[^\0-\x7f])+/g, "\0");

/** A recording lists them. In a live prompt they are the tokens outside the messages, if those can be found. */
export function templatePositions({ settings, label }: Run, { tokens, template }: Track): number[] {
  if (template) return template;
  if (settings.raw) return [];
  let text = "";
  const ends = tokens.map(({ id }) => {
    text = (text + skeleton(label(id))).replace(/\0\0/, "\0");
    return text.length;
  });
  const messages = [settings.system, ...settings.history.map(({ content }) => content), settings.prompt];
  const spans: [number, number][] = [];
  for (const message of messages
    .map((content) => skeleton(content.trim()))
    .filter(Boolean)
    .reverse()) {
    // A message ends where a token does, which keeps a short one from being found inside the template's words.
    const end = ends.findLast((at) => at <= (spans[0]?.[0] ?? at) && text.endsWith(message, at));
    if (end === undefined) return [];
    spans.unshift([end - message.length, end]);
  }
  return [...ends.keys()].filter((at) => !spans.some(([start, end]) => start < ends[at] && ends[at] <= end));
}
