/** Each layer's top guesses at one step, output first. The layers' numbers run down the middle, between the two replies. */

import { useSignal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { isProbability, isReliable, spoken } from "../lens/reading";
import {
  type Block,
  blocksOf,
  type Guess,
  headingAt,
  rungsAt,
  type Stretch,
  spanOf,
  stretchesOf,
} from "../lens/rungs";
import { problem } from "../state/problem";
import { absenceOf } from "../state/recorded";
import { type Run, TITLES, type TrackName } from "../state/run";
import { compared, lensName, readingAt, showsEveryLayer, tokenAt } from "../state/view";
import { openWordMenu } from "./WordMenu";

const TERMS: Record<string, string> = { "first leads": "The decision layer", settles: "The settled layer" };

interface Row extends Stretch {
  /** On the first row of a stretch that can fold, all of its levels. */
  folds?: number[];
  /** It stands alone because the visitor unfolded it. */
  isOpen?: boolean;
}

interface BlockProps {
  run: Run;
  track: TrackName;
  block: Block;
  isOpen?: boolean;
  isStop: boolean;
}

const WAYS: Record<string, number[]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** The ladder is one stop for the Tab key, and an arrow key goes to the nearest button that way. */
function moveFocus(event: KeyboardEvent) {
  if (!(event.key in WAYS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [across, down] = WAYS[event.key];
  const from = (event.target as Element).getBoundingClientRect();
  const ahead = [...(event.currentTarget as Element).querySelectorAll("button")].flatMap((button) => {
    const to = button.getBoundingClientRect();
    const x = Math.max(to.left - from.right + 4, 0) + Math.min(to.right - from.left - 4, 0);
    const y = (to.top + to.bottom - from.top - from.bottom) / 2;
    const isLevel = to.top < from.bottom - 4 && to.bottom > from.top + 4;
    const isAhead = down ? y * down > 8 : (to.left - from.left) * across > 0 && isLevel;
    const distance = down ? Math.abs(y) + 20 * Math.abs(x) : 20 * Math.abs(x) + Math.abs(y);
    return to.width > 0 && isAhead ? { button, distance } : [];
  });
  ahead.sort((a, b) => a.distance - b.distance)[0]?.button.focus();
}

function BlockCell({ run, track, block, isOpen, isStop }: BlockProps) {
  const { rung, levels, rows, blank } = block;
  const [top, ...others] = rung.guesses;
  const notes = block.notes.map((note) => (
    <mark key={note} title={TERMS[note]}>
      {note}{" "}
    </mark>
  ));
  const word = (guess: Guess) => (
    <button
      key={guess.id}
      type="button"
      class={`word${guess === top ? " top" : ""}${guess.isFinal ? " final" : ""}`}
      tabIndex={isStop && guess === top ? 0 : -1}
      title={spoken(guess)}
      aria-haspopup="dialog"
      onClick={(event) => openWordMenu(event.currentTarget, { id: guess.id, label: run.label(guess.id) })}
    >
      <bdi>{guess.name}</bdi>
    </button>
  );
  // A word that holds for longer is set larger. A score that leads for one layer is mostly noise, and gets no details.
  const size = levels.length > 3 ? "long" : levels.length > 1 || top.isFinal ? "held" : "brief";
  const hasValue = !blank && (isOpen || isProbability(lensName.value, levels[0]));
  return (
    <td class={track} rowSpan={rows}>
      <div class={`rung ${size}`} style={{ "--weight": top.weight.toFixed(2), "--letters": top.name.length }}>
        {blank ? <span class="blank">{blank}</span> : word(top)}
        {hasValue && <small>{top.text}</small>}
        <div class="others">
          {!blank && (hasValue || size !== "brief") && others.map(word)}
          {notes.length > 0 && <span>{notes}</span>}
        </div>
      </div>
    </td>
  );
}

function LayerCell({
  row,
  isSteered,
  toggle,
}: {
  row: Row;
  isSteered: boolean;
  toggle(level: number): void;
}) {
  const { levels, folds, isOpen = false } = row;
  return (
    <th scope="row" class={isSteered ? "entry" : undefined}>
      {folds ? (
        <button
          type="button"
          tabIndex={-1}
          aria-expanded={isOpen}
          aria-label={`Layers ${spanOf(folds)}`}
          onClick={() => toggle(folds[0])}
        >
          {spanOf(levels)}
        </button>
      ) : (
        spanOf(levels)
      )}
      {!isReliable(lensName.value, levels[0]) && <span class="unseen"> (unreliable)</span>}
    </th>
  );
}

function rowsOf(stretches: Stretch[], opened: number[]): Row[] {
  return stretches.flatMap((stretch): Row[] => {
    const { levels } = stretch;
    const folds = levels.length > 1 && !showsEveryLayer.value ? levels : undefined;
    if (!showsEveryLayer.value && !(folds && opened.includes(levels[0]))) return [{ ...stretch, folds }];
    return levels.map((level, at) => ({
      levels: [level],
      isOpen: true,
      folds: at === 0 ? folds : undefined,
    }));
  });
}

/** With two sides the layers' column stands between them, and with one, before it. */
const aroundSpine = <T,>(spine: T, cells: T[]) => cells.toSpliced(cells.length - 1, 0, spine);

export function Ladder({ run }: { run: Run }) {
  const opened = useSignal<number[]>([]);
  const places = compared.value;
  const readings = places.map(readingAt);
  function toggle(level: number) {
    const others = opened.value.filter((each) => each !== level);
    opened.value = opened.value.includes(level) ? others : [...others, level];
  }

  // A streaming reply keeps redrawing this, but its rungs seldom change.
  const body = useMemo(() => {
    const sides = places.map((place) => rungsAt(run, place));
    const read = sides.filter((rungs) => rungs !== undefined);
    if (read.length === 0) return null;
    const rows = rowsOf(stretchesOf(read), opened.value);
    const blocks = sides.map((rungs) => rungs && blocksOf(rungs, rows, (at) => !!rows[at].isOpen));
    return rows.map((row, at) => {
      const [level] = row.levels;
      const cells = places.map(({ track }, side) => {
        if (!blocks[side]) return <td key={side} />;
        const block = blocks[side].find((each) => each.row === at);
        const isStop = at === 0 && sides[side] === read[0];
        return block && <BlockCell key={side} {...{ run, track, block, isStop }} isOpen={row.isOpen} />;
      });
      const isSteered = read.some((rungs) => row.levels.some((each) => rungs[each].steered));
      return (
        <tr
          key={level}
          data-level={level}
          class={isReliable(lensName.value, level) ? undefined : "faded"}
          style={{ "--layers": row.blank ? 2 : row.levels.length }}
        >
          {aroundSpine(<LayerCell key="layer" row={row} isSteered={isSteered} toggle={toggle} />, cells)}
        </tr>
      );
    });
  }, [readings[0], readings[1], places.length, run.settings, opened.value, showsEveryLayer.value]);

  const lacking = places.find((place, at) => tokenAt(place) && !readings[at]);
  const headings = places.map((place) => (
    <th key={place.track} scope="col" class={place.track}>
      <b>{TITLES[place.track]}</b> <bdi>{headingAt(run, place)}</bdi>
    </th>
  ));
  const spine = (
    <th key="layer" scope="col" class="spine">
      Layer
    </th>
  );
  return (
    <div class={["ladder", places.length > 1 && "two", !run.streaming && "still"].filter(Boolean).join(" ")}>
      {body && (
        <table aria-label="Ladder" onKeyDown={moveFocus}>
          <thead>
            <tr>{aroundSpine(spine, headings)}</tr>
          </thead>
          <tbody>{body}</tbody>
        </table>
      )}
      {lacking && !problem.value && <p class="absent">{absenceOf(run, lacking.track)}</p>}
    </div>
  );
}
