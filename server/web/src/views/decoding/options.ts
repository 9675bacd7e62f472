// How a file is to be decoded. All but the vocabulary is in the address.

import { DecodeMethod, EmissionKind } from "@proto/ctc";
import type { ModelInfo } from "@proto/decode";

import { clamp } from "../../plot/span.ts";
import type { Route } from "../../state/route.ts";

export const KINDS = { logits: EmissionKind.LOGITS, log_probs: EmissionKind.LOG_PROBS, probs: EmissionKind.PROBS };
export const METHODS = { beam: DecodeMethod.BEAM, greedy: DecodeMethod.GREEDY, tensorflow: DecodeMethod.TENSORFLOW };
export const DEFAULT_BEAM = 16;
export const DEFAULT_PATHS = 5;

const INT32 = { low: -(2n ** 31n), high: 2n ** 31n - 1n };

export interface Options {
  model?: ModelInfo;
  kind: EmissionKind;
  /** As given: a negative one counts from the end. */
  blank: number;
  /** Those of the two that neither the user nor the model gave. */
  guessed: string[];
  method: keyof typeof METHODS;
  beamWidth: number;
  topPaths: number;
}

export function smallInteger(route: Route, name: string): number | undefined {
  const value = route.integer(name);
  return value === undefined ? undefined : Number(clamp(value, INT32));
}

export function readOptions(route: Route, models: ModelInfo[], guess: Pick<Options, "kind" | "blank">): Options {
  const model = models.find(({ name }) => name === route.text("model"));
  const named = route.choice("kind", ["", "logits", "log_probs", "probs"]);
  const kind = named ? KINDS[named] : model?.kind || undefined;
  const blank = model?.blank ?? smallInteger(route, "blank");
  return {
    model,
    kind: kind ?? guess.kind,
    blank: blank ?? guess.blank,
    guessed: [kind === undefined ? "kind" : [], blank === undefined ? "blank" : []].flat(),
    method: route.choice("method", ["beam", "greedy", "tensorflow"]),
    beamWidth: smallInteger(route, "beam") ?? DEFAULT_BEAM,
    topPaths: smallInteger(route, "paths") ?? DEFAULT_PATHS,
  };
}
