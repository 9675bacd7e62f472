import { QueryService, type TensorStats } from "@proto/query";
import { TensorRole } from "@proto/tensor";
import { useMemo } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { periodFor, type RunFacts } from "../../api/run_facts.ts";
import { ranksOf } from "../../charts/feed.ts";
import { zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { matcher } from "../../search.ts";
import { change, useRoute } from "../../state/route.ts";
import { IntegerField, Search, Segmented, ZoomChip } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Snippet } from "../../ui/notices.tsx";
import { Histograms } from "./histograms.tsx";
import { LayerMap } from "./layer_map.tsx";
import { readScope } from "./scope.ts";
import { PROBE, roleName } from "./summary.ts";
import { SummaryTable } from "./summary_table.tsx";

const HOW_TO_LOG = `outfeed.torch.watch(model, run)  # every layer's output and gradient
run.log_tensor("fc1/output", x, step=step)  # or one at a time`;

const roleId = ({ role }: TensorStats) => roleName(role).toLowerCase();

export function TensorsView({ facts }: { facts: RunFacts }) {
  const route = useRoute();
  const { attemptId } = facts;

  const { data, error } = useCall(
    QueryService.method.getTensorStats,
    { run: facts.run.name, selection: { attemptId } },
    2 * periodFor(facts),
  );
  const scope = useMemo(() => readScope(route, attemptId, data?.tensors ?? []), [route, attemptId, data]);
  const [query, role] = [route.text("q"), route.text("role")];
  const { names, probed } = useMemo(() => {
    const matches = matcher(query);
    const chosen = (data?.tensors ?? []).filter((tensor) => !role || roleId(tensor) === role).map(({ name }) => name);
    const base = (name: string) => (name.endsWith(PROBE) ? name.slice(0, -PROBE.length) : name);
    return {
      names: [...new Set(chosen.map(base))].filter((name) => matches(name)),
      probed: new Set(chosen.filter((name) => name.endsWith(PROBE)).map(base)),
    };
  }, [data, query, role]);

  if (!data) return error ? <ErrorNotice error={error} /> : <Loading />;
  if (data.tensors.length === 0) {
    return (
      <Empty title="No tensors yet">
        <p>Log activations, gradients or weights to see where a model goes wrong.</p>
        <Snippet code={HOW_TO_LOG} />
      </Empty>
    );
  }
  const roles = [...new Set(data.tensors.map(roleId))];
  const shown = new Set(names);
  const activation = data.tensors.find(({ name, role }) => role === TensorRole.ACTIVATION && shown.has(name));
  const selected = shown.has(route.text("tensor")) ? route.text("tensor") : (activation?.name ?? names[0]);
  return (
    <>
      <div class="toolbar sticky">
        <Search parameter="q" label="Filter tensors" />
        {roles.length > 1 && (
          <Segmented
            label="Role"
            value={role}
            options={[
              { value: "", text: "All" },
              ...roles.map((value) => ({ value, text: `${format.words(value)}s` })),
            ]}
            onChange={(value) => change({ role: value })}
          />
        )}
        {ranksOf(facts) > 1 && <IntegerField parameter="rank" label="Rank" placeholder="All ranks" />}
        {scope.zoom && (
          <ZoomChip text={format.steps(scope.zoom.low, scope.zoom.high)} onClear={() => zoomTo(undefined)} />
        )}
      </div>
      <ErrorNotice error={error} />
      {selected === undefined ? (
        <Empty title="No tensor matches the filter" />
      ) : (
        <div class="stack">
          <LayerMap {...{ facts, scope, names, probed, selected }} />
          <Histograms {...{ facts, scope, names }} name={selected} />
          <SummaryTable {...{ facts, scope, names, selected }} all={data.tensors} />
        </div>
      )}
    </>
  );
}
