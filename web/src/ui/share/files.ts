/** What a visitor can take away: a run as JSON, and a direction as Python reads it. */

import type { Direction } from "steerscope";
import { guesses, isProbability, LEVELS, measureOf } from "../lens/reading";
import { layerCount, manifest } from "../site";
import type { OwnSlider } from "../state/own-sliders";
import { type Reading, type Run, type Track, textOf } from "../state/run";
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
  const levelsOf = (lens: string, reading?: Reading) => {
    if (!reading) return null;
    const ids = LEVELS.map((level) => guesses(reading, level));
    for (const id of ids.flat()) labels[id] = label(id);
    const value = (id: number, level: number) =>
      Number(measureOf(reading, lens, id, level)?.value.toPrecision(5));
    // A level has probabilities or scores, and null for the other.
    const values = (probabilities: boolean) =>
      ids.map((row, level) =>
        isProbability(lens, level) === probabilities ? row.map((id) => value(id, level)) : null,
      );
    return {
      ids,
      probs: values(true),
      ...(!manifest.lenses[lens].probabilities && { scores: values(false) }),
    };
  };
  const describe = (track: Track) => ({
    text: textOf(track),
    finish: track.finish,
    tokens: track.tokens.map(({ id, text, guarded = false, readings, lenses }) => ({
      id,
      text,
      guarded,
      readings,
      tuned: null, // Version 1 has this key on every site.
      ...Object.fromEntries(Object.keys(manifest.lenses).map((lens) => [lens, levelsOf(lens, lenses[lens])])),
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
      word: s.word ?? undefined,
    })),
    tracks: Object.fromEntries(Object.entries(tracks).map(([row, track]) => [row, track && describe(track)])),
    labels,
  };
  return new Blob([JSON.stringify(content)], { type: "application/json" });
}

async function provenanceOf({ word, pairs }: OwnSlider) {
  if (!pairs) return { method: "word", word, rough: manifest.lenses.jacobian.rough };
  return {
    method: "mean_difference",
    pooling: "mean",
    pairs: pairs.length,
    pairs_digest: await pairsDigest(pairs),
  };
}

/** safetensors: the header's length in 8 bytes, the header as JSON padded to 8 bytes, then the values. */
export async function directionFile(
  { vectors, norms }: Direction,
  layers: number[],
  own: OwnSlider,
): Promise<Blob> {
  const metadata = {
    format: "direction",
    version: 1,
    model: identity,
    layers,
    norms: Object.fromEntries(layers.map((layer) => [layer, norms[layer]])),
    provenance: { made_in: "browser", name: own.name, ...(await provenanceOf(own)) },
  };
  const size = 4 * identity.hidden_size;
  const tensors = layers.map((layer, at) => [
    `layer.${layer}`,
    { dtype: "F32", shape: [identity.hidden_size], data_offsets: [at * size, (at + 1) * size] },
  ]);
  const header = new TextEncoder().encode(
    JSON.stringify({
      __metadata__: { steerscope: JSON.stringify(metadata) },
      ...Object.fromEntries(tensors),
    }),
  );
  const padding = " ".repeat((8 - (header.length % 8)) % 8);
  const values = layers.map((layer) => Float32Array.from(vectors[layer]));
  return new Blob([BigUint64Array.of(BigInt(header.length + padding.length)), header, padding, ...values]);
}
