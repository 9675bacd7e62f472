import { configKeys, differs } from "../../config.ts";
import type { Route } from "../../state/route.ts";
import type { RunRow } from "./listing.ts";

const DEFAULT_VALUES = 3;
const DEFAULT_KEYS = 3;

/** Series and config keys that the table has, or could have, columns for. */
export interface Choice {
  values: string[];
  keys: string[];
}

/** The most widespread first. Times say little about a run, so they come last. */
export function candidates(listing: RunRow[]): Choice {
  const names = listing.flatMap(({ overview }) => overview?.latestValues.map((latest) => latest.name) ?? []);
  const weight = ([name, uses]: [string, string[]]) => (name.includes("time") ? 0 : uses.length);
  const values = [...Map.groupBy(names, (name) => name)].sort((a, b) => weight(b) - weight(a)).map(([name]) => name);
  return { values, keys: configKeys(listing.map((row) => row.config)) };
}

/** Those of the address; or else the usual series, and the config keys in which the runs that have them differ. */
export function chosen(route: Route, listing: RunRow[], offered: Choice): Choice {
  if (route.flag("columns")) return { values: route.list("value"), keys: route.list("key") };
  const configs = listing.map(({ config }) => config);
  const withKey = (key: string) => configs.filter((config) => config.has(key));
  const keys: string[] = [];
  for (const key of offered.keys) {
    if (keys.length < DEFAULT_KEYS && (listing.length === 1 || differs(withKey(key), key))) keys.push(key);
  }
  return { values: offered.values.slice(0, DEFAULT_VALUES), keys };
}
