import type { MessageInitShape } from "@bufbuild/protobuf";
import type { SelectionSchema, TensorStats } from "@proto/query";

import { readZoom } from "../../charts/settings.ts";
import { selectSteps } from "../../charts/timeline.ts";
import { type Span, spanOf } from "../../plot/span.ts";
import { matcher } from "../../search.ts";
import type { Route } from "../../state/route.ts";
import { PROBE, roleName } from "./summary.ts";

const HIGHEST_RANK = 2n ** 20n - 1n;

/** The steps, rank and attempt that the whole view is about. */
export interface Scope {
  zoom?: Span;
  /** The steps of all the tensors. */
  whole?: Span;
  /** Chooses the rank and the attempt, at any step. */
  source: { rank?: number; attemptId?: string };
  selection: MessageInitShape<typeof SelectionSchema>;
}

export function readScope(route: Route, attemptId: string | undefined, tensors: TensorStats[]): Scope {
  const [zoom, typed] = [readZoom(route), route.integer("rank")];
  const rank = typed !== undefined && typed >= 0n && typed <= HIGHEST_RANK ? Number(typed) : undefined;
  const whole = spanOf(tensors.flatMap((tensor) => [tensor.firstStep, tensor.lastStep]));
  const source = { rank, attemptId };
  return { zoom, whole, source, selection: { ...source, ...(zoom && selectSteps(zoom)) } };
}

export const roleId = ({ role }: TensorStats) => roleName(role).toLowerCase();

/** The names that match, and the names that have probes. A probe goes by the name of its tensor. */
export function chooseTensors(tensors: TensorStats[], query: string, role: string) {
  const matches = matcher(query);
  const chosen = tensors.filter((tensor) => !role || roleId(tensor) === role).map(({ name }) => name);
  const base = (name: string) => (name.endsWith(PROBE) ? name.slice(0, -PROBE.length) : name);
  return {
    names: [...new Set(chosen.map(base))].filter((name) => matches(name)),
    probed: new Set(chosen.filter((name) => name.endsWith(PROBE)).map(base)),
  };
}
