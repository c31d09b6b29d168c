/** The site's sliders and the visitor's as one list, and how far they can go together. */

import { batch, computed } from "@preact/signals";
import type { Strengths } from "steerscope";
import type { Slider as SiteSlider, SliderSide, Words } from "../../manifest";
import { signed } from "../format";
import { layerCount, manifest } from "../site";
import { forgetSlider, linked, type OwnSlider, ownSliders } from "./own-sliders";
import { change, entry, type Settings, settings, type WordEdit, withEntry } from "./settings";

export type Slider = Omit<SiteSlider, "vectors" | "lowVectors"> & { own?: OwnSlider };

const OWN_LIMIT = 1;

function untested(label: string, limit: number): SliderSide {
  return { label, limit, verdict: "uncalibrated", coherent: null };
}

function fromPairs(own: OwnSlider): Slider {
  return {
    name: own.name,
    word: null,
    layers: [manifest.network.defaultLayer],
    vectorLayers: [...Array(layerCount).keys()],
    usable: null,
    low: untested("less", -OWN_LIMIT),
    high: untested("more", OWN_LIMIT),
    evidence: null,
    own,
  };
}

/** Every word has the range that the build measured over many words. */
function fromWord(own: OwnSlider, word: string): Slider {
  const { layers, usable, coherent, limit, evidence } = manifest.words as Words;
  const high: SliderSide = { ...untested("more", limit), coherent, ...(usable && { verdict: "works" }) };
  const low = untested("off", 0);
  return { name: own.name, word, layers, vectorLayers: layers, usable, low, high, evidence, own };
}

/** The visitor's words come first, so that the newest stands under the box that made it. */
export const sliders = computed<Slider[]>(() => {
  const words = ownSliders.value
    .toReversed()
    .sort((a, b) => Number(linked.value.includes(a)) - Number(linked.value.includes(b)));
  return [
    ...words.flatMap((own) => (own.word ? fromWord(own, own.word) : [])),
    ...manifest.sliders,
    ...ownSliders.value.filter(({ pairs }) => pairs).map(fromPairs),
  ];
});

export const sliderNamed = (name: string | null) => sliders.value.find((slider) => slider.name === name);

/** Without anything to steer with, there is only the one reply. */
export const hasSteeredRow = ({ edits }: Settings) => sliders.value.length + edits.length > 0;

/** Returns a function that puts it back, at the strength that it had. */
export function deleteSlider(own: OwnSlider): () => void {
  const { strengths, layers } = settings.value;
  const setTo = (strength?: number, layer?: number) =>
    change({
      strengths: withEntry(settings.value.strengths, own.name, strength),
      layers: withEntry(settings.value.layers, own.name, layer),
    });
  const [strength, layer] = [entry(strengths, own.name), entry(layers, own.name)];
  const putBack = batch(() => {
    setTo();
    return forgetSlider(own);
  });
  return () =>
    batch(() => {
      putBack();
      setTo(strength, layer);
    });
}

export const isMovable = (slider: Slider) => slider.vectorLayers.length > slider.layers.length;

/** Calibration holds only at the layer where it was done. */
export const isMeasured = (slider: Slider, { layers }: Settings) =>
  slider.high.verdict !== "uncalibrated" && entry(layers, slider.name) === undefined;

export const sideOf = (slider: Slider, strength: number) => (strength < 0 ? slider.low : slider.high);

export const inUse = (strengths: Strengths) => sliders.value.filter(({ name }) => entry(strengths, name));

export function layersOf(slider: Slider, { layers }: Settings): number[] {
  const moved = entry(layers, slider.name);
  return moved === undefined ? slider.layers : [moved];
}

/** Every layer at which a slider, a removal or a swap acts, rising. */
export function steeredLayers(settings: Settings): number[] {
  const pushed = inUse(settings.strengths).flatMap((slider) => layersOf(slider, settings));
  const edited = (settings.edits.length > 0 && manifest.words?.swapLayers) || [];
  return [...new Set([...pushed, ...edited])].sort((a, b) => a - b);
}

export const describeEdit = ({ word, other }: WordEdit) => (other ? `${word} → ${other}` : `without ${word}`);

/** Such as "ocean +0.7, France → Japan". It is empty where nothing steers. */
export function describeSteering({ strengths, edits }: Settings): string {
  const pushes = Object.entries(strengths).map(([name, strength]) => `${name} ${signed(strength)}`);
  return [...pushes, ...edits.map(describeEdit)].join(", ");
}

/** Each slider uses up a share of its side's coherent range. Replies stay coherent while the sum is at most 1. */
export function strain(strengths: Strengths): number {
  const shares = inUse(strengths).map((slider) => {
    const strength = strengths[slider.name];
    const { coherent, limit } = sideOf(slider, strength);
    return Math.abs(strength / (coherent ?? limit));
  });
  return shares.reduce((sum, share) => sum + share, 0);
}
