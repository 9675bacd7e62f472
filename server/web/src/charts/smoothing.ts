import type { Bucket, Line } from "./line.ts";

/** For each bucket, the decaying average of those before it, and their weight. */
function pasts(buckets: Bucket[], decay: (steps: number) => number): { average: number; weight: number }[] {
  let [average, weight] = [0, 0];
  return buckets.map(({ firstStep, drawn }, i) => {
    weight *= decay(Math.abs(Number(firstStep - (buckets[i - 1]?.firstStep ?? firstStep))));
    const past = { average, weight };
    weight += 1;
    average = average * (1 - 1 / weight) + drawn / weight;
    return past;
  });
}

function spacing({ buckets }: Line): number {
  const [first, last] = [buckets[0], buckets.at(-1)];
  return first && last && first !== last ? Number(last.firstStep - first.firstStep) / (buckets.length - 1) : 1;
}

/**
 * Draws each line through a moving average. It looks both ways, so it does not lag. Weights fall by `factor` with each
 * bucket of the coarsest line, so lines that agree still agree, however long their runs are.
 */
export function smooth(lines: Line[], factor: number): void {
  const unit = Math.max(1, ...lines.map(spacing));
  const decay = (steps: number) => factor ** (steps / unit);
  for (const line of lines) {
    const finite = line.buckets.filter((bucket) => Number.isFinite(bucket.drawn));
    const [before, after] = [pasts(finite, decay), pasts(finite.toReversed(), decay).reverse()];
    finite.forEach((bucket, i) => {
      const parts = [before[i], after[i], { average: bucket.drawn, weight: 1 }].flatMap((part) => part ?? []);
      const total = parts.reduce((sum, { weight }) => sum + weight, 0);
      bucket.drawn = parts.reduce((sum, { average, weight }) => sum + average * (weight / total), 0);
    });
  }
}
