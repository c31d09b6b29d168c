/** Where to look first, until the visitor picks a token. */

import { partingOf, type Run, type Token } from "../state/run";
import { isUnreliable, LEVELS, probabilityOf, topId } from "./reading";

const WINDOW = 14;

/** How much of the trustworthy part of its ladder a whole word fills. */
function clarity(token?: Token): number {
  const reading = token?.raw ?? token?.tuned;
  if (!token || !reading || topId(reading) !== token.id || !/^ ?\p{L}{4,}$/u.test(token.text)) return 0;
  const levels = LEVELS.filter((level) => !isUnreliable(token.raw ? "raw" : "tuned", level));
  return levels.reduce((sum, level) => sum + (probabilityOf(reading, token.id, level) ?? 0), 0);
}

/**
 * A live run opens where its replies part, which is known early and stays put. That is often a small word that only
 * the last layer decides, so a recording, which is known in full, opens on the clearest word soon after.
 */
export function highlightOf(run: Run): number {
  const parting = Math.max(partingOf(run), 0);
  if (run.live !== null) return parting;
  const { plain, steered = plain } = run.tracks;
  const scores = plain.tokens
    .slice(parting, Math.min(parting + WINDOW, steered.tokens.length))
    .map((token, at) => clarity(steered.tokens[parting + at]) * (1 + Math.sqrt(clarity(token))));
  return parting + Math.max(scores.indexOf(Math.max(...scores)), 0);
}
