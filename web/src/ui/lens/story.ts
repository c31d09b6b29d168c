/** One sentence about the selected step, computed from the reliable levels of its lens. */

import { levelName } from "../format";
import { layerCount, manifest } from "../site";
import { isPrompt, partingOf, type Run, type TrackName } from "../state/run";
import { describeSteering } from "../state/sliders";
import { lensName, readingAt, rival, selected, tokenAt } from "../state/view";
import { quotedName } from "./names";
import { isProbability, isReliable, topId } from "./reading";
import { milestones, trailOf } from "./trail";

/** Plain words, or a token in the colour of its track. */
export type Phrase = string | { track: TrackName; text: string };

const SUBJECTS: Partial<Record<TrackName, string>> = {
  plain: "Left alone, the model",
  steered: "Steered, the model",
  control: "Pushed at random, the model",
};

/**
 * "By", where the lens cannot read the layer before: the answer may have been there already. That a score never
 * put the answer on top says nothing of when it was chosen.
 */
function timing(level: number): string {
  if (level === layerCount && !isProbability(lensName.value, 0)) return "";
  if (level === 0) return " before its first layer";
  if (!isReliable(lensName.value, level - 1)) return ` by ${levelName(level)} of ${layerCount}`;
  return level === layerCount ? " only at its very last layer" : ` at ${levelName(level)} of ${layerCount}`;
}

export function story(run: Run): Phrase[] {
  const { track, index } = selected.value;
  const [token, reading] = [tokenAt(selected.value), readingAt(selected.value)];
  if (!token) return [];
  const word = (id: number, of = track): Phrase => ({ track: of, text: quotedName(run, id) });
  if (!reading) return ["This token is ", word(token.id), "."];

  const top = topId(reading);
  const when = timing(milestones(run, reading, lensName.value).settled);
  // Without a translator, the middle layers lead with scraps such as "neighb".
  const passed = manifest.lenses[lensName.value].translator ? trailOf(run, reading, lensName.value) : [];
  const trail = passed.flatMap((id, at, { length }) => [
    at === 0 ? `${when && ","} by way of ` : at === length - 1 ? " and " : ", ",
    word(id),
  ]);
  // A lead in score is no decision.
  const verb = isProbability(lensName.value, 0) ? "made up its mind on" : "reached";
  const course = [` ${verb} `, word(top), when, ...trail];
  if (isPrompt(track)) return ["After ", word(token.id), " in the prompt, the model", ...course, "."];

  const [plain, other] = [run.tracks.plain.tokens[index], run.tracks[rival.value]?.tokens[index]];
  if (other && index === partingOf(run, rival.value) && top === token.id) {
    const cause = rival.value === "control" ? "A random direction" : "Steering";
    const change = [`${cause} turned `, word(plain.id, "plain"), " into ", word(other.id, rival.value)];
    if (!when && trail.length === 0) return [...change, "."];
    return [...change, `. ${track === "plain" ? SUBJECTS.plain : "The model"}`, ...course, "."];
  }
  const inVain = !run.streaming && run.tracks.steered && describeSteering(run.settings) && partingOf(run) < 0;
  const agreed = inVain ? "Steering changed no word here: the model" : "The model";
  const who = (partingOf(run, rival.value) >= 0 && SUBJECTS[track]) || agreed;
  return [who, ...course, ...(top === token.id ? [] : [", but wrote ", word(token.id)]), "."];
}

export const plainly = (phrases: Phrase[]) =>
  phrases.map((phrase) => (typeof phrase === "string" ? phrase : phrase.text)).join("");
