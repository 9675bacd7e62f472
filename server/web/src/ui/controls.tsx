import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

import { change, type Changes, useRoute } from "../state/route.ts";
import { Icon, type IconName } from "./icon.tsx";

export function IconButton(props: { icon: IconName; label: string; pressed?: boolean; onClick: () => void }) {
  const { icon, label, pressed, onClick } = props;
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} aria-pressed={pressed} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

/** Edits a parameter of the address. `also` is changed along with it. */
export function Search({ parameter, label, also }: { parameter: string; label: string; also?: Changes }) {
  return (
    <label class="search" title="Every word must match. * stands for any text, and -word leaves out.">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        aria-keyshortcuts="/"
        placeholder={label}
        spellcheck={false}
        value={useRoute().text(parameter)}
        onInput={(event) => change({ ...also, [parameter]: event.currentTarget.value })}
      />
    </label>
  );
}

/** Switches a parameter of the address. */
export function Toggle({ parameter, children }: { parameter: string; children: ComponentChildren }) {
  const on = useRoute().flag(parameter);
  return (
    <button type="button" class="button" aria-pressed={on} onClick={() => change({ [parameter]: !on })}>
      {children}
    </button>
  );
}

export interface Option<T> {
  value: T;
  text: string;
  disabled?: boolean;
}

interface Choice<T> {
  label: string;
  value: T;
  options: readonly Option<T>[];
  onChange: (value: T) => void;
}

export function Segmented<T extends string>({ label, value, options, onChange }: Choice<T>) {
  const name = useId();
  return (
    <div class="segmented" role="radiogroup" aria-label={label}>
      {options.map((option) => (
        <label key={option.value}>
          <input
            type="radio"
            name={name}
            checked={option.value === value}
            disabled={option.disabled}
            onChange={() => onChange(option.value)}
          />
          {option.text}
        </label>
      ))}
    </div>
  );
}

export function Select<T extends string>({ label, value, options, onChange }: Choice<T>) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
      {options.map((option) => (
        <option key={option.value} value={option.value} disabled={option.disabled}>
          {option.text}
        </option>
      ))}
    </select>
  );
}

/** Edits a whole number in the address. It is a text field, since a number field would round a large step. */
export function IntegerField(props: { parameter: string; label: string; placeholder?: string }) {
  const route = useRoute();
  const text = route.text(props.parameter);
  return (
    <input
      type="text"
      class="integer"
      inputMode="numeric"
      aria-label={props.label}
      aria-invalid={text !== "" && route.integer(props.parameter) === undefined}
      placeholder={props.placeholder}
      value={text}
      onInput={(event) => change({ [props.parameter]: event.currentTarget.value.replace(/[,\s]/g, "") })}
    />
  );
}

export function ZoomChip({ text, onClear }: { text: string; onClear: () => void }) {
  return (
    <button type="button" class="button zoom-chip" aria-label={`Reset the zoom: ${text}`} onClick={onClear}>
      {text}
      <Icon name="close" />
    </button>
  );
}
