// Y axes. They hold any doubles, from 5e-324 to 1.8e308.

import * as format from "../format.ts";
import type { Tick } from "./ticks.ts";

export interface ValueScale {
  /** From 0 at the bottom to 1 at the top. NaN if the value has no place on the scale. */
  place: (value: number) => number;
  ticks: (heightPx: number) => Tick[];
}

const TICK_GAP_PX = 34;
const MARGIN = 0.05;

const bounded = (value: number) => Math.max(-Number.MAX_VALUE, Math.min(value, Number.MAX_VALUE));

/** About `count` round values from `low` to `high`. */
function roundValues(low: number, high: number, count: number): number[] {
  const rough = high / count - low / count;
  const power = Number(`1e${Math.floor(Math.log10(rough))}`);
  const interval = [1, 2, 5, 10].map((n) => n * power).find((candidate) => candidate >= rough * 0.85);
  if (!interval || !Number.isFinite(interval)) return [low, high];
  const first = Math.ceil(low / interval);
  return Array.from({ length: Math.floor(high / interval) - first + 1 }, (_, i) => (first + i) * interval);
}

/** In the notation of the axis's largest value, where that stays short. */
function label(value: number, largest: number, digits: number): string {
  const size = Math.abs(value);
  if (size >= 1e-4 && size < 1e-3 && largest >= 1e-3) return String(Number(value.toPrecision(digits)));
  const plain = size < 1000 || largest < 10_000 || largest >= 1e12 || digits > 4;
  return plain ? format.number(value, digits) : format.compact(value);
}

/** With the fewest digits that tell the values apart, and put each where it is. */
function ticksAt(values: number[], place: ValueScale["place"]): Tick[] {
  const exact = (digits: number) =>
    values.every((value) => Math.abs(place(Number(value.toPrecision(digits))) - place(value)) < 1e-3);
  const digits = [4, 6, 8, 10, 12, 14].find(exact) ?? 16;
  const largest = Math.max(...values.map(Math.abs));
  return values.map((value) => ({ at: place(value), label: label(value, largest, digits) }));
}

export function linearScale(min: number, max: number): ValueScale {
  const size = Math.max(Math.abs(min), Math.abs(max));
  const flat = max - min <= size * 1e-13;
  const margin = Math.max(flat ? size / 10 || 1 : max * MARGIN - min * MARGIN, 1e-322);
  const [low, high] = [bounded(min - margin), bounded(max + margin)];
  const place = (value: number) => (value / 2 - low / 2) / (high / 2 - low / 2);
  return { place, ticks: (px) => ticksAt(roundValues(low, high, Math.max(px / TICK_GAP_PX, 2)), place) };
}

/** For positive `min` and `max`. */
export function logScale(min: number, max: number): ValueScale {
  const decades = Math.log10(max) - Math.log10(min);
  const margin = decades < 1e-12 ? 0.5 : decades * MARGIN;
  const [low, high] = [Math.log10(min) - margin, Math.log10(max) + margin];
  const place = (value: number) => (value > 0 ? (Math.log10(value) - low) / (high - low) : NaN);
  const ticks = (heightPx: number) => {
    const room = Math.max(heightPx / TICK_GAP_PX, 2);
    if (high - low < 1) return ticksAt(roundValues(10 ** low, bounded(10 ** high), room), place);
    const stride = Math.ceil((high - low) / (room * 1.3));
    const leading = [
      [1, 2, 5],
      [1, 3],
    ].find((digits) => (high - low) * digits.length <= room * 1.3) ?? [1];
    const values = [];
    for (let power = Math.floor(low / stride) * stride; power <= high; power += stride) {
      values.push(...leading.map((digit) => Number(`${digit}e${power}`)));
    }
    return ticksAt(
      values.filter((value) => place(value) >= 0 && place(value) <= 1),
      place,
    );
  };
  return { place, ticks };
}

/** Logarithmic on both sides of zero, and linear within `near` of it. */
export function signedLogScale(min: number, max: number, near: number): ValueScale {
  const warp = (value: number) => Math.asinh(bounded(value / near));
  const inner = linearScale(warp(min), warp(max));
  const place = (value: number) => inner.place(warp(value));
  const ticks = (heightPx: number) => {
    const values = [0];
    for (const sign of [1, -1]) {
      let last = 0;
      for (let power = Math.floor(Math.log10(near)); power <= 308; ++power) {
        const value = sign * Number(`1e${power}`);
        if (Math.abs(place(value) - place(last)) * heightPx >= TICK_GAP_PX * 0.7) values.push((last = value));
      }
    }
    return ticksAt(
      values.filter((value) => place(value) >= 0 && place(value) <= 1).sort((a, b) => a - b),
      place,
    );
  };
  return { place, ticks };
}
