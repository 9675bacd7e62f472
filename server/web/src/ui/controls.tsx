import type { ComponentChildren, ComponentProps } from "preact";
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

type FieldProps = { parameter: string; label: string; onText?: (text: string) => void } & ComponentProps<"input">;

/** Edits a parameter of the address. `onText` takes the place of the plain change. */
export function TextField({ parameter, label, onText, ...attributes }: FieldProps) {
  const value = useRoute().text(parameter);
  const edit = onText ?? ((text: string) => change({ [parameter]: text }));
  const common = { type: "text", "aria-label": label, spellcheck: false, value } as const;
  return <input {...common} {...attributes} onInput={(event) => edit(event.currentTarget.value)} />;
}

/** For a whole number. A number field would round a large step. */
export function IntegerField(props: { parameter: string; label: string; placeholder?: string }) {
  const route = useRoute();
  const invalid = route.text(props.parameter) !== "" && route.integer(props.parameter) === undefined;
  const onText = (text: string) => change({ [props.parameter]: text.replace(/[,\s]/g, "") });
  return <TextField {...props} class="integer" inputMode="numeric" aria-invalid={invalid} onText={onText} />;
}

/** Edits the parameter q. `also` is changed along with it. */
export function Search({ label, also }: { label: string; also?: Changes }) {
  const onText = (q: string) => change({ ...also, q });
  return (
    <label class="search" title="Every word must match. * stands for any text, and -word leaves out.">
      <Icon name="search" />
      <TextField type="search" parameter="q" label={label} placeholder={label} aria-keyshortcuts="/" onText={onText} />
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

interface Choice {
  label: string;
  value: string;
  /** The values with their texts, or values that are their own texts. */
  options: Record<string, string> | (string | [value: string, text: string])[];
  onChange: (value: string) => void;
}

function entriesOf(options: Choice["options"]): [value: string, text: string][] {
  if (!Array.isArray(options)) return Object.entries(options);
  return options.map((option) => (typeof option === "string" ? [option, option] : option));
}

export function Segmented({ label, value, options, disabled, onChange }: Choice & { disabled?: string | false }) {
  const name = useId();
  return (
    <div class="segmented" role="radiogroup" aria-label={label}>
      {entriesOf(options).map(([option, text]) => (
        <label key={option}>
          <input
            type="radio"
            name={name}
            checked={option === value}
            disabled={option === disabled}
            onChange={() => onChange(option)}
          />
          {text}
        </label>
      ))}
    </div>
  );
}

export function Select({ label, value, options, onChange }: Choice) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {entriesOf(options).map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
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
