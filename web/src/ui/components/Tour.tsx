/** A few steps, each of which points at one part of the page. It never starts by itself. */

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { manifest } from "../site";

const STOPS = [
  {
    part: ".replies",
    text: "These are real replies from a small language model. Pick any word to look inside it.",
  },
  {
    part: ".sliders",
    text: "Drag a slider. It nudges the model partway through its layers, and the steered reply changes. The prompt stays the same.",
  },
  {
    part: ".inside",
    text: "The ladder shows what each layer leans towards. Read it upwards to see the word take shape, and press any word on it to do more.",
  },
  {
    part: ".ask",
    text: "Type anything here and press Generate. The model downloads once, and runs on your own device.",
  },
].filter(({ part }) => part !== ".sliders" || manifest.sliders.length > 0);

export function Tour() {
  const at = useSignal<number | null>(null);
  const [opener, next] = [useRef<HTMLButtonElement>(null), useRef<HTMLButtonElement>(null)];
  const stop = at.value === null ? undefined : STOPS[at.value];

  useEffect(() => {
    const part = stop && document.querySelector(stop.part);
    next.current?.focus({ preventScroll: true });
    part?.classList.add("toured");
    part?.scrollIntoView({ block: "nearest" });
    return () => part?.classList.remove("toured");
  }, [stop, next]);

  function close() {
    at.value = null;
    opener.current?.focus();
  }

  const step = (at.value ?? 0) + 1;
  return (
    <div class="aside">
      <button ref={opener} type="button" class="quiet" onClick={() => (at.value = 0)}>
        Take the short tour
      </button>
      {stop && (
        <div
          class="tour"
          role="dialog"
          aria-label="Tour"
          onKeyDown={(event) => event.key === "Escape" && close()}
        >
          <p role="status">{stop.text}</p>
          <small>
            {step} of {STOPS.length}
          </small>
          <button type="button" class="quiet" onClick={close}>
            Skip
          </button>
          <button
            ref={next}
            type="button"
            class="primary"
            onClick={step < STOPS.length ? () => (at.value = step) : close}
          >
            {step < STOPS.length ? "Next" : "Done"}
          </button>
        </div>
      )}
    </div>
  );
}
