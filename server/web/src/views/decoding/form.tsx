import type { ModelInfo } from "@proto/decode";
import type { ComponentChildren } from "preact";

import * as format from "../../format.ts";
import { change, useRoute } from "../../state/route.ts";
import { IntegerField, Select } from "../../ui/controls.tsx";
import { Icon } from "../../ui/icon.tsx";
import { DEFAULT_BEAM, DEFAULT_PATHS, KINDS, type Options } from "./options.ts";

export function FileButton(props: { primary?: boolean; onFile: (file: File) => void; children: ComponentChildren }) {
  return (
    <label class={props.primary ? "button primary" : "button"}>
      <input
        type="file"
        class="unseen"
        onChange={({ currentTarget: input }) => {
          if (input.files?.[0]) props.onFile(input.files[0]);
          input.value = "";
        }}
      />
      <Icon name="upload" />
      {props.children}
    </label>
  );
}

function Field({ label, grow, children }: { label: string; grow?: boolean; children: ComponentChildren }) {
  return (
    <div class={grow ? "field grow" : "field"}>
      <span aria-hidden="true">{label}</span>
      <div class="toolbar">{children}</div>
    </div>
  );
}

function TextField({
  parameter,
  label,
  placeholder,
  onEdit,
}: {
  parameter: string;
  label: string;
  placeholder: string;
  onEdit?: () => void;
}) {
  const edit = (value: string) => {
    onEdit?.();
    change({ [parameter]: value });
  };
  return (
    <input
      type="text"
      aria-label={label}
      placeholder={placeholder}
      spellcheck={false}
      value={useRoute().text(parameter)}
      onInput={(event) => edit(event.currentTarget.value)}
    />
  );
}

export interface VocabularyFile {
  name: string;
  tokens: string[];
}

interface Props {
  options: Options;
  models: ModelInfo[];
  rows: number;
  vocabulary?: VocabularyFile;
  /** Without a file, the typed characters take over. */
  onVocabulary: (file?: File) => void;
}

export function DecodeForm({ options, models, rows, vocabulary, onVocabulary }: Props) {
  const { model, kind, blank, guessed, method } = options;
  const kindTexts = { logits: "Logits", log_probs: "Log-probabilities", probs: "Probabilities" };
  const suffix = (field: string) => (guessed.includes(field) ? " (a guess)" : "");
  return (
    <div class="decode-form">
      {models.length > 0 && (
        <Field label="Model">
          <Select
            label="Model"
            value={model?.name ?? ""}
            options={[{ value: "", text: "None" }, ...models.map(({ name }) => ({ value: name, text: name }))]}
            onChange={(name) => change({ model: name })}
          />
        </Field>
      )}
      {rows > 1 && (
        <Field label={`Row, of ${format.integer(rows)}`}>
          <IntegerField parameter="row" label="Row" placeholder="0" />
        </Field>
      )}
      <Field label={`Kind${suffix("kind")}`}>
        <Select
          label="Kind"
          value={Object.entries(KINDS).find(([, each]) => each === kind)?.[0] ?? ""}
          options={Object.entries(kindTexts).map(([value, text]) => ({ value, text }))}
          onChange={(value) => change({ kind: value })}
        />
      </Field>
      {model?.blank === undefined && (
        <Field label={`Blank${suffix("blank")}`}>
          <IntegerField parameter="blank" label="Blank" placeholder={String(blank)} />
        </Field>
      )}
      <Field label="Method">
        <Select
          label="Method"
          value={method}
          options={[
            { value: "beam", text: "Beam" },
            { value: "greedy", text: "Greedy" },
            { value: "tensorflow", text: "TensorFlow" },
          ]}
          onChange={(value) => change({ method: value !== "beam" && value })}
        />
      </Field>
      {method !== "greedy" && (
        <>
          <Field label="Beam width">
            <IntegerField parameter="beam" label="Beam width" placeholder={String(DEFAULT_BEAM)} />
          </Field>
          <Field label="Hypotheses">
            <IntegerField parameter="paths" label="Hypotheses" placeholder={String(DEFAULT_PATHS)} />
          </Field>
        </>
      )}
      {!model?.vocabulary?.tokens.length && (
        <Field label="Vocabulary" grow>
          <TextField
            parameter="characters"
            label="Vocabulary"
            placeholder={
              vocabulary
                ? `${vocabulary.name}: ${format.count(vocabulary.tokens.length, "token")}`
                : "One character a class, in order"
            }
            onEdit={onVocabulary}
          />
          <FileButton onFile={onVocabulary}>From a file</FileButton>
        </Field>
      )}
      <Field label="Transcript to align" grow>
        <TextField parameter="text" label="Transcript to align" placeholder="Optional" />
      </Field>
    </div>
  );
}
