/** A mean-difference direction from contrasting replies, at every layer, as Python fits it. */

import type { Network } from "../manifest";
import type { Direction, Pair } from "./api";
import { checkList, refuse } from "./checks";
import type { Text } from "./text";
import { lengthOf } from "./vectors";

const MAX_PAIRS = 500;
const NEUTRAL_PROMPT = "Tell me something.";

interface Sample {
  ids: number[];
  replyStart: number;
  sign: 1 | -1;
}

export function samplesOf(pairs: Pair[], text: Text): Sample[] {
  const samples = checkList("pairs", pairs, 1, MAX_PAIRS).flatMap((pair, at) => {
    const content = pair?.prompt || NEUTRAL_PROMPT;
    const prompt = text.encode(
      text.hasTemplate ? { messages: [{ role: "user", content }] } : { text: content },
    );
    return (["positive", "negative"] as const).map((side): Sample => {
      const reply = pair?.[side];
      if (typeof reply !== "string" || !reply.trim()) refuse(`Pair ${at + 1} has no ${side} text.`);
      const ids = [...prompt, ...text.tokenize(reply)];
      return { ids, replyStart: prompt.length, sign: side === "positive" ? 1 : -1 };
    });
  });
  const side = (name: keyof Pair) => JSON.stringify(pairs.map((pair) => pair[name]).sort());
  if (side("positive") === side("negative")) {
    refuse("The positive and negative texts are identical, so there is no difference to learn.");
  }
  return samples;
}

export async function fitDirection(
  samples: Sample[],
  { layers, hiddenSize }: Network,
  residualsOf: (ids: number[]) => Promise<Float32Array>,
): Promise<Direction> {
  const differences = Array.from({ length: layers }, () => new Float64Array(hiddenSize));
  const lengths = differences.map((): number[] => []);
  for (const { ids, replyStart, sign } of samples) {
    const residuals = await residualsOf(ids);
    const weight = sign / (ids.length - replyStart);
    // Position 0 is left out: its residual is many times longer than any other.
    for (let position = 1; position < ids.length; position++) {
      differences.forEach((difference, layer) => {
        const start = (position * (layers + 1) + layer + 1) * hiddenSize;
        const residual = residuals.subarray(start, start + hiddenSize);
        lengths[layer].push(lengthOf(residual));
        if (position < replyStart) return;
        for (let at = 0; at < hiddenSize; at++) difference[at] += weight * residual[at];
      });
    }
  }
  const direction: Direction = { vectors: {}, norms: {} };
  differences.forEach((difference, layer) => {
    direction.norms[layer] = median(lengths[layer]);
    const scale = direction.norms[layer] / lengthOf(difference);
    direction.vectors[layer] = Float32Array.from(difference, (value) => value * scale);
  });
  return direction;
}

function median(values: number[]): number {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
