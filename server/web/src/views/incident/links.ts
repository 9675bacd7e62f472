import type { RunInfo } from "../../api/run_info.ts";
import { greatest, least } from "../../plot/span.ts";
import { link } from "../../state/route.ts";

const STEPS_BEFORE = 100n;
const STEPS_AFTER = 20n;

/** The charts, or the tensors, around a step of an attempt, even if a restart has logged those steps again. */
export function linkAround(
  { run, progress, details }: RunInfo,
  attemptId: string,
  step: bigint,
  tensor?: string,
): string {
  const attempt = attemptId !== details.attempts.at(-1)?.id && attemptId;
  const from = greatest(step - STEPS_BEFORE, least(progress?.firstStep ?? step, step));
  const to = least(step + STEPS_AFTER, greatest(progress?.lastStep ?? step, step));
  return link(tensor === undefined ? "charts" : "tensors", { run: run.name, attempt, from, to, tensor });
}
