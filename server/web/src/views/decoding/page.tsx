// Decodes a file that the user drops on the page.

import { DecodeService, type ModelInfo } from "@proto/decode";
import { useEffect, useMemo, useState } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { ONCE } from "../../api/poll.ts";
import * as format from "../../format.ts";
import { change, useRoute } from "../../state/route.ts";
import { Store, useStore } from "../../state/store.ts";
import { useAction } from "../../ui/action.ts";
import { Icon } from "../../ui/icon.tsx";
import { ErrorNotice, Notice } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { useTitle } from "../../ui/title.ts";
import { type EmissionsFile, guessFormat, readEmissions, readVocabulary, rowOf } from "./emissions.ts";
import { DecodeForm, FileButton, type VocabularyFile } from "./form.tsx";
import { readOptions, smallInteger } from "./options.ts";
import { Results } from "./results.tsx";
import { sample } from "./sample.ts";

// They outlast a visit to another view.
const emissions = new Store<EmissionsFile | undefined>(undefined);
const vocabularyFile = new Store<VocabularyFile | undefined>(undefined);

const NO_MODELS: ModelInfo[] = [];

function show(file: EmissionsFile): void {
  emissions.set(file);
  change({ row: undefined, path: undefined, from: undefined, to: undefined });
}

function showSample(): void {
  const { file, tokens } = sample();
  vocabularyFile.set(undefined);
  change({ characters: tokens.join(""), kind: "probs", blank: "0", model: undefined });
  show(file);
}

/** Whether a file is being dragged over the window. */
function useDrop(onFile: (file: File) => void): boolean {
  const [dragging, setDragging] = useState(false);
  useEffect(() => {
    const abort = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      const handle = (event: DragEvent) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        setDragging(type === "dragover");
        if (type === "drop" && event.dataTransfer.files[0]) onFile(event.dataTransfer.files[0]);
      };
      addEventListener(type, handle, { signal: abort.signal });
    }
    return () => abort.abort();
  }, [onFile]);
  return dragging;
}

function Workbench({ file, onVocabulary }: { file: EmissionsFile; onVocabulary: (file?: File) => void }) {
  const route = useRoute();
  const vocabulary = useStore(vocabularyFile);
  const listed = useCall(DecodeService.method.listModels, {}, ONCE);
  const models = listed.data?.models ?? NO_MODELS;
  const row = Math.max(0, Math.min(smallInteger(route, "row") ?? 0, file.rows - 1));
  const matrix = useMemo(() => rowOf(file, row), [file, row]);
  const options = readOptions(
    route,
    models,
    useMemo(() => guessFormat(matrix), [matrix]),
  );
  const characters = route.text("characters");
  const tokens = useMemo(
    () => vocabulary?.tokens ?? (characters ? Array.from(characters) : undefined),
    [vocabulary, characters],
  );
  const size = `${format.count(matrix.frames, "frame")} of ${format.count(matrix.classes, "class", "classes")}`;
  return (
    <div class="stack">
      <Panel title={file.name} note={size}>
        <DecodeForm {...{ options, models, vocabulary, onVocabulary }} rows={file.rows} />
      </Panel>
      <ErrorNotice error={listed.error} />
      {listed.data && <Results matrix={matrix} options={options} tokens={tokens} />}
    </div>
  );
}

export function DecodePage() {
  useTitle("Decoder");
  const file = useStore(emissions);
  const { busy, failure, start } = useAction();
  const open = (dropped: File) => start(async () => show(await readEmissions(dropped)));
  const openVocabulary = (chosen?: File) =>
    start(async () => {
      vocabularyFile.set(chosen && { name: chosen.name, tokens: await readVocabulary(chosen) });
      if (chosen) change({ characters: undefined });
    });
  const dragging = useDrop(open);
  return (
    <div class={dragging ? "dragging" : ""}>
      <div class="page-heading">
        <h1>Decoder</h1>
        <span class="muted">{busy ? "Reading the file…" : "Nothing is stored"}</span>
        {file && (
          <span class="push">
            <FileButton onFile={open}>Open another file</FileButton>
          </span>
        )}
      </div>
      {failure && <Notice tone="danger">{failure}</Notice>}
      {file ? (
        <Workbench file={file} onVocabulary={openVocabulary} />
      ) : (
        <section class="drop-zone">
          <Icon name="upload" />
          <h2>Drop a CTC model's output here</h2>
          <p class="muted">
            A .npy, CSV or JSON file with a row for each frame and a column for each class. You will see the best
            hypotheses, and their alignment over the emissions.
          </p>
          <div class="toolbar">
            <FileButton primary onFile={open}>
              Choose a file
            </FileButton>
            <button type="button" class="button" onClick={() => start(showSample)}>
              Try an example
            </button>
          </div>
        </section>
      )}
    </div>
  );
}
