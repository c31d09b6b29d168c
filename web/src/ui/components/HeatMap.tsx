/** Layers by tokens, over the prompt and each reply: how sure each layer was of that step's final answer. */

import { signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { levelName, percent } from "../format";
import { ramp } from "../lens/ramp";
import { isUnreliable, LEVELS, probabilityOf, topId } from "../lens/reading";
import { layerCount } from "../site";
import { type RowName, type Run, rowsOf, TITLES } from "../state/run";
import { heatMapInView, lensName } from "../state/view";
import { Story } from "./Inside";
import { TokenList } from "./TokenList";

const darkness = matchMedia("(prefers-color-scheme: dark)");
const colours = signal(ramp(darkness.matches));
darkness.addEventListener("change", () => (colours.value = ramp(darkness.matches)));

function Strip({ run, row }: { run: Run; row: RowName }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const painted = useRef<unknown[]>([]);
  const [kind, { colourOf }] = [lensName.value, colours.value];
  const readings = [...run.tracks.prompt.tokens, ...(run.tracks[row]?.tokens ?? [])].map(
    (token) => token.lenses[kind],
  );
  const lengths = rowsOf(run).map((each) => run.tracks[each]?.tokens.length ?? 0);
  const widest =
    run.tracks.prompt.tokens.length + (run.streaming ? run.settings.maxTokens : Math.max(...lengths));

  // One pixel for each cell, which CSS enlarges. Only the columns that have changed are painted.
  useEffect(() => {
    painted.current = [];
  }, [colourOf, widest]);
  useEffect(() => {
    const pen = canvas.current?.getContext("2d");
    if (!pen) return;
    for (const [column, reading] of readings.entries()) {
      if (painted.current[column] === reading) continue;
      pen.clearRect(column, 0, 1, LEVELS.length);
      if (!reading) continue;
      for (const level of LEVELS) {
        pen.globalAlpha = isUnreliable(kind, level) ? 0.45 : 1;
        pen.fillStyle = colourOf(probabilityOf(reading, topId(reading), level) ?? 0);
        pen.fillRect(column, layerCount - level, 1, 1);
      }
    }
    painted.current = readings;
  });

  function nameCell({ currentTarget, clientX, clientY }: PointerEvent) {
    const { left, top, width, height } = (canvas.current as HTMLElement).getBoundingClientRect();
    const reading = readings[Math.floor(((clientX - left) / width) * widest)];
    const level = layerCount - Math.floor(((clientY - top) / height) * LEVELS.length);
    const share = reading && probabilityOf(reading, topId(reading), level);
    (currentTarget as HTMLElement).title =
      reading && level >= 0 ? `${levelName(level)}: ${share ? percent(share) : "not in its top ten"}` : "";
  }

  const unread = readings.filter((reading) => !reading).length;
  return (
    <div class={`strip ${row}`}>
      <h3>
        {TITLES[row]} {unread > 0 && <small>{unread} tokens not read yet</small>}
      </h3>
      <div class="layer-axis" aria-hidden="true">
        <span>{layerCount - 1}</span>
        <span>layer</span>
        <span>emb.</span>
      </div>
      <div class="scroller">
        <div
          class="cells"
          onPointerMove={nameCell}
          style={{ "--columns": readings.length, "--pixels": widest }}
        >
          <canvas ref={canvas} width={widest} height={LEVELS.length} />
          <TokenList run={run} row={row} label={`${TITLES[row]} heat map`} layout="columns" />
        </div>
      </div>
    </div>
  );
}

export function HeatMap({ run }: { run: Run }) {
  const section = useRef<HTMLElement>(null);
  useEffect(() => {
    const watcher = new IntersectionObserver((entries) => {
      heatMapInView.value = entries.at(-1)?.isIntersecting ?? false;
    });
    if (section.current) watcher.observe(section.current);
    return () => watcher.disconnect();
  }, []);
  // Off screen it keeps its last picture, which costs nothing while a reply streams.
  const drawn = useRef(run);
  if (heatMapInView.value) drawn.current = run;

  return (
    <section ref={section} class="chapter heat" aria-labelledby="heat-title">
      <h2 id="heat-title">Every token at once</h2>
      <p class="lead">
        Each column is one token, from the prompt to the end of the reply. A tall column was easy: the answer
        was there many layers early. Prompt tokens, in grey, show the model guessing what comes next.
        {run.settings.fast && " Fast mode reads only the tokens that you pick."}
      </p>
      <p class="legend">
        How sure a layer is of the final answer:{" "}
        <span>
          0% <i style={{ background: colours.value.gradient }} /> 100%
        </span>
      </p>
      {rowsOf(drawn.current).map((row) => (
        <Strip key={row} run={drawn.current} row={row} />
      ))}
      <p class="caption">
        <Story run={run} />
      </p>
    </section>
  );
}
