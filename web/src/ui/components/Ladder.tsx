/** Every layer's top guesses at one step, as a table, with the output at the top. */

import { useMemo } from "preact/hooks";
import { percent } from "../format";
import { headingAt, type Rung, rungsAt, surpriseAt } from "../lens/rungs";
import { problem } from "../state/problem";
import { type Run, TITLES } from "../state/run";
import { type Place, readingAt, tokenAt } from "../state/view";

const TERMS = { "first leads": "The decision layer", settles: "The settled layer" };

function RungRow({ rung, startsFading }: { rung: Rung; startsFading: boolean }) {
  const [top, ...others] = rung.guesses;
  const classes = [rung.faded && "faded", top.isFinal && "final", rung.steered && "entry"];
  return (
    <tr class={classes.filter(Boolean).join(" ")}>
      <th scope="row">
        {rung.level === 0 ? <abbr title="embedding">{rung.name}</abbr> : rung.name}
        {rung.faded && <span class="unseen"> (unreliable)</span>}
        {rung.steered && <span class="unseen"> (steering enters)</span>}
      </th>
      <td class="top">
        <i style={{ width: `${(100 * top.probability).toFixed(1)}%` }} />
        <div>
          <bdi>{top.text}</bdi>
          {rung.milestone && <mark title={TERMS[rung.milestone]}>{rung.milestone}</mark>}
          <small>{percent(top.probability)}</small>
        </div>
      </td>
      <td class="others">
        {rung.steered && <mark aria-hidden="true">steering enters</mark>}
        {startsFading && <span aria-hidden="true">↓ the lens is unreliable here</span>}
        {others.map(({ id, text, isFinal }) => (
          <bdi key={id} class={isFinal ? "final" : undefined}>
            {text}{" "}
          </bdi>
        ))}
      </td>
    </tr>
  );
}

export function Ladder({ run, place }: { run: Run; place: Place }) {
  // A streaming reply keeps redrawing this, but its rungs seldom change.
  const rungs = useMemo(
    () =>
      rungsAt(run, place)?.map((rung, at, all) => (
        <RungRow key={rung.level} rung={rung} startsFading={rung.faded && !all[at - 1]?.faded} />
      )),
    [readingAt(place), run.settings],
  );
  const surprise = surpriseAt(run, place);
  const absence =
    run.live === null
      ? "This run was not recorded through this lens. Press Generate to read it."
      : "Reading the layers…";
  return (
    <div class={`ladder ${place.track}`}>
      <h3>
        <b>{TITLES[place.track]}</b> {headingAt(run, place)}
      </h3>
      {rungs ? (
        <table aria-label={`${TITLES[place.track]} ladder`}>
          <thead>
            <tr>
              <th scope="col">Layer</th>
              <th scope="col">Top guess</th>
              <th scope="col" class="others">
                Runners-up
              </th>
            </tr>
          </thead>
          <tbody>{rungs}</tbody>
        </table>
      ) : (
        <p class="absent">{tokenAt(place) && !problem.value && absence}</p>
      )}
      {surprise && <p class="surprise">{surprise}</p>}
    </div>
  );
}
