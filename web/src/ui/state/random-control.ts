/** Python's `random_control`. fixtures/page/random-control.json holds the two together. */

import type { Direction } from "steerscope";
import { uniforms } from "../../random";

const STREAM = 0x9e3779b9;

/** As long as `direction` at each layer and on each side. It points one way, so its pushes add up. */
export function randomControl({ vectors, lowVectors = {}, norms }: Direction, seed: number): Direction {
  const uniform = uniforms(seed, STREAM);
  const way = Object.values(vectors)[0].map(
    (_, at) => Math.sqrt(-2 * Math.log(uniform(2 * at))) * Math.cos(2 * Math.PI * uniform(2 * at + 1)),
  );
  const turned = (side: Direction["vectors"]) =>
    Object.fromEntries(
      Object.entries(side).map(([layer, vector]) => {
        const scale = Math.hypot(...vector) / Math.hypot(...way);
        return [layer, way.map((value) => value * scale)];
      }),
    );
  return { vectors: turned(vectors), lowVectors: turned(lowVectors), norms };
}
