/** The section around the grid of layers by tokens: which reply it shows, and which token it follows. */

import { useSignal } from "@preact/signals";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { tokenName } from "../lens/names";
import { templatePositions } from "../lens/template";
import { absenceOf } from "../state/recorded";
import { promptFor, type RowName, type Run, rowsOf, TITLES } from "../state/run";
import { inUse } from "../state/sliders";
import { charted, followed, gridInView, isPinned, type Place, readingAt, togglePin } from "../state/view";
import { GridTable } from "./GridTable";
import { EveryLayer } from "./Inside";
import { Switch } from "./Switch";

function follow(id: number | null, run: Run) {
  if (id !== null && !isPinned(id)) togglePin(id, run.label(id));
  followed.value = id;
}

function Contents({ run }: { run: Run }) {
  const wanted = useSignal<RowName | null>(null);
  const showsTemplate = useSignal(false);
  // A pushed word leads in nearly every cell of its reply, which hides all else.
  const first =
    wanted.value ?? (inUse(run.settings.strengths).some(({ word }) => word) ? "plain" : "steered");
  const row = run.tracks[first] ? first : "plain";

  const placesOf = (track: Place["track"] | undefined) =>
    (track && run.tracks[track]?.tokens.map((_, index) => ({ track, index }))) ?? [];
  const template = useMemo(() => new Set(templatePositions(run, run.tracks.prompt)), [run.tracks.prompt]);
  const prompt = placesOf(promptFor(run, row)).filter(
    ({ index }) => showsTemplate.value || !template.has(index),
  );
  // Off screen it is left empty while a reply streams, so that it costs the reply nothing.
  const columns = run.streaming && !gridInView.value ? [] : [...prompt, ...placesOf(row)];
  const unread = columns.find((place) => !readingAt(place));

  return (
    <>
      <div class="grid-controls">
        <Switch
          legend="Reply"
          options={rowsOf(run).map((each) => [each, TITLES[each]])}
          value={row}
          choose={(each) => (wanted.value = each)}
        />
        <Switch<number | null>
          legend="Follow"
          options={[
            [null, "each output"],
            ...charted.value.map(({ id }): [number, string] => [id, tokenName(run, id)]),
          ]}
          value={followed.value}
          choose={(id) => follow(id, run)}
        />
      </div>
      <GridTable run={run} row={row} columns={columns} />
      <div class="grid-controls">
        <EveryLayer />
        {template.size > 0 && (
          <label class="tick">
            <input
              type="checkbox"
              checked={showsTemplate.value}
              onChange={(event) => (showsTemplate.value = event.currentTarget.checked)}
            />
            Show the chat template’s {template.size} tokens
          </label>
        )}
        {unread && (
          <small class="absent">
            {run.settings.fast
              ? "Fast mode reads only the tokens that you pick."
              : absenceOf(run, unread.track)}
          </small>
        )}
      </div>
    </>
  );
}

export function Grid({ run }: { run: Run }) {
  const section = useRef<HTMLElement>(null);
  useEffect(() => {
    const watcher = new IntersectionObserver((entries) => {
      gridInView.value = entries.at(-1)?.isIntersecting ?? false;
    });
    if (section.current) watcher.observe(section.current);
    return () => watcher.disconnect();
  }, []);

  return (
    <section ref={section} class="chapter grid" aria-labelledby="grid-title">
      <h2 id="grid-title">Every token at once</h2>
      <p class="lead">
        Each column is one ladder. Colour shows where its output was already among the guesses, or follows one
        word through the whole reply.
      </p>
      <Contents run={run} />
    </section>
  );
}
