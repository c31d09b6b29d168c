import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

interface Props<T> {
  legend: string;
  options: [value: T, label: ComponentChildren][];
  value: T;
  choose(value: T): void;
}

/** One of a few choices, all in view. */
export function Switch<T>({ legend, options, value, choose }: Props<T>) {
  const name = useId();
  return (
    <div class="switch" role="radiogroup" aria-labelledby={name}>
      <span id={name}>{legend}</span>
      {options.map(([option, label]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => choose(option)} />
          {label}
        </label>
      ))}
    </div>
  );
}
