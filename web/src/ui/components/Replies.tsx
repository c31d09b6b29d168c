import { colouredBy, shadingOf } from "../state/colouring";
import { costOfModel, ensureModel, model, obstacle, progress } from "../state/engine";
import { exampleFor } from "../state/examples";
import { busy } from "../state/live";
import { problem } from "../state/problem";
import { partingOf, type RowName, type Run, rowsOf, TITLES } from "../state/run";
import { draft, settings } from "../state/settings";
import { describeSteering, sliderNamed } from "../state/sliders";
import { Colouring } from "./Colouring";
import { handFocusOn } from "./focus";
import { TokenList } from "./TokenList";

const [TOKENS_A_LINE, FEWEST_LINES, MOST_LINES] = [14, 3, 4];

function subtitle({ settings }: Run, row: RowName): string {
  if (row === "plain")
    return settings.system && !settings.raw ? "with the system message" : "the model as it is";
  if (row === "steered") return describeSteering(settings) || "move a slider";
  return settings.edits.length > 0 ? "the same changes, aimed at random" : "pushed as hard, for comparison";
}

/** A recording stays on show until the next one has arrived. */
function origin(run: Run): string {
  if (run.live !== null) return "Live";
  return run.settings === settings.value || problem.value ? "Recorded" : "Loading…";
}

function ending(run: Run, row: RowName): string {
  const finish = run.tracks[row]?.finish;
  if (finish === "length") return run.live === null ? "… (recording ends)" : "… (length limit)";
  return finish || run.streaming || busy.value ? "" : "… (stopped)";
}

function Echo({ run }: { run: Run }) {
  const rest = run.echo?.tokens.slice(run.tracks.plain.tokens.length) ?? [];
  return (
    <span class="echo" aria-hidden="true">
      {rest.map((token) => token.text).join("")}
    </span>
  );
}

/** While another prompt is being typed or read, it says which one the replies answer. */
function Hint({ run }: { run: Run }) {
  const { prompt } = run.settings;
  if (draft.value.trim() !== prompt.trim())
    return <p class="hint earlier">These replies are to “{prompt}”</p>;
  return (
    <p class="hint">
      {run.live === null && run.tracks.steered && "Chosen examples: other prompts may show less. "}
      Pick any word to look inside it.
      {partingOf(run) >= 0 && (
        <>
          {" "}
          <i class="fork" /> marks where the replies part.
        </>
      )}
      {rowsOf(run).some((row) => run.tracks[row]?.tokens.some((token) => token.guarded)) && (
        <>
          {" "}
          <i class="loop" /> marks a word that the loop guard chose, to end a repetition.
        </>
      )}
    </p>
  );
}

/** Stands in for a steered reply that has no recording. Nothing is downloaded until the visitor asks. */
function Unrecorded({ run }: { run: Run }) {
  const isComing = progress.value || model.value;
  return (
    <div class="reply-card steered unrecorded">
      <div class="reply-head">
        <h2>{TITLES.steered}</h2>
        <span>{subtitle(run, "steered")}</span>
      </div>
      <p>
        {isComing
          ? "The reply will appear here once the model has started."
          : "There is no recording of this."}{" "}
        {!isComing && !obstacle.value && (
          <button type="button" ref={handFocusOn} onClick={ensureModel}>
            Run it on your device {costOfModel.value}
          </button>
        )}
      </p>
    </div>
  );
}

export function Replies({ run }: { run: Run }) {
  const shading = shadingOf(run, sliderNamed(colouredBy.value)?.name ?? null);
  const lines =
    run.live === null
      ? FEWEST_LINES
      : Math.min(Math.max(Math.ceil(run.settings.maxTokens / TOKENS_A_LINE), FEWEST_LINES), MOST_LINES);
  return (
    <section
      class={run.live === null ? "replies pair" : "replies pair live"}
      style={{ "--lines": lines }}
      aria-label="Replies"
      aria-busy={run.streaming || busy.value}
    >
      {rowsOf(run).map((row) => (
        <div key={row} class={`reply-card ${row}`}>
          <div class="reply-head">
            <h2>{TITLES[row]}</h2>
            <span>{subtitle(run, row)}</span>
            <small class="origin">{origin(run)}</small>
          </div>
          <div class="scroller">
            <TokenList run={run} row={row} label={`${TITLES[row]} reply`} shading={shading} />
            {row === "plain" && run.streaming && <Echo run={run} />}
            <small class="ending">{ending(run, row)}</small>
          </div>
        </div>
      ))}
      {!run.tracks.steered && describeSteering(run.settings) && <Unrecorded run={run} />}
      <div class="reply-foot">
        <Hint run={run} />
        <Colouring run={run} shading={shading} />
      </div>
    </section>
  );
}

export function NoReplies() {
  if (!model.value && !problem.value && exampleFor(settings.value))
    return <p class="no-replies">Loading the recording…</p>;
  const isComing = progress.value || busy.value || (!model.value && exampleFor(settings.value));
  const advice = obstacle.value ? "Choose an example." : "Press Generate to run it on your device.";
  const idle = model.value ? "There is no reply yet." : `There is no recording of this. ${advice}`;
  return <p class="no-replies">{isComing ? "The replies will appear here." : idle}</p>;
}
