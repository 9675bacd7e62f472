import type { Progress } from "@proto/overview";

import * as format from "./format.ts";

/** A run's config: each value as text, under the dotted path of its key. */
export type Config = Map<string, string>;

// Browsers that have it keep the digits of a number that a double cannot hold, such as a seed.
const { rawJSON } = JSON as { rawJSON?: (source: string) => object };

export function readConfig(json: string): Config {
  const exact = new WeakSet<object>();
  const root: unknown = JSON.parse(json || "{}", (_, value: unknown, context?: { source?: string }) => {
    if (!rawJSON || Number.isSafeInteger(value) || !/^-?\d+$/.test(context?.source ?? "")) return value;
    const raw = rawJSON(context?.source ?? "");
    exact.add(raw);
    return raw;
  });
  const config: Config = new Map();
  const visit = (path: string[], value: unknown) => {
    const nested = typeof value === "object" && value !== null && !Array.isArray(value) && !exact.has(value);
    if (nested && (path.length === 0 || Object.keys(value).length > 0)) {
      for (const [key, inner] of Object.entries(value)) visit([...path, key], inner);
    } else {
      config.set(path.join("."), typeof value === "string" ? textOf(value) : JSON.stringify(value));
    }
  };
  visit([], root);
  return config;
}

/** Quoted only if it could be taken for something else, so that "1" and 1 differ. */
function textOf(value: string): string {
  return /^(true|false|null|-?[\d.]+(e[-+]?\d+)?|[[{"].*|)$/s.test(value) ? JSON.stringify(value) : value;
}

export function configKeys(configs: Config[]): string[] {
  return [...new Set(configs.flatMap((config) => [...config.keys()]))];
}

export function differs(configs: Config[], key: string): boolean {
  return configs.some((config) => config.get(key) !== configs[0]?.get(key));
}

/** For sorting: numbers as numbers. */
export function sortKey(value: string | undefined): string | number | undefined {
  return value === undefined || Number.isNaN(Number(value)) ? value : Number(value);
}

/** Config keys that say how long a run is to be, the surest first. Others, such as warmup.steps, say something else. */
const TOTALS = [
  "max_steps",
  "total_steps",
  "num_training_steps",
  "train_steps",
  "max_iters",
  "num_steps",
  "steps",
  "max_epochs",
  "num_train_epochs",
  "num_epochs",
  "n_epochs",
  "epochs",
].flatMap((key) => ["", "train.", "training.", "trainer."].map((prefix) => prefix + key));

/** How far a run has come, if its config says how long it is to be. */
export function shareDone({ lastStep, lastEpoch }: Progress, config: Config) {
  for (const key of TOTALS) {
    const [done, total] = [key.endsWith("epochs") ? lastEpoch : lastStep, Number(config.get(key))];
    const share = Number(done) / total;
    if (total > 0 && share >= 0 && share <= 1) return { share, text: `${format.percent(share)} of ${key}` };
  }
  return undefined;
}
