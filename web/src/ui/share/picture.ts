/** The ladders on show as a PNG, always on light paper, for a slide or a post. */

import { percent, signed } from "../format";
import { LEVELS } from "../lens/reading";
import { headingAt, type Rung, rungsAt } from "../lens/rungs";
import { plainly, story } from "../lens/story";
import { manifest } from "../site";
import { type Run, TITLES } from "../state/run";
import { compared, lensName } from "../state/view";

const [WIDTH, MARGIN, TOP, RUNG, BAR, SCALE] = [960, 40, 150, 20, 270, 2];
const [PAPER, INK, MUTED, RULE, PLAIN] = ["#faf8f4", "#1d2230", "#626673", "#e2ddd3", "#35507a"];
const [SERIF, SANS, MONO] = ['22px "Source Serif"', '13px "Instrument Sans"', '12px "Plex Mono"'];

type Pen = OffscreenCanvasRenderingContext2D;

function write(pen: Pen, text: string, x: number, y: number, font: string, fillStyle: string, room: number) {
  Object.assign(pen, { font, fillStyle, textBaseline: "middle" });
  pen.fillText(text, x, y, room);
}

function drawRung(pen: Pen, rung: Rung, x: number, y: number, colour: string) {
  const [top] = rung.guesses;
  pen.fillStyle = top.isFinal ? colour : MUTED;
  pen.globalAlpha = (top.isFinal ? 0.3 : 0.18) * (rung.faded ? 0.4 : 1);
  pen.fillRect(x + 36, y - RUNG / 2 + 1, BAR * top.probability, RUNG - 2);
  pen.globalAlpha = 1;
  pen.fillStyle = rung.steered ? colour : RULE;
  pen.fillRect(x, y + RUNG / 2 - 0.5, BAR + 150, rung.steered ? 1.5 : 0.5);
  write(pen, rung.name, x, y, SANS, MUTED, 32);
  write(pen, top.text, x + 42, y, MONO, rung.faded ? MUTED : INK, BAR - 50);
  write(pen, percent(top.probability), x + BAR, y, SANS, rung.faded ? MUTED : INK, 36);
  const notes = [rung.milestone, rung.steered && "steering enters"].filter(Boolean);
  write(pen, notes.join(", "), x + BAR + 44, y, SANS, colour, 110);
}

export function ladderPicture(run: Run): Promise<Blob> {
  const height = TOP + LEVELS.length * RUNG + 50;
  const canvas = new OffscreenCanvas(WIDTH * SCALE, height * SCALE);
  const pen = canvas.getContext("2d") as Pen;
  const across = WIDTH - 2 * MARGIN;
  pen.scale(SCALE, SCALE);
  pen.fillStyle = PAPER;
  pen.fillRect(0, 0, WIDTH, height);

  const pushes = Object.entries(run.settings.strengths).map(
    ([name, strength]) => `${name} ${signed(strength)}`,
  );
  write(pen, plainly(story(run)), MARGIN, 46, SERIF, INK, across);
  write(pen, [run.settings.prompt.slice(0, 140), ...pushes].join("  ·  "), MARGIN, 76, SANS, MUTED, across);
  for (const [column, place] of compared.value.entries()) {
    const x = MARGIN + column * (across / 2 + 15);
    const colour = place.track === "steered" ? manifest.page.accent : PLAIN;
    write(
      pen,
      `${TITLES[place.track]}: ${headingAt(run, place)}`,
      x,
      TOP - 28,
      `600 ${SANS}`,
      colour,
      across / 2 - 20,
    );
    for (const [at, rung] of (rungsAt(run, place) ?? []).entries())
      drawRung(pen, rung, x, TOP + at * RUNG, colour);
  }
  const credit = `${manifest.page.title}  ·  ${manifest.source.name}  ·  ${lensName.value} lens, faded where unreliable`;
  write(pen, credit, MARGIN, height - 28, SANS, MUTED, across);
  return canvas.convertToBlob();
}
