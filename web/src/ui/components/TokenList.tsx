/** Tokens to choose from by mouse, touch or arrow keys. The whole list is one stop for the Tab key. */

import { useEffect, useId, useRef } from "preact/hooks";
import { visible } from "../format";
import { partingOf, type RowName, type Run } from "../state/run";
import { type Place, picked, selected } from "../state/view";

interface Props {
  run: Run;
  row: RowName;
  label: string;
  /** "text" flows as the reply does. "columns" labels a heat map, and starts with the prompt. */
  layout: "text" | "columns";
}

/** Scrolls the token's own box only: the page stays where it is. */
function reveal(token: Element) {
  const box = token.closest(".scroller");
  if (!box) return;
  const [inner, outer] = [token.getBoundingClientRect(), box.getBoundingClientRect()];
  const beyond = (start: number, end: number) => Math.min(start, 0) || Math.max(end, 0);
  box.scrollBy(
    beyond(inner.left - outer.left, inner.right - outer.right),
    beyond(inner.top - outer.top, inner.bottom - outer.bottom),
  );
}

/** Its leading space stays outside the highlight, which would otherwise break across lines. */
function Word({ text }: { text: string }) {
  const space = /^ \S/.test(text) ? " " : "";
  return (
    <>
      {space}
      <span>{text.slice(space.length)}</span>
    </>
  );
}

export function TokenList({ run, row, label, layout }: Props) {
  const id = useId();
  const list = useRef<HTMLDivElement>(null);
  const prompt = layout === "columns" ? run.tracks.prompt.tokens : [];
  const tokens = [...prompt, ...(run.tracks[row]?.tokens ?? [])];
  const placeOf = (at: number): Place =>
    at < prompt.length ? { track: "prompt", index: at } : { track: row, index: at - prompt.length };
  const { track, index } = selected.value;
  const active = track !== "prompt" ? prompt.length + index : layout === "columns" ? index : -1;
  const parting = partingOf(run, row === "plain" ? "steered" : row);

  useEffect(() => {
    const token = list.current?.children[active];
    if (token) reveal(token);
  }, [active]);

  function onKeyDown(event: KeyboardEvent) {
    const from = Math.min(active, tokens.length - 1);
    const moves = { ArrowLeft: from - 1, ArrowUp: from - 1, ArrowRight: from + 1, ArrowDown: from + 1 };
    const to = { ...moves, Home: 0, End: tokens.length - 1, Enter: from, " ": from }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    picked.value = placeOf(Math.max(0, Math.min(to, tokens.length - 1)));
  }

  function onClick(event: MouseEvent) {
    const at = (event.target as Element).closest<HTMLElement>("[data-at]")?.dataset.at;
    if (at) picked.value = placeOf(Number(at));
  }

  return (
    <div
      ref={list}
      class={`tokens ${layout}`}
      role="listbox"
      tabIndex={0}
      aria-label={label}
      aria-orientation="horizontal"
      aria-activedescendant={tokens[active] && `${id}-${active}`}
      onKeyDown={onKeyDown}
      onClick={onClick}
    >
      {tokens.map((token, at) => {
        const step = at - prompt.length;
        const name = visible(run.label(token.id));
        const kind =
          step < 0
            ? "given"
            : parting < 0 || step < parting
              ? "shared"
              : step === parting
                ? "parting"
                : "parted";
        const notes = [
          kind === "parting" && "where the replies part",
          token.guarded && "chosen by the loop guard",
        ];
        return (
          // biome-ignore lint/a11y/useFocusableInteractive: the list keeps the focus, and names its active token
          <span
            key={at}
            id={`${id}-${at}`}
            class={token.guarded ? `${kind} guarded` : kind}
            role="option"
            data-at={at}
            aria-selected={at === active}
            aria-label={[name, ...notes].filter(Boolean).join(", ")}
          >
            {layout === "text" ? <Word text={token.text} /> : name}
          </span>
        );
      })}
    </div>
  );
}
