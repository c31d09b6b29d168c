import { scaleLinear } from "d3-scale";

/** Each rises steadily in contrast with its paper, so it needs no colour vision. */
const RAMPS = {
  light: ["#f1ede4", "#c3dcc9", "#62afb0", "#2f6c9b", "#1b2559"],
  dark: ["#1f222b", "#263f66", "#2a7c8e", "#6fc29b", "#f3eeb0"],
};

export function ramp(isDark: boolean) {
  const colours = isDark ? RAMPS.dark : RAMPS.light;
  const scale = scaleLinear([0, 0.25, 0.5, 0.75, 1], colours);
  return { gradient: `linear-gradient(to right, ${colours})`, colourOf: (share: number) => scale(share) };
}
