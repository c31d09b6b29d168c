import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

const open = signal<string | null>(null);

/** A folded panel. The buttons of all drawers share one line, and one is open at a time. */
export function Drawer({ title, children }: { title: string; children: ComponentChildren }) {
  const id = useId();
  const isOpen = open.value === title;
  return (
    <>
      <button
        type="button"
        class="drawer-tab"
        aria-expanded={isOpen}
        aria-controls={id}
        onClick={() => (open.value = isOpen ? null : title)}
      >
        {title}
      </button>
      <section id={id} class="drawer" aria-label={title} hidden={!isOpen}>
        {isOpen && children}
      </section>
    </>
  );
}
