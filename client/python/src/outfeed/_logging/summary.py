"""The server's tensor summary, computed with numpy for tensors that are not sent whole."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outfeed._base.api import BINS_PER_OCTAVE, messages
from outfeed._base.arrays import Array

_CHUNK = 1 << 16  # Elements at a time, so that the temporaries stay small.


def summarize(array: Array, real_rows: NDArray[np.bool_] | None = None) -> Any:
    """A TensorSummary of the rows that are flagged, or of all."""
    summary = messages.TensorSummary(mean=math.nan, std=math.nan, min=math.nan, max=math.nan)
    low, high = math.inf, -math.inf
    bins: Counter[int] = Counter()
    with np.errstate(all="ignore"):
        for values in _chunks(array, real_rows):
            finite = _finite(values)
            summary.count += values.size
            if finite.size < values.size:
                summary.nan_count += int(np.count_nonzero(np.isnan(values)))
                summary.pos_inf_count += int(np.count_nonzero(values == math.inf))
                summary.neg_inf_count += int(np.count_nonzero(values == -math.inf))
            if finite.size:
                low, high = min(low, float(finite.min())), max(high, float(finite.max()))
                nonzero = finite[finite != 0]
                summary.zero_count += finite.size - nonzero.size
                bins.update(_count_bins(nonzero))
        if low <= high:
            summary.min, summary.max = low, high
            summary.mean, summary.std = _moments(map(_finite, _chunks(array, real_rows)), low, high)

    histogram = summary.histogram
    for key, count in sorted(bins.items()):
        (histogram.negative_bins if key & 1 else histogram.positive_bins).append(key >> 1)
        (histogram.negative_counts if key & 1 else histogram.positive_counts).append(count)
    return summary


def _chunks(array: Array, real_rows: NDArray[np.bool_] | None) -> Iterator[NDArray[np.float64]]:
    flat = array.data.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        if real_rows is not None:
            chunk = chunk[real_rows[np.arange(start, start + chunk.size) // (flat.size // len(real_rows))]]
        yield Array(array.dtype, chunk).to_float64()


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _count_bins(nonzero: NDArray[np.float64]) -> dict[int, int]:
    """Counts by twice the bin, plus one if negative."""
    if not nonzero.size:
        return {}
    fraction, exponent = np.frexp(np.abs(nonzero))  # The fraction is in [0.5, 1).
    keys = 2 * (BINS_PER_OCTAVE * (exponent - 2) + (fraction * (2 * BINS_PER_OCTAVE)).astype(np.int32)) + (nonzero < 0)
    first = int(keys.min())
    counts = np.bincount(keys - first)
    occupied = np.flatnonzero(counts)
    return dict(zip((occupied + first).tolist(), counts[occupied].tolist(), strict=True))


def _moments(chunks: Iterator[NDArray[np.float64]], low: float, high: float) -> tuple[float, float]:
    # Scaled by a power of two so that no square overflows or vanishes, and centred so that nothing cancels.
    scale = 2.0 ** -max(-1000, min(1000, math.frexp(max(-low, high))[1]))
    centre = (low * scale + high * scale) / 2
    count, mean, squares = 0, 0.0, 0.0
    for values in chunks:
        if values.size:
            offsets = values * scale - centre
            chunk_mean = float(offsets.mean())
            offsets -= chunk_mean
            shift, total = chunk_mean - mean, count + values.size
            squares += float(np.square(offsets, out=offsets).sum()) + shift * shift * count * values.size / total
            mean += shift * values.size / total
            count = total
    return min(max((centre + mean) / scale, low), high), min(math.sqrt(squares / count) / scale, max(-low, high))
