/** Tokens to choose from by mouse, touch or arrow keys. The whole list is one stop for the Tab key. */

import { useEffect, useId, useRef } from "preact/hooks";
import { signed } from "../format";
import { tokenName } from "../lens/names";
import type { Shading } from "../state/colouring";
import { isPrompt, partingOf, type RowName, type Run } from "../state/run";
import { picked, selected } from "../state/view";

interface Props {
  run: Run;
  row: RowName;
  label: string;
  shading?: Shading;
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

export function TokenList({ run, row, label, shading }: Props) {
  const id = useId();
  const list = useRef<HTMLDivElement>(null);
  const tokens = run.tracks[row]?.tokens ?? [];
  const active = isPrompt(selected.value.track) ? -1 : selected.value.index;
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
    picked.value = { track: row, index: Math.max(0, Math.min(to, tokens.length - 1)) };
  }

  function onClick(event: MouseEvent) {
    const at = (event.target as Element).closest<HTMLElement>("[data-at]")?.dataset.at;
    if (at) picked.value = { track: row, index: Number(at) };
  }

  return (
    <div
      ref={list}
      class={shading ? "tokens text shaded" : "tokens text"}
      role="listbox"
      tabIndex={0}
      aria-label={label}
      aria-orientation="horizontal"
      aria-activedescendant={tokens[active] && `${id}-${active}`}
      onKeyDown={onKeyDown}
      onClick={onClick}
    >
      {tokens.map((token, at) => {
        const kind = parting < 0 || at < parting ? "shared" : at === parting ? "parting" : "parted";
        const reading = shading?.(token);
        const notes = [
          kind === "parting" && "where the replies part",
          token.guarded && "chosen by the loop guard",
          reading && `reads ${signed(reading.excess)}`,
        ];
        return (
          // biome-ignore lint/a11y/useFocusableInteractive: the list keeps the focus, and names its active token
          <span
            key={at}
            id={`${id}-${at}`}
            class={token.guarded ? `${kind} guarded` : kind}
            role="option"
            data-at={at}
            data-shade={reading?.shade}
            aria-selected={at === active}
            aria-label={[tokenName(run, token.id), ...notes].filter(Boolean).join(", ")}
          >
            <Word text={token.text} />
          </span>
        );
      })}
    </div>
  );
}
