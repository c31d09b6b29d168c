/** The site's sliders and the visitor's as one list, and how far they can go together. */

import { computed } from "@preact/signals";
import type { Strengths } from "steerscope";
import type { Slider as SiteSlider, SliderSide } from "../../manifest";
import { layerCount, manifest } from "../site";
import { type OwnSlider, ownSliders } from "./own-sliders";
import { entry, type Settings } from "./settings";

export type Slider = Omit<SiteSlider, "vectors" | "lowVectors"> & { own?: OwnSlider };

const OWN_LIMIT = 1;

function describe(own: OwnSlider): Slider {
  const side = (label: string, limit: number): SliderSide => ({
    label,
    limit,
    verdict: "uncalibrated",
    coherent: null,
  });
  return {
    name: own.name,
    layers: [manifest.network.defaultLayer],
    vectorLayers: [...Array(layerCount).keys()],
    usable: null,
    low: side("less", -OWN_LIMIT),
    high: side("more", OWN_LIMIT),
    evidence: null,
    own,
  };
}

export const sliders = computed<Slider[]>(() => [...manifest.sliders, ...ownSliders.value.map(describe)]);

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

/** Each slider uses up a share of its side's coherent range. Replies stay coherent while the sum is at most 1. */
export function strain(strengths: Strengths): number {
  const shares = inUse(strengths).map((slider) => {
    const strength = strengths[slider.name];
    const { coherent, limit } = sideOf(slider, strength);
    return Math.abs(strength / (coherent ?? limit));
  });
  return shares.reduce((sum, share) => sum + share, 0);
}
