/** The `ref` of a button that goes away when it is pressed. Otherwise the keyboard would lose its place. */
export function handFocusOn(button: HTMLElement | null) {
  return () => {
    if (document.activeElement === button) document.querySelector<HTMLElement>(".ask .primary")?.focus();
  };
}
