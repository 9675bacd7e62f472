"""The server's tensor summary, computed where a PyTorch tensor lives."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from outfeed._base.api import BINS_PER_OCTAVE, DTYPE, messages
from outfeed._base.arrays import Array, Snapshot, snapshot, to_array
from outfeed._logging.summary import summarize

_HOST_CHUNK = 1 << 19  # Elements at a time: with their temporaries, they fit the last level of cache.
_DEVICE_CHUNK = 1 << 23
_WORTH_A_CHECKSUM = 1 << 14
# The top 14 bits of a float32 are its sign, its exponent and the 5 bits of fraction that choose its bin.
_KEY_SHIFT = 18
_KEYS_PER_SIGN = 1 << 13
_FLOAT32_BIAS = 127
# Likewise the top 17 bits of a float64, in which no narrower type's value is denormal.
_WIDE_KEYS_PER_SIGN = 1 << 16
_FLOAT64_BIAS = 1023
_WIDE_INFINITY = 2047 * BINS_PER_OCTAVE
_LANES = 32  # Copies of the table, since a GPU adds to one counter in turn, and half a ReLU's values share theirs.
_NARROW_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# The device's table of counts begins with these, and goes on with the positive bins and the negative ones.
_ZERO, _NAN, _POS_INF, _NEG_INF, _FIRST_BIN = range(5)


def dtype_name(tensor: torch.Tensor) -> str:
    name = str(tensor.dtype).removeprefix("torch.")
    return name if name in DTYPE.numbers else "float32"


def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements, contiguous without a copy if they were only transposed or channels-last."""
    if tensor.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))


class Summary(NamedTuple):
    """`read` gives the TensorSummary message, and waits for the `parts` if they are still on a device."""

    read: Callable[[], Any]
    parts: tuple[Snapshot, ...] = ()


def take_summary(tensor: torch.Tensor, extremes: Sequence[float] | None = None) -> Summary:
    """Of a detached, strided, real tensor as it is now. `extremes` are its minimum and maximum, if they are known."""
    if tensor.is_cpu:
        message = _summarize_on_host(tensor, extremes)
        return Summary(lambda: message)
    if tensor.is_mps:  # It has no float64.
        copy = snapshot(tensor)
        return Summary(lambda: summarize(copy.fetch()), (copy,))
    return summarize_on_device(tensor)


class Resummarizer:
    """Spares the summary of memory that is as it was: a frozen weight, or an input that a module has passed on."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, ...], Summary] = {}
        self._earlier: dict[tuple[Any, ...], Summary] = {}

    def begin_round(self) -> None:
        self._latest, self._earlier = {}, self._latest

    def summary_of(self, tensor: torch.Tensor, version: int, extremes: Sequence[float]) -> Summary | None:
        """None unless it is large, contiguous and in host memory."""
        is_aligned = tensor.nbytes % 8 == tensor.storage_offset() * tensor.element_size() % 8 == 0
        if not (tensor.is_cpu and tensor.numel() >= _WORTH_A_CHECKSUM and tensor.is_contiguous() and is_aligned):
            return None
        # A change through `.data` leaves the version alone.
        checksum = int(tensor.view(-1).view(torch.int64).sum())
        key = tensor.data_ptr(), tensor.numel(), tensor.dtype, version, checksum, *extremes
        self._latest[key] = self._latest.get(key) or self._earlier.get(key) or take_summary(tensor, extremes)
        return self._latest[key]


def _append_bins(histogram: Any, counts: NDArray[np.int64], lowest_bin: int) -> None:
    """`counts` has the positive bins from that one on, and then as many negative ones."""
    side, occupied = len(counts) // 2, (counts != 0).nonzero()[0]
    bins, found, positives = occupied + lowest_bin, counts[occupied], occupied.searchsorted(side)
    histogram.positive_bins.extend(bins[:positives].tolist())
    histogram.positive_counts.extend(found[:positives].tolist())
    histogram.negative_bins.extend((bins[positives:] - side).tolist())
    histogram.negative_counts.extend(found[positives:].tolist())


class _Scratch(threading.local):
    """Kept, since touching fresh memory costs more than the arithmetic in it. Unused pages take no room."""

    def __init__(self) -> None:
        self.keys = np.empty(_HOST_CHUNK, np.int16)
        with torch.inference_mode(False):
            self.wide = torch.empty(_HOST_CHUNK, dtype=torch.float64, device="cpu")


_scratch = _Scratch()


def _summarize_on_host(tensor: torch.Tensor, extremes: Sequence[float] | None) -> Any:
    """Takes bins straight from float32's bits. Anything else, and any non-finite value, goes the general way."""
    flat = in_memory_order(tensor).reshape(-1)
    size = flat.numel()
    if flat.dtype not in _NARROW_FLOATS or not size:
        return summarize(to_array(flat))
    low, high = extremes or [float(extreme) for extreme in torch.aminmax(flat)]
    if not math.isfinite(low + high):
        return summarize(to_array(flat))

    keys, wide = _scratch.keys, _scratch.wide
    counts: Any = None
    centre = (low + high) / 2 if low > 0 or high < 0 else 0.0  # So that little cancels in the variance.
    total = squares = 0.0
    zeros, denormals = 0, []
    for chunk in flat.split(_HOST_CHUNK) if size > _HOST_CHUNK else (flat,):  # type: ignore[no-untyped-call]
        values = chunk.float().numpy()
        bits = values.view(np.uint32)
        np.right_shift(bits, _KEY_SHIFT, out=keys[: len(bits)], casting="unsafe")
        found = torch.bincount(torch.from_numpy(keys[: len(bits)]), minlength=2 * _KEYS_PER_SIGN).numpy()
        if np.count_nonzero(below_normal := found.reshape(2, -1)[:, :BINS_PER_OCTAVE]):
            zeros += (exact := int(np.count_nonzero(values == 0)))
            if below_normal.sum() > exact:
                denormals.append(values[(values != 0) & (np.abs(values) < np.finfo(np.float32).tiny)])
            below_normal.fill(0)
        counts = found if counts is None else np.add(counts, found, out=counts)
        offsets = wide[: len(bits)].copy_(chunk)
        if centre:
            offsets -= centre
        total += float(offsets.sum())
        squares += float(offsets.dot(offsets))

    mean = total / size
    summary = messages.TensorSummary(count=size, zero_count=zeros, min=low, max=high)
    summary.mean, summary.std = min(max(centre + mean, low), high), math.sqrt(max(0, squares / size - mean * mean))
    if denormals:
        summary.histogram.CopyFrom(summarize(Array("float32", np.concatenate(denormals))).histogram)
    _append_bins(summary.histogram, counts, -_FLOAT32_BIAS * BINS_PER_OCTAVE)
    return summary


def _octaves(dtype: torch.dtype) -> range:
    """The exponents that a dtype's values may have."""
    if not dtype.is_floating_point:
        return range(65)
    info = torch.finfo(dtype if dtype.itemsize > 1 else torch.float32)
    return range(math.frexp(info.tiny * info.eps)[1] - 1, math.frexp(info.max)[1])


def summarize_on_device(tensor: torch.Tensor) -> Summary:
    """Reads no value, and uses no operation whose result's size depends on one, such as bincount or masking."""
    flat = in_memory_order(tensor).reshape(-1)
    usual = flat.dtype in _NARROW_FLOATS and 0 < flat.numel() < 2**31
    return _summarize_by_bits(flat) if usual else _summarize_by_arithmetic(flat)


def _summarize_by_bits(flat: torch.Tensor) -> Summary:
    chunks = flat.split(_DEVICE_CHUNK)  # type: ignore[no-untyped-call]
    low = torch.stack([chunk.nan_to_num(*[math.inf] * 3).amin() for chunk in chunks]).amin().double()
    high = torch.stack([chunk.nan_to_num(*[-math.inf] * 3).amax() for chunk in chunks]).amax().double()
    centre = low.clamp(min=0) + high.clamp(max=0)  # Of their range, the point nearest 0: so that little cancels.

    lanes, size = _LANES if flat.numel() > _WIDE_KEYS_PER_SIGN * _LANES else 1, 2 * _WIDE_KEYS_PER_SIGN
    table = flat.new_zeros(lanes * size, dtype=torch.int32)
    starts = torch.arange(size // 2, lanes * size, size, dtype=torch.int32, device=flat.device)
    starts, one = starts.repeat(math.ceil(len(chunks[0]) / lanes)), table.new_ones(())
    sums = []
    for chunk in chunks:
        values = chunk.double()
        keys = (values.view(torch.int32)[1::2] >> 15).add_(starts[: len(chunk)])  # Below the start if negative.
        table.index_add_(0, keys, one.expand(len(chunk)))
        values.sub_(centre).nan_to_num_(0, 0, 0)
        sums += [values.sum(), torch.linalg.vector_norm(values)]
    totals, norms = torch.stack(sums).view(-1, 2).unbind(1)

    by_sign, octaves = table.view(lanes, 2, -1).sum(0, dtype=torch.int32).flip(0), _octaves(flat.dtype)
    first, end = ((_FLOAT64_BIAS + octave) * BINS_PER_OCTAVE for octave in (octaves.start, octaves.stop))
    zeros, nans = (part.sum(dtype=torch.int32)[None] for part in (by_sign[:, 0], by_sign[:, _WIDE_INFINITY + 1 :]))
    counts = torch.cat([zeros, nans, by_sign[:, _WIDE_INFINITY], *by_sign[:, first:end]])
    moments = torch.stack([low, high, centre, torch.ones_like(low), totals.sum(), norms.square().sum()])
    return _from_device(counts, moments, octaves)


def _summarize_by_arithmetic(flat: torch.Tensor) -> Summary:
    octaves = _octaves(flat.dtype)
    side = len(octaves) * BINS_PER_OCTAVE
    counts = flat.new_zeros(_FIRST_BIN + 2 * side, dtype=torch.int32 if flat.numel() < 2**31 else torch.int64)
    low, high, total, squares = (flat.new_full((), x, dtype=torch.float64) for x in (math.inf, -math.inf, 0, 0))
    chunks = flat.split(_DEVICE_CHUNK) if flat.numel() else ()  # type: ignore[no-untyped-call]

    for chunk in chunks:
        values = chunk.double()
        finite = values.isfinite()
        low = low.minimum(values.where(finite, math.inf).amin())
        high = high.maximum(values.where(finite, -math.inf).amax())
        fraction, exponent = torch.frexp(values.where(finite, 0).abs())  # The fraction is in [0.5, 1).
        keys = (exponent - 2 - octaves.start) * BINS_PER_OCTAVE + (fraction * (2 * BINS_PER_OCTAVE)).int()
        keys = keys + _FIRST_BIN + side * (values < 0)
        special = values.sign().nan_to_num(0).mul(-0.5).add(_POS_INF + 0.5).long().masked_fill(values.isnan(), _NAN)
        keys = keys.where(finite, special).masked_fill(values == 0, _ZERO)
        counts.index_add_(0, keys, counts.new_ones(()).expand(len(keys)))

    # In units of the range, so that no square overflows and little cancels.
    centre = low / 2 + high / 2
    radius = (high - centre).maximum(centre - low).clamp(min=torch.finfo(torch.float64).tiny)
    for chunk in chunks:
        values = chunk.double()
        offsets = ((values - centre) / radius).where(values.isfinite(), 0)
        total, squares = total + offsets.sum(), squares + offsets.square().sum()
    sums = torch.stack([low, high, centre, radius, total, squares])
    return _from_device(counts, sums, octaves)


def _from_device(counts: torch.Tensor, sums: torch.Tensor, octaves: range) -> Summary:
    parts = snapshot(counts), snapshot(sums)
    return Summary(functools.partial(_read_counts, *parts, octaves.start * BINS_PER_OCTAVE), parts)


def _read_counts(device_counts: Snapshot, sums: Snapshot, lowest_bin: int) -> Any:
    counts = device_counts.fetch().data.astype(np.int64)
    low, high, centre, radius, total, squares = sums.fetch().data.tolist()
    summary = messages.TensorSummary(
        count=int(counts.sum()),
        zero_count=int(counts[_ZERO]),
        nan_count=int(counts[_NAN]),
        pos_inf_count=int(counts[_POS_INF]),
        neg_inf_count=int(counts[_NEG_INF]),
        **dict.fromkeys(("mean", "std", "min", "max"), math.nan),
    )
    if finite := int(counts[_ZERO] + counts[_FIRST_BIN:].sum()):
        mean, widest = total / finite, (max(high - centre, centre - low) / radius) ** 2
        summary.min, summary.max = low, high
        summary.mean = min(max(centre + radius * mean, low), high)
        summary.std = radius * math.sqrt(min(widest, max(0, squares / finite - mean * mean)))
    _append_bins(summary.histogram, counts[_FIRST_BIN:], lowest_bin)
    return summary
