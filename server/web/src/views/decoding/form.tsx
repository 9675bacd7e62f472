import type { ModelInfo } from "@proto/decode";
import type { ComponentChildren } from "preact";

import * as format from "../../format.ts";
import { change } from "../../state/route.ts";
import { IntegerField, Select, TextField } from "../../ui/controls.tsx";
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
  const type = (characters: string) => {
    onVocabulary();
    change({ characters });
  };
  const suffix = (field: string) => (guessed.includes(field) ? " (a guess)" : "");
  return (
    <div class="decode-form">
      {models.length > 0 && (
        <Field label="Model">
          <Select
            label="Model"
            value={model?.name ?? ""}
            options={[["", "None"], ...models.map(({ name }) => name)]}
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
          options={{ logits: "Logits", log_probs: "Log-probabilities", probs: "Probabilities" }}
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
          options={{ beam: "Beam", greedy: "Greedy", tensorflow: "TensorFlow" }}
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
            onText={type}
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
