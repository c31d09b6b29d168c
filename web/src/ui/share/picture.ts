/** The ladder on show as a PNG, always on light paper, for a slide or a post. */

import { isProbability } from "../lens/reading";
import { type Block, blocksOf, headingAt, rungsAt, spanOf, stretchesOf } from "../lens/rungs";
import { plainly, story } from "../lens/story";
import { manifest } from "../site";
import { type Run, TITLES } from "../state/run";
import { describeSteering } from "../state/sliders";
import { compared, lensName } from "../state/view";

const [WIDTH, MARGIN, TOP, ROW, SPINE, BAR, SCALE] = [960, 40, 150, 26, 32, 190, 2];
const [PAPER, INK, MUTED, PLAIN] = ["#faf8f4", "#1d2230", "#626673", "#28539a"];
const [TITLE, WORD, SMALL] = ['21px "Source Serif"', '16px "Source Serif"', '12px "Instrument Sans"'];

type Pen = OffscreenCanvasRenderingContext2D;

function write(pen: Pen, text: string, x: number, y: number, font: string, fillStyle: string, room: number) {
  Object.assign(pen, { font, fillStyle, textBaseline: "middle" });
  pen.fillText(text, x, y, room);
}

/** `way` is -1 to the left of the layers' numbers, and 1 to their right. */
function drawBlock(pen: Pen, { row, rows, levels, blank, rung, notes }: Block, way: number, colour: string) {
  const [top, ...others] = rung.guesses;
  const at = (distance: number) => WIDTH / 2 + way * (SPINE + distance);
  const y = TOP + (row + (rows - 1) / 2) * ROW;
  const ink = row === 0 ? PAPER : levels.length > 1 || top.isFinal ? INK : MUTED;
  if (blank) write(pen, blank, at(8), y, SMALL, MUTED, BAR);
  else {
    const depth = top.isFinal ? 0.18 + 0.14 * top.weight : 0.03 + 0.11 * top.weight;
    Object.assign(pen, { fillStyle: colour, globalAlpha: row === 0 ? 1 : depth });
    pen.fillRect(at(0), y - (rows * ROW) / 2 + 1, way * BAR, rows * ROW - 2);
    pen.globalAlpha = 1;
    write(pen, top.name, at(8), y, levels.length > 3 ? TITLE : WORD, ink, BAR - 50);
    if (isProbability(lensName.value, levels[0])) write(pen, top.text, at(BAR - 36), y, SMALL, ink, 36);
  }
  const room = WIDTH / 2 - MARGIN - SPINE - BAR - 12;
  if (notes[0]) write(pen, notes.join(", "), at(BAR + 12), TOP + (row + rows - 1) * ROW, SMALL, colour, room);
  else if (!blank)
    write(pen, others.map(({ name }) => name).join("   "), at(BAR + 12), y, SMALL, MUTED, room);
}

export function ladderPicture(run: Run): Promise<Blob> {
  const sides = compared.value.flatMap((place) => {
    const rungs = rungsAt(run, place);
    return rungs ? { place, rungs } : [];
  });
  const stretches = stretchesOf(sides.map(({ rungs }) => rungs));
  const height = TOP + stretches.length * ROW + 50;
  const canvas = new OffscreenCanvas(WIDTH * SCALE, height * SCALE);
  const pen = canvas.getContext("2d") as Pen;
  const across = WIDTH - 2 * MARGIN;
  pen.scale(SCALE, SCALE);
  pen.fillStyle = PAPER;
  pen.fillRect(0, 0, WIDTH, height);

  const { title, probabilities, rough } = manifest.lenses[lensName.value];
  const lens = `${title}${rough ? " (rough fit)" : ""}${probabilities ? "" : ": scores, not probabilities"}`;
  const line = (...parts: string[]) => parts.filter(Boolean).join("  ·  ");
  pen.textAlign = "center";
  write(pen, plainly(story(run)), WIDTH / 2, 46, TITLE, INK, across);
  write(
    pen,
    line(run.settings.prompt.slice(0, 140), describeSteering(run.settings)),
    WIDTH / 2,
    76,
    SMALL,
    MUTED,
    across,
  );
  write(
    pen,
    line(manifest.page.title, manifest.source.name, lens),
    WIDTH / 2,
    height - 28,
    SMALL,
    MUTED,
    across,
  );
  write(pen, "Layer", WIDTH / 2, TOP - 30, SMALL, MUTED, 2 * SPINE);
  for (const [at, { levels }] of stretches.entries())
    write(pen, spanOf(levels), WIDTH / 2, TOP + at * ROW, SMALL, MUTED, 2 * SPINE);

  // As on the page, a pale accent is darkened until it can be read.
  const accent = `oklch(from ${manifest.page.accent} min(l, 0.5) c h)`;
  for (const { place, rungs } of sides) {
    const way = place.track === "plain" || place.track === "prompt" ? -1 : 1;
    const colour = way < 0 ? PLAIN : place.track === "control" ? INK : accent;
    const heading = `${TITLES[place.track]} ${headingAt(run, place)}`;
    pen.textAlign = way < 0 ? "right" : "left";
    write(pen, heading, WIDTH / 2 + way * (SPINE + 8), TOP - 30, `600 ${SMALL}`, colour, across / 2 - SPINE);
    for (const block of blocksOf(rungs, stretches)) drawBlock(pen, block, way, colour);
  }
  return canvas.convertToBlob();
}
