// The best hypotheses, and the alignment of the chosen one.

import type { Hypothesis } from "@proto/ctc";
import { DecodeService } from "@proto/decode";
import { useCallback, useMemo } from "preact/hooks";

import { call } from "../../api/call.ts";
import { ONCE, usePoll } from "../../api/poll.ts";
import { RampKey } from "../../charts/keys.tsx";
import { readZoom, zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { change, useRoute } from "../../state/route.ts";
import { ZoomChip } from "../../ui/controls.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Measured, Panel } from "../../ui/panel.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { EmissionMap } from "./emission_map.tsx";
import { type Matrix, MOST_CLASSES, probabilities, tensorOf } from "./emissions.ts";
import { METHODS, type Options, smallInteger } from "./options.ts";

interface Candidate {
  /** Its place from 1; or 0 for the given transcript. */
  place: number;
  hypothesis: Hypothesis;
}

const NO_TOKENS: Hypothesis["tokens"] = [];

function Hypotheses({ candidates, chosen, scored }: { candidates: Candidate[]; chosen?: Candidate; scored: boolean }) {
  const best = Math.max(...candidates.map(({ hypothesis }) => hypothesis.logProb));
  const columns: Column<Candidate>[] = [
    { title: "", kind: "number", cell: ({ place }) => <span class="muted">{place || "Given"}</span> },
    {
      title: "Text",
      kind: "rest",
      cell: ({ place, hypothesis: { text, labels } }) => (
        <button
          type="button"
          class="link transcript"
          aria-pressed={place === chosen?.place}
          onClick={() => change({ path: String(place) })}
        >
          {text || labels.join(" ") || <em class="muted">empty</em>}
        </button>
      ),
    },
    {
      title: "Relative",
      kind: "optional",
      cell: ({ hypothesis }) => <progress value={Math.exp(hypothesis.logProb - best) || 0} />,
    },
    { title: "Probability", kind: "number", cell: ({ hypothesis }) => format.number(Math.exp(hypothesis.logProb), 3) },
    { title: "log P", kind: "number", cell: ({ hypothesis }) => format.number(hypothesis.logProb, 5) },
  ];
  if (scored)
    columns.push({
      title: "Score",
      kind: "number",
      cell: ({ place, hypothesis }) => place > 0 && format.number(hypothesis.score, 5),
    });
  return (
    <Table
      label="Hypotheses"
      rows={candidates}
      columns={columns}
      keyOf={({ place }) => String(place)}
      classOf={(row) => (row === chosen ? "selected" : "")}
    />
  );
}

export function Results({ matrix, options, tokens }: { matrix: Matrix; options: Options; tokens?: string[] }) {
  const route = useRoute();
  const { model, kind, blank, method, beamWidth, topPaths } = options;
  const [modelName, modelTokens, text] = [model?.name, model?.vocabulary?.tokens, route.text("text")];
  const input = useMemo(() => {
    const vocabulary = tokens && !modelTokens?.length ? { tokens } : undefined;
    return {
      emissions: tensorOf(matrix),
      format: { model: modelName, kind, blank: model?.blank === undefined ? blank : undefined, vocabulary },
    };
  }, [matrix, modelName, modelTokens, model?.blank, kind, blank, tokens]);

  const decode = useCallback(
    async (signal: AbortSignal) => {
      const search = method === "greedy" ? {} : { beamWidth, topPaths };
      const request = { ...input, options: { method: METHODS[method], ...search } };
      return (await call(DecodeService.method.decode, request, signal)).hypotheses;
    },
    [input, method, beamWidth, topPaths],
  );
  const align = useCallback(
    async (signal: AbortSignal) => {
      if (!text) return undefined;
      const request = { ...input, transcript: { text } };
      const { alignment } = await call(DecodeService.method.align, request, signal);
      // Summed over all its alignments, as the hypotheses' are.
      return alignment && { ...alignment, logProb: (await call(DecodeService.method.score, request, signal)).logProb };
    },
    [input, text],
  );
  const [decoded, aligned] = [usePoll(decode, ONCE), usePoll(align, ONCE)];
  const candidates = [
    ...(aligned.data && !aligned.error ? [{ place: 0, hypothesis: aligned.data }] : []),
    ...(decoded.error ? [] : (decoded.data ?? [])).map((hypothesis, i) => ({ place: i + 1, hypothesis })),
  ];
  const chosen = candidates.find(({ place }) => place === smallInteger(route, "path")) ?? candidates[0];

  const shown = useMemo(() => probabilities(matrix, kind), [matrix, kind]);
  const blankClass = blank < 0 ? blank + matrix.classes : blank;
  const names = modelTokens?.length ? modelTokens : tokens;
  const nameOf = useCallback(
    (label: number) => (label === blankClass ? "blank" : (names?.[label]?.replaceAll(" ", "␣") ?? String(label))),
    [names, blankClass],
  );
  const zoom = useMemo(() => readZoom(route), [route]);
  return (
    <>
      <ErrorNotice error={decoded.error ?? aligned.error} />
      {!decoded.error && (
        <Panel title="Best hypotheses" stale={decoded.pending} note="Choose one to see its alignment">
          {!decoded.data && <Loading />}
          {decoded.data?.length === 0 && <p class="blank">The lexicon allows no hypothesis.</p>}
          {candidates.length > 0 && (
            <Hypotheses
              candidates={candidates}
              chosen={chosen}
              scored={candidates.some(({ place, hypothesis }) => place > 0 && hypothesis.score !== hypothesis.logProb)}
            />
          )}
        </Panel>
      )}
      <Panel
        title="Alignment over the emissions"
        stale={decoded.pending}
        note={
          matrix.classes > MOST_CLASSES && `The ${MOST_CLASSES} likeliest of ${format.integer(matrix.classes)} classes`
        }
        controls={zoom && <ZoomChip text={`Frames ${zoom.low}–${zoom.high}`} onClear={() => zoomTo(undefined)} />}
      >
        <Measured>
          {(width) => (
            <EmissionMap
              {...{ nameOf, zoom, width }}
              probabilities={shown}
              tokens={chosen?.hypothesis.tokens ?? NO_TOKENS}
              blank={blankClass}
            />
          )}
        </Measured>
        <div class="key">
          <span class="key-lead hint">Frames run from left to right. Drag to zoom.</span>
          <RampKey kind="sequential" low="0" high="1" />
          <span class="key-item">
            <span class="aligned-key" />
            Aligned label
          </span>
        </div>
      </Panel>
    </>
  );
}
