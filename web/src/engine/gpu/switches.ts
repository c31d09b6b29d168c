/** Constants that a session is made with. onnxruntime folds them, so what is switched off costs no dispatch. */

import type { Network } from "../../manifest";

export const flag = (path: string, isSet: boolean) => ({ path, data: Uint8Array.of(Number(isSet)) });

/** Gives each entry of an edit table, whose layers these are, a place in an editing graph. */
export function editSwitches({ layers, editsPerLayer }: Network, tableLayers: number[]) {
  return Array.from({ length: layers * editsPerLayer }, (_, at) => {
    const [layer, place] = [Math.floor(at / editsPerLayer), at % editsPerLayer];
    const entry = tableLayers.indexOf(layer) + place;
    return [
      flag(`edits.${layer}.${place}`, tableLayers[entry] === layer),
      { path: `entry.${layer}.${place}`, data: new Uint8Array(Int32Array.of(entry).buffer) },
    ];
  }).flat();
}
