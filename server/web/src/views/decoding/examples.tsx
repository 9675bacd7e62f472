// A run's worst decodings, with their edits marked.

import { type Edit, EditKind } from "@proto/ctc";
import { type CtcExample, QueryService } from "@proto/query";
import { useMemo } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { periodFor, type RunInfo } from "../../api/run_info.ts";
import { type Bucket, bucketsOf } from "../../charts/line.ts";
import { sharedCursor, StepChart } from "../../charts/line_chart.tsx";
import * as format from "../../format.ts";
import { clamp, INT64 } from "../../plot/span.ts";
import { change, link, useRoute } from "../../state/route.ts";
import { IntegerField, Segmented, Select } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Snippet } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";

const HOW_TO_LOG =
  'run.log_ctc("eval", logits, references, step=step,\n            kind="logits", blank=0, vocabulary=vocabulary)';
const RATES = { cer: "Character error rate", wer: "Word error rate" };
const EDITS = { substitution: "Substituted", deletion: "Missed", insertion: "Inserted" };

/** The reference above the hypothesis. An edited space is made visible. */
function Pair({ kind, reference, hypothesis }: Pick<Edit, "kind" | "reference" | "hypothesis">) {
  if (kind === EditKind.MATCH) {
    // Word by word, so that long lines can wrap.
    return reference.split(/(?<= )/).map((part) => (
      <span class="pair">
        <span>{part}</span>
        <span>{part}</span>
      </span>
    ));
  }
  const visible = (text: string) => text.replace(/^ | $/g, "␣");
  return (
    <span class={`pair ${EditKind[kind].toLowerCase()}`} title={format.words(EditKind[kind])}>
      {reference ? <del>{visible(reference)}</del> : <span class="gap" />}
      {hypothesis ? <ins>{visible(hypothesis)}</ins> : <span class="gap" />}
    </span>
  );
}

function Example({ example, byWord, ranked }: { example: CtcExample; byWord: boolean; ranked: boolean }) {
  const [edits, size] = byWord
    ? [example.wordEdits, example.referenceWords]
    : [example.characterEdits, example.referenceCharacters];
  const space = { kind: EditKind.MATCH, reference: " ", hypothesis: " " };
  const alignment = byWord
    ? example.wordAlignment.flatMap((edit, i) => (i > 0 ? [space, edit] : edit))
    : example.characterAlignment;
  return (
    <li aria-label={`“${example.reference}” was decoded as “${example.hypothesis}”`}>
      <div class="pair sides muted" aria-hidden="true">
        <span>Truth</span>
        <span>Decoded</span>
      </div>
      <div class="alignment">
        {alignment.map((edit) => (
          <Pair {...edit} />
        ))}
        {example.failure && <p class="bad wrap">{example.failure}</p>}
      </div>
      <div class="score">
        <span>
          <strong>{format.count(edits, "edit")}</strong> <span class="muted">in {format.integer(size)}</span>
        </span>
        <span class="muted">
          {ranked && `rank ${example.rank}, `}batch row {format.integer(example.row)}
        </span>
      </div>
    </li>
  );
}

function Rates({ info, evaluation }: { info: RunInfo; evaluation: string }) {
  const request = {
    runs: [info.run.name],
    names: Object.keys(RATES).map((suffix) => `${evaluation}/${suffix}`),
    selection: { attemptId: info.attemptId },
    buckets: 400,
  };
  const { data } = useCall(QueryService.method.getCharts, request, periodFor(info));
  const charts = useMemo(() => data?.charts.map((chart) => ({ name: chart.name, buckets: bucketsOf(chart) })), [data]);
  const pick = (buckets: Bucket[]) => change({ step: buckets.find(({ x }) => x === sharedCursor.get())?.lastStep });
  return (
    <div class="columns even">
      {charts?.map((chart, i) => (
        <Panel title={Object.values(RATES)[i] ?? ""} note="Click a step for its examples">
          <StepChart {...chart} height={180} onPick={() => pick(chart.buckets)} />
        </Panel>
      ))}
    </div>
  );
}

function Examples({ info, evaluation, evaluations }: { info: RunInfo; evaluation: string; evaluations: string[] }) {
  const route = useRoute();
  const [step, unit] = [route.integer("step"), route.choice("by", ["character", "word"])];
  const request = {
    run: info.run.name,
    name: evaluation,
    selection: { attemptId: info.attemptId, lastStep: step && clamp(step, INT64) },
  };
  const { data, error, pending } = useCall(QueryService.method.getCtcExamples, request, periodFor(info));
  const controls = (
    <>
      <div class="key">
        {Object.entries(EDITS).map(([kind, text]) => (
          <span class="key-item">
            <span class={`edit-key ${kind}`} />
            {text}
          </span>
        ))}
      </div>
      {evaluations.length > 1 && (
        <Select label="Evaluation" value={evaluation} options={evaluations} onChange={(name) => change({ name })} />
      )}
      <IntegerField parameter="step" label="Up to step" placeholder="Latest step" />
      <Segmented
        label="Edits of"
        value={unit}
        options={{ character: "Characters", word: "Words" }}
        onChange={(by) => change({ by: by === "word" && by })}
      />
    </>
  );
  const waiting = data?.pendingEvaluations
    ? `; ${format.count(data.pendingEvaluations, "batch", "batches")} still to decode`
    : "";
  const note =
    data?.step !== undefined && `Step ${format.integer(data.step)}, of ${format.count(data.rows, "row")}${waiting}`;
  const longest = Math.max(
    0,
    ...(data?.examples ?? []).map((each) => each.reference.length + each.hypothesis.length / 2),
  );
  const ranked = data?.examples.some((example) => example.rank > 0) ?? false;
  return (
    <Panel title="Worst examples" stale={pending} note={note} controls={controls}>
      <ErrorNotice error={error} />
      {!data && !error && <Loading />}
      {data?.examples.length === 0 && (
        <p class="blank">
          {data.step === undefined ? "Nothing was decoded up to that step." : "Every row was decoded without fault."}
        </p>
      )}
      <ol class="examples" style={{ "--longest": longest }}>
        {data?.examples.map((example) => (
          <Example example={example} byWord={unit === "word"} ranked={ranked} />
        ))}
      </ol>
    </Panel>
  );
}

export function ExamplesView({ info }: { info: RunInfo }) {
  const evaluations = [...new Set(info.series.map((series) => series.ctcEvaluation))].filter(Boolean);
  const named = useRoute().text("name");
  const evaluation = evaluations.includes(named) ? named : evaluations[0];
  if (evaluation === undefined) {
    return (
      <Empty title="No CTC evaluations yet">
        <p>
          Log a model's output with the true transcripts. The server decodes it, and shows the error rates and the worst
          examples here.
        </p>
        <Snippet code={HOW_TO_LOG} />
        <a href={link("decode")}>Or decode a file</a>
      </Empty>
    );
  }
  return (
    <div class="stack spaced">
      <Rates info={info} evaluation={evaluation} />
      <Examples {...{ info, evaluation, evaluations }} />
    </div>
  );
}
