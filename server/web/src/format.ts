// Numbers and times as people read them.

/** With at most so many significant digits. */
export function number(value: number, digits = 4): string {
  if (Number.isNaN(value)) return "NaN";
  if (!Number.isFinite(value)) return value > 0 ? "+Inf" : "-Inf";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 10 ** Math.max(digits, 6))) {
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  }
  const rounded = size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));
  return size >= 10_000 && Number.isInteger(rounded) ? integer(rounded) : String(rounded);
}

const GROUPED = new Intl.NumberFormat("en-US");

export function integer(value: bigint | number): string {
  return GROUPED.format(value);
}

const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

/** "2.5k", "40M", "1B". */
export function compact(value: bigint | number): string {
  return COMPACT.format(value).replace("K", "k");
}

/** "1 point", "2,000 points". */
export function count(value: bigint | number, noun: string, plural = `${noun}s`): string {
  return `${integer(value)} ${Number(value) === 1 ? noun : plural}`;
}

/** "Step 7", "Steps 8–15". */
export function steps(first: bigint, last: bigint): string {
  return first === last ? `Step ${integer(first)}` : `Steps ${integer(first)}–${integer(last)}`;
}

/** What is not quite none or all never looks so. */
export function percent(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

export function bytes(size: bigint | number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(size), 1)) / 10), 3);
  return `${number(Number(size) / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

/** "2h 5m": the largest `parts` units, less those that are zero. */
export function duration(ms: bigint | number, parts = 2): string {
  const size = Math.abs(Number(ms));
  const seconds = size < 60_000 || parts > 2 ? (size % 60_000) / 1000 : Math.floor((size % 60_000) / 1000);
  const amounts = [Math.floor(size / 86_400_000), Math.floor(size / 3_600_000) % 24, Math.floor(size / 60_000) % 60];
  const all = [...amounts, parts > 2 ? seconds : Number(seconds.toFixed(parts - 1))];
  const first = all.findIndex((amount) => amount > 0);
  const words = all.flatMap((amount, i) => (amount > 0 && i < first + parts ? `${amount}${"dhms".charAt(i)}` : []));
  return words.length === 0 ? "0s" : (ms < 0 ? "-" : "") + words.join(" ");
}

export function ago(timeMs: bigint): string {
  const ms = Date.now() - Number(timeMs);
  return ms < 60_000 ? "just now" : `${duration(ms, 1)} ago`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** In the reader's time zone. */
export function time(timeMs: bigint): string {
  const date = new Date(Number(timeMs));
  return Number.isNaN(date.getTime()) ? `${timeMs} ms` : CLOCK.format(date);
}

export function shape(sizes: readonly (bigint | number)[]): string {
  return sizes.length === 0 ? "scalar" : sizes.join(" × ");
}

/** "non_finite_loss" as "Non-finite loss". */
export function words(identifier: string): string {
  const text = identifier.toLowerCase().replace("non_", "non-").replaceAll("_", " ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Leaves out the middle, since names differ most at their ends. */
export function shorten(text: string, length: number): string {
  const characters = Array.from(text);
  if (characters.length <= length) return text;
  const head = Math.floor(length / 3);
  return `${characters.slice(0, head).join("")}…${characters.slice(head + 1 - length).join("")}`;
}
