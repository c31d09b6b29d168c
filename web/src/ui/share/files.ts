/** What a visitor can take away: a run as JSON, and a direction as Python reads it. */

import type { Direction } from "steerscope";
import { guesses, LEVELS } from "../lens/reading";
import { layerCount, manifest } from "../site";
import type { OwnSlider } from "../state/own-sliders";
import { type Lens, type Run, type Track, textOf } from "../state/run";
import { inUse, layersOf } from "../state/sliders";
import { pairsDigest } from "./pairs-digest";

const { name, revision, fingerprint } = manifest.source;
const identity = {
  name,
  revision,
  fingerprint,
  layers: layerCount,
  hidden_size: manifest.network.hiddenSize,
};

export function download(fileName: string, content: Blob): void {
  const link = Object.assign(document.createElement("a"), {
    download: fileName,
    href: URL.createObjectURL(content),
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function runFile({ settings, live, tracks, label }: Run): Blob {
  const labels: Record<number, string> = {};
  const levelsOf = (lens?: Lens) => {
    if (!lens) return null;
    const levels = LEVELS.map((level) => guesses(lens, level));
    for (const { id } of levels.flat()) labels[id] = label(id);
    return {
      ids: levels.map((level) => level.map(({ id }) => id)),
      probs: levels.map((level) => level.map(({ probability }) => Number(probability.toPrecision(5)))),
    };
  };
  const describe = (track: Track) => ({
    text: textOf(track),
    finish: track.finish,
    tokens: track.tokens.map(({ id, text, guarded = false, lenses }) => ({
      id,
      text,
      guarded,
      tuned: null, // Version 1 has this key on every site.
      ...Object.fromEntries(Object.keys(manifest.lenses).map((lens) => [lens, levelsOf(lenses[lens])])),
    })),
  });
  const content = {
    format: "run",
    version: 1,
    model: identity,
    recorded: live === null,
    settings,
    sliders: inUse(settings.strengths).map((s) => ({
      name: s.name,
      layers: layersOf(s, settings),
      pairs: s.own?.pairs,
    })),
    tracks: Object.fromEntries(Object.entries(tracks).map(([row, track]) => [row, track && describe(track)])),
    labels,
  };
  return new Blob([JSON.stringify(content)], { type: "application/json" });
}

/** safetensors: the header's length in 8 bytes, the header as JSON padded to 8 bytes, then the values. */
export async function directionFile(
  { vectors, norms }: Direction,
  layer: number,
  own: OwnSlider,
): Promise<Blob> {
  const vector = Float32Array.from(vectors[layer]);
  const metadata = {
    format: "direction",
    version: 1,
    model: identity,
    layers: [layer],
    norms: { [layer]: norms[layer] },
    provenance: {
      made_in: "browser",
      name: own.name,
      method: "mean_difference",
      pooling: "mean",
      pairs: own.pairs.length,
      pairs_digest: await pairsDigest(own.pairs),
    },
  };
  const header = new TextEncoder().encode(
    JSON.stringify({
      __metadata__: { steerscope: JSON.stringify(metadata) },
      [`layer.${layer}`]: { dtype: "F32", shape: [vector.length], data_offsets: [0, vector.byteLength] },
    }),
  );
  const padding = " ".repeat((8 - (header.length % 8)) % 8);
  return new Blob([BigUint64Array.of(BigInt(header.length + padding.length)), header, padding, vector]);
}
