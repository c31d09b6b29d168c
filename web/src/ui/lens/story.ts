/** One sentence about the selected step, computed from its lens. */

import { levelName, quoted } from "../format";
import { layerCount } from "../site";
import { partingOf, type Run, type TrackName } from "../state/run";
import { readingAt, rival, selected, tokenAt } from "../state/view";
import { milestones, topId } from "./reading";

/** Plain words, or a token in the colour of its track. */
export type Phrase = string | { track: TrackName; text: string };

const SUBJECTS = {
  plain: "Left alone, the model",
  steered: "Under steering, the model",
  control: "Pushed at random, the model",
};

function timing(level: number): string {
  if (level === 0) return "before its first layer";
  return level === layerCount ? "only at its very last layer" : `at ${levelName(level)} of ${layerCount}`;
}

export function story(run: Run): Phrase[] {
  const { track, index } = selected.value;
  const [token, reading] = [tokenAt(selected.value), readingAt(selected.value)];
  if (!token) return [];
  const word = (id: number, of = track): Phrase => ({ track: of, text: quoted(run.label(id)) });
  if (!reading) return ["This token is ", word(token.id), "."];

  const { settled } = milestones(reading);
  const when = timing(settled);
  const top = topId(reading);
  if (track === "prompt") {
    return [
      "After ",
      word(token.id),
      " in the prompt, the model expected ",
      word(top),
      `, and settled on that ${when}.`,
    ];
  }
  const [plain, other] = [run.tracks.plain.tokens[index], run.tracks[rival.value]?.tokens[index]];
  if (other && index === partingOf(run, rival.value) && top === token.id) {
    const cause = rival.value === "control" ? "A random direction" : "Steering";
    const change = [`${cause} turned `, word(plain.id, "plain"), " into ", word(other.id, rival.value)];
    const who = track === "plain" ? "unsteered, the model" : "the model";
    return [...change, `: ${who} made up its mind ${when}.`];
  }
  const hasParted = partingOf(run, rival.value) >= 0;
  const inVain = !run.streaming && Object.keys(run.settings.strengths).length > 0;
  const agreed = inVain && partingOf(run) < 0 ? "Steering changed no word here: the model" : "The model";
  const who = hasParted ? SUBJECTS[track] : agreed;
  if (top === token.id) return [`${who} made up its mind on `, word(top), ` ${when}.`];
  return [`${who} settled on `, word(top), ` ${when}, but wrote `, word(token.id), "."];
}

export const plainly = (phrases: Phrase[]) =>
  phrases.map((phrase) => (typeof phrase === "string" ? phrase : phrase.text)).join("");
