/** Layers by tokens, with each layer's top guess in its cell. Only the columns in view are drawn. */

import { useSignal } from "@preact/signals";
import { useEffect, useId, useRef } from "preact/hooks";
import { levelName } from "../format";
import { quotedName, tokenName } from "../lens/names";
import { guesses, isReliable, LEVELS, type Measure, measureOf, spoken, topId } from "../lens/reading";
import { spanOf } from "../lens/rungs";
import { wordOf } from "../lens/trail";
import { layerCount } from "../site";
import { isPrompt, type RowName, type Run, TITLES } from "../state/run";
import {
  followed,
  lensName,
  type Place,
  picked,
  readingAt,
  selected,
  showsEveryLayer,
  tokenAt,
} from "../state/view";
import { openWordMenu } from "./WordMenu";

/** In pixels: a token's column, the column of layers, and the page. */
const [COLUMN, AXIS, WIDEST] = [78, 48, 1152];
/** Columns on each side, which cover a scroll until the next drawing. */
const SPARE = 2;

interface Cell {
  column: number;
  level: number;
}

interface Props {
  run: Run;
  row: RowName;
  columns: Place[];
}

function titleOf(run: Run, place: Place): string {
  const token = tokenAt(place);
  return token ? `${isPrompt(place.track) ? "reading" : "writing"} ${quotedName(run, token.id)}` : "";
}

/** One cell in full. Every number stands beside the token that it belongs to. */
function Readout({ run, place, level }: { run: Run; place: Place; level: number }) {
  const [reading, lens] = [readingAt(place), lensName.value];
  const ids = reading ? [...new Set([...guesses(reading, level), followed.value ?? topId(reading)])] : [];
  return (
    <div class="readout">
      <p>
        At <b>{level === layerCount ? "the output" : levelName(level)}</b>, {titleOf(run, place)}
        {isReliable(lens, level) || ", where the lens is unreliable"}
      </p>
      <ul aria-label="Guesses in this cell">
        {ids.map((id) => {
          const measure = reading && measureOf(reading, lens, id, level);
          return (
            <li key={id}>
              <button
                type="button"
                aria-haspopup="dialog"
                onClick={(event) => openWordMenu(event.currentTarget, { id, label: run.label(id) })}
              >
                <bdi>{tokenName(run, id)}</bdi> <small>{measure ? spoken(measure) : "not a top guess"}</small>
              </button>
            </li>
          );
        })}
      </ul>
    </div>
  );
}

function cellContents(run: Run, place: Place, level: number) {
  const [reading, lens] = [readingAt(place), lensName.value];
  if (!reading) return { "aria-label": "not read" };
  const top = topId(reading, level);
  const name = tokenName(run, top);
  const same = (a: number, b: number) => wordOf(run, lens, a) === wordOf(run, lens, b);
  const wanted = followed.value ?? topId(reading);
  const target = measureOf(
    reading,
    lens,
    guesses(reading, level).find((id) => same(id, wanted)) ?? wanted,
    level,
  );
  const leads = target?.rank === 1;
  const lasts = [level - 1, level + 1].some((other) => other in LEVELS && same(top, topId(reading, other)));
  // Outside the guesses, only a pinned token is known at every cell.
  const tint = leads
    ? 0.3 + 0.7 * target.weight
    : target?.rank || followed.value !== null
      ? 0.35 * (target?.weight ?? 0)
      : 0;
  return {
    "aria-label": `${name}, ${spoken(measureOf(reading, lens, top, level) as Measure)}`,
    "data-rank": (followed.value !== null && !leads && target?.rank) || undefined,
    class: leads ? "leads" : lasts ? "lasts" : undefined,
    style: { "--tint": tint.toFixed(2) },
    children: name,
  };
}

export function GridTable({ run, row, columns }: Props) {
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const firstInView = useSignal(0);
  const chosenLevel = useSignal(layerCount);
  const pointed = useSignal<Cell | null>(null);

  const levels = LEVELS.filter(
    (level) => showsEveryLayer.value || isReliable(lensName.value, level),
  ).reverse();
  const { track, index } = selected.value;
  const isSelected = (place: Place) => isPrompt(place.track) === isPrompt(track) && place.index === index;
  const active = {
    column: Math.max(columns.findIndex(isSelected), 0),
    level: levels.includes(chosenLevel.value) ? chosenLevel.value : layerCount,
  };
  const start = Math.max(Math.min(firstInView.value, columns.length - 1) - SPARE, 0);
  const drawn = columns.slice(start, start + Math.ceil(Math.min(innerWidth, WIDEST) / COLUMN) + 2 * SPARE);
  const cellId = ({ column, level }: Cell) => `${id}-${column}-${level}`;

  useEffect(() => {
    const box = scroller.current as HTMLElement;
    const left = active.column * COLUMN;
    const room = box.clientWidth - AXIS - COLUMN;
    if (left < box.scrollLeft || left > box.scrollLeft + room)
      box.scrollLeft = left - COLUMN * Math.floor(room / COLUMN / 2);
  }, [active.column]);

  /** The ladder above changes its height with the token, and not every browser then keeps the grid in place. */
  function choose({ column, level }: Cell) {
    const top = () => scroller.current?.getBoundingClientRect().top ?? 0;
    const before = top();
    [picked.value, chosenLevel.value, pointed.value] = [columns[column], level, null];
    requestAnimationFrame(() => scrollBy(0, top() - before));
  }

  function openMenu(table: HTMLElement) {
    const reading = readingAt(columns[active.column]);
    const token = reading && topId(reading, active.level);
    const cell = document.getElementById(cellId(active)) ?? undefined;
    if (token !== undefined) openWordMenu(table, { id: token, label: run.label(token) }, cell);
  }

  function onKeyDown(event: KeyboardEvent) {
    const { column, level } = active;
    const at = levels.indexOf(level);
    const moves: Record<string, Partial<Cell>> = {
      ArrowLeft: { column: Math.max(column - 1, 0) },
      ArrowRight: { column: Math.min(column + 1, columns.length - 1) },
      ArrowUp: { level: levels[at - 1] ?? level },
      ArrowDown: { level: levels[at + 1] ?? level },
      Home: { column: 0 },
      End: { column: columns.length - 1 },
    };
    const opens = event.key === "Enter" || event.key === " ";
    if (!(opens || event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (opens) return openMenu(event.currentTarget as HTMLElement);
    const next = { ...active, ...moves[event.key] };
    choose(next);
    if (next.level !== level) document.getElementById(cellId(next))?.scrollIntoView({ block: "nearest" });
  }

  function cellOf({ target }: Event): Cell | null {
    const { column, level } = (target as Element).closest<HTMLElement>("[data-column]")?.dataset ?? {};
    return column ? { column: Number(column), level: Number(level ?? active.level) } : null;
  }

  function onClick(event: MouseEvent) {
    const cell = cellOf(event);
    if (cell && cellId(cell) === cellId(active)) openMenu(event.currentTarget as HTMLElement);
    else if (cell) choose(cell);
  }

  const shown = pointed.value && columns[pointed.value.column] ? pointed.value : active;
  return (
    <div class={`sheet ${row}`} style={{ "--column": `${COLUMN}px`, "--axis": `${AXIS}px` }}>
      {columns[shown.column] && <Readout run={run} place={columns[shown.column]} level={shown.level} />}
      <div
        ref={scroller}
        class="scroller"
        onScroll={(event) => (firstInView.value = Math.ceil(event.currentTarget.scrollLeft / COLUMN))}
      >
        <div style={{ width: `${AXIS + columns.length * COLUMN}px`, paddingLeft: `${start * COLUMN}px` }}>
          <table
            // biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: a grid is a table that takes keys
            role="grid"
            tabIndex={0}
            style={{ width: `${AXIS + drawn.length * COLUMN}px` }}
            aria-label={`${TITLES[row]} grid`}
            aria-colcount={columns.length + 1}
            aria-activedescendant={drawn[active.column - start] && cellId(active)}
            onKeyDown={onKeyDown}
            onClick={onClick}
            onPointerOver={(event) => (pointed.value = event.pointerType === "mouse" ? cellOf(event) : null)}
            onPointerLeave={() => (pointed.value = null)}
          >
            <thead>
              <tr>
                <th scope="col">Layer</th>
                {drawn.map((place, at) => (
                  <th
                    key={start + at}
                    scope="col"
                    class={isPrompt(place.track) ? "given" : undefined}
                    data-column={start + at}
                    data-part={
                      place.track !== columns[start + at - 1]?.track || start + at === firstInView.value
                        ? isPrompt(place.track)
                          ? "reading"
                          : "writing"
                        : undefined
                    }
                    aria-colindex={start + at + 2}
                    aria-label={titleOf(run, place)}
                    aria-selected={start + at === active.column}
                  >
                    {tokenName(run, tokenAt(place)?.id ?? 0)}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {levels.map((level) => (
                <tr key={level} class={isReliable(lensName.value, level) ? undefined : "faded"}>
                  <th scope="row">{spanOf([level])}</th>
                  {drawn.map((place, at) => (
                    <td
                      key={start + at}
                      id={cellId({ column: start + at, level })}
                      data-column={start + at}
                      data-level={level}
                      data-active={(start + at === active.column && level === active.level) || undefined}
                      {...cellContents(run, place, level)}
                    />
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </div>
    </div>
  );
}
