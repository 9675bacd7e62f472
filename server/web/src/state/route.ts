// All that decides what is shown is in the address, as #/VIEW?PARAMETERS, so any view can be shared.

import { Store, useStore } from "./store.ts";

/** Undefined, false and the empty string remove a parameter. */
export type Changes = Record<string, string | number | bigint | boolean | readonly string[] | undefined>;

export class Route {
  constructor(
    readonly view: string,
    private readonly parameters: URLSearchParams,
  ) {}

  static parse(hash: string): Route {
    const [, view = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
    return new Route(view || "runs", new URLSearchParams(query));
  }

  text(name: string): string {
    return this.parameters.get(name) ?? "";
  }

  list(name: string): string[] {
    return [...new Set(this.parameters.getAll(name))];
  }

  flag(name: string): boolean {
    return this.text(name) === "1";
  }

  /** Undefined unless it is a whole number. */
  integer(name: string): bigint | undefined {
    return /^-?\d{1,30}$/.test(this.text(name)) ? BigInt(this.text(name)) : undefined;
  }

  /** The first of the choices, unless it is another of them. */
  choice<const T extends string>(name: string, choices: readonly [T, ...T[]]): T {
    return choices.find((choice) => choice === this.text(name)) ?? choices[0];
  }

  with(changes: Changes): Route {
    const parameters = new URLSearchParams(this.parameters);
    for (const [name, value] of Object.entries(changes)) {
      parameters.delete(name);
      if (value === undefined || value === false || value === "") continue;
      const values = typeof value === "object" ? value : [value === true ? "1" : String(value)];
      for (const each of values) parameters.append(name, each);
    }
    return new Route(this.view, parameters);
  }

  get href(): string {
    const query = this.parameters.toString().replaceAll("%2F", "/");
    return `#/${this.view}${query && "?"}${query}`;
  }
}

const current = new Store(Route.parse(""));

export function readAddress(): void {
  current.set(Route.parse(location.hash));
}

export function useRoute(): Route {
  return useStore(current);
}

export function link(view: string, parameters: Changes = {}): string {
  return new Route(view, new URLSearchParams()).with(parameters).href;
}

/** Changes parameters of the view. With "push", the browser's Back button undoes it. */
export function change(changes: Changes, entry: "push" | "replace" = "replace"): void {
  const next = current.get().with(changes);
  if (next.href === current.get().href) return;
  current.set(next);
  history[`${entry}State`](null, "", next.href);
}

/** Adds an item to a list parameter, or takes it out. */
export function toggle(name: string, item: string): void {
  const items = current.get().list(name);
  change({ [name]: items.includes(item) ? items.filter((other) => other !== item) : [...items, item] });
}
