/** What can be done with a word on a rung or in the grid: push it, remove it, swap it or pin it. */

import { signal, useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { messageOf } from "../format";
import { tokenName } from "../lens/names";
import { manifest } from "../site";
import { model } from "../state/engine";
import { isPinned, togglePin } from "../state/view";
import { applyEdit, pushWord, spelledAsInPrompt, swapWord } from "../state/words";

interface Opened {
  anchor: HTMLElement;
  token?: { id: number; label: string };
  beside: Element;
}

const WORD = /^ ?[\p{L}\p{N}][\p{L}\p{M}\p{N}'’-]*$/u;
const MARGIN = 8;

const opened = signal<Opened | null>(null);

/** Without a token, the menu asks for the word. It stands by `beside`, and gives the focus back to `anchor`. */
export function openWordMenu(anchor: HTMLElement, token?: Opened["token"], beside: Element = anchor): void {
  opened.value = { anchor, token, beside };
}

/** Under its word, or above where the window ends too soon. */
function place(menu: HTMLElement, beside: Element) {
  const { left, top, bottom } = beside.getBoundingClientRect();
  const height = menu.offsetHeight;
  const y = bottom + height + MARGIN < innerHeight ? bottom + 4 : top - height - 4;
  menu.style.left = `clamp(${MARGIN}px, ${left}px, 100% - ${menu.offsetWidth + MARGIN}px)`;
  menu.style.top = `${scrollY + Math.max(y, MARGIN)}px`;
}

const pushedSlider = () => document.querySelector<HTMLElement>(".slider.on input");
const newestEdit = () => document.querySelector<HTMLElement>(".edits [data-newest]");

function showChart(id: number) {
  const chart = document.querySelector(`.curve[data-token="${id}"]`);
  chart?.querySelector("button")?.focus({ preventScroll: true });
  chart?.scrollIntoView({ block: "center" });
}

function WordField({ name, label }: { name: string; label: string }) {
  return (
    <label>
      {label} <input name={name} autocomplete="off" autocapitalize="none" />
    </label>
  );
}

function Menu({ of }: { of: Opened }) {
  const { anchor, token, beside } = of;
  const menu = useRef<HTMLDivElement>(null);
  const refusal = useSignal("");
  const isWord = !!manifest.words && (!token || WORD.test(token.label));
  const title = token
    ? `“${isWord ? token.label.trim() : tokenName({ label: () => token.label }, token.id)}”`
    : "Swap or remove a word";

  useLayoutEffect(() => {
    const element = menu.current as HTMLElement;
    element.showPopover();
    const follow = () => beside.isConnected && place(element, beside);
    follow();
    element.querySelector<HTMLElement>("button, input")?.focus();
    addEventListener("resize", follow);
    return () => removeEventListener("resize", follow);
  }, []);

  function close() {
    if (opened.value !== of) return;
    opened.value = null;
    // A tap elsewhere has put the focus where the visitor wants it.
    if (document.activeElement !== document.body && !menu.current?.contains(document.activeElement)) return;
    (anchor.isConnected ? anchor : document.querySelector<HTMLElement>('.ladder [tabindex="0"]'))?.focus({
      preventScroll: true,
    });
  }

  function act(action: (word: string, other: string) => void) {
    const typed = (name: string) =>
      menu.current?.querySelector<HTMLInputElement>(`[name=${name}]`)?.value ?? "";
    try {
      action(token?.label ?? spelledAsInPrompt(typed("word")), typed("other"));
    } catch (error) {
      refusal.value = messageOf(error);
      return;
    }
    close();
  }

  const steering =
    (action: Parameters<typeof act>[0], control: () => HTMLElement | null) => (event: Event) => {
      event.preventDefault();
      act(action);
      if (opened.value) return;
      setTimeout(() => {
        // The new reply replaces the rungs, so the focus goes to what now holds the word.
        control()?.focus({ preventScroll: true });
        // Before the model is loaded, the replies say that the change must wait.
        if (!model.value)
          document.querySelector(".replies, .no-replies")?.scrollIntoView({ block: "nearest" });
      });
    };

  function pin(id: number, label: string) {
    // The grid shows a pin in its own colours.
    const isInGrid = anchor.closest(".grid");
    act(() => togglePin(id, label));
    if (isPinned(id) && !isInGrid) setTimeout(() => showChart(id));
  }

  return (
    <div
      ref={menu}
      class="word-menu"
      popover="auto"
      role="dialog"
      aria-label={title}
      tabIndex={-1}
      onToggle={({ newState }) => newState === "closed" && close()}
      onFocusOut={({ relatedTarget }) =>
        relatedTarget && !menu.current?.contains(relatedTarget as Node) && close()
      }
    >
      <form onSubmit={steering(swapWord, newestEdit)}>
        {token ? <bdi class="word-title">{title}</bdi> : <WordField name="word" label="The word" />}
        {token && isWord && (
          <button type="button" onClick={steering(pushWord, pushedSlider)}>
            Push <small>make it a slider</small>
          </button>
        )}
        {isWord && (
          <>
            <button type="button" onClick={steering((word) => applyEdit({ word }), newestEdit)}>
              Remove <small>from the prompt too</small>
            </button>
            <div class="word-entry">
              <WordField name="other" label="Swap for" />
              <button type="submit">Swap</button>
            </div>
          </>
        )}
        {token && (
          <button type="button" onClick={() => pin(token.id, token.label)}>
            {isPinned(token.id) ? "Unpin" : "Pin"} <small>follow it through the layers</small>
          </button>
        )}
        <p role="status">{refusal.value}</p>
      </form>
    </div>
  );
}

export function WordMenu() {
  return opened.value && <Menu key={opened.value} of={opened.value} />;
}
