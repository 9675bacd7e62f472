import { LINE_COLOURS } from "../plot/colours.ts";
import { Store, useStore } from "./store.ts";

const KEY = "outfeed-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

/** The colours of theme.css, for canvases. */
export interface Palette {
  dark: boolean;
  surface: string;
  text: string;
  muted: string;
  grid: string;
  danger: string;
  fault: string;
  warning: string;
  lines: string[];
}

function chosenTheme(): string | null {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null; // The browser may forbid storage.
  }
}

function apply(dark: boolean): Palette {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  const colour = (name: string) => style.getPropertyValue(`--${name}`);
  return {
    dark,
    surface: colour("surface"),
    text: colour("text"),
    muted: colour("muted"),
    grid: colour("grid"),
    danger: colour("danger"),
    fault: colour("fault"),
    warning: colour("warning-mark"),
    lines: Array.from({ length: LINE_COLOURS }, (_, i) => colour(`line-${i}`)),
  };
}

const wanted = () => (chosenTheme() ?? (system.matches ? "dark" : "light")) === "dark";
const palette = new Store(apply(wanted()));
system.addEventListener("change", () => palette.set(apply(wanted())));

export function usePalette(): Palette {
  return useStore(palette);
}

/** Switching to the system's theme goes back to following the system. */
export function switchTheme(): void {
  const dark = !palette.get().dark;
  palette.set(apply(dark));
  try {
    if (dark === system.matches) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, dark ? "dark" : "light");
  } catch {
    // The choice then lasts until the page is left.
  }
}
