import { QueryService } from "@proto/query";
import { TensorRole } from "@proto/tensor";
import { useMemo } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { periodFor, ranksOf, type RunInfo } from "../../api/run_info.ts";
import { zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { change, useRoute } from "../../state/route.ts";
import { IntegerField, Search, Segmented, ZoomChip } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Snippet } from "../../ui/notices.tsx";
import { Histograms } from "./histograms.tsx";
import { LayerMap } from "./layer_map.tsx";
import { chooseTensors, readScope, roleId } from "./scope.ts";
import { SummaryTable } from "./summary_table.tsx";

const HOW_TO_LOG = `outfeed.torch.watch(model, run)  # every layer's output and gradient
run.log_tensor("fc1/output", x, step=step)  # or one at a time`;

export function TensorsView({ info }: { info: RunInfo }) {
  const route = useRoute();
  const { attemptId } = info;
  const { data, error } = useCall(
    QueryService.method.getTensorStats,
    { run: info.run.name, selection: { attemptId } },
    2 * periodFor(info),
  );
  const scope = useMemo(() => readScope(route, attemptId, data?.tensors ?? []), [route, attemptId, data]);
  const [query, role] = [route.text("q"), route.text("role")];
  const { names, probed } = useMemo(() => chooseTensors(data?.tensors ?? [], query, role), [data, query, role]);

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
        <Search label="Filter tensors" />
        {roles.length > 1 && (
          <Segmented
            label="Role"
            value={role}
            options={{ "": "All", ...Object.fromEntries(roles.map((id) => [id, `${format.words(id)}s`])) }}
            onChange={(value) => change({ role: value })}
          />
        )}
        {ranksOf(info) > 1 && <IntegerField parameter="rank" label="Rank" placeholder="All ranks" />}
        {scope.zoom && (
          <ZoomChip text={format.steps(scope.zoom.low, scope.zoom.high)} onClear={() => zoomTo(undefined)} />
        )}
      </div>
      <ErrorNotice error={error} />
      {selected === undefined ? (
        <Empty title="No tensor matches the filter" />
      ) : (
        <div class="stack">
          <LayerMap {...{ info, scope, names, probed, selected }} />
          <Histograms {...{ info, scope, names }} name={selected} />
          <SummaryTable {...{ info, scope, names, selected }} all={data.tensors} />
        </div>
      )}
    </>
  );
}
