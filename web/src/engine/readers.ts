/** Directions that are read at each token. The graphs return every residual anyway, so this costs no dispatch. */

import type { Reader } from "./api";
import { checkList, checkNames, refuse } from "./checks";
import type { Sliders } from "./sliders";
import { componentAt } from "./vectors";

const MAX_READERS = 64;

export class Readers {
  private readonly readers: { name: string; layer: number; unit: Float32Array }[];

  /** `moved` holds the layers that sliders were moved to, by name. */
  constructor(wanted: Record<string, Reader>, sliders: Sliders, moved: Record<string, number> = {}) {
    const form = 'Give `read` as names and readers, such as { refusal: { slider: "refusal" } }.';
    if (typeof wanted !== "object" || !wanted) refuse(form);
    this.readers = checkList("read", Object.entries(wanted), 0, MAX_READERS).map(([name, reader]) => {
      if (typeof reader !== "object" || !reader) refuse(form);
      checkNames(`An option of the reader "${name}"`, reader, ["slider", "layer"]);
      const { layer = Math.max(...sliders.layersOf(reader.slider, moved)) } = reader;
      return { name, layer, unit: sliders.unit(reader.slider, layer) };
    });
  }

  /** Of one position's residuals, flat [levels, hidden]. */
  read(residuals: Float32Array): Record<string, number> {
    return Object.fromEntries(
      this.readers.map(({ name, layer, unit }) => [name, componentAt(residuals, layer, unit)]),
    );
  }
}
