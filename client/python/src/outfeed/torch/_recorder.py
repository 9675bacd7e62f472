"""Measures tensors as a step shows them, and holds the measurements until they are queued."""

from __future__ import annotations

import math
import time
import weakref
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from outfeed._arrays import Array, snapshot
from outfeed._batch import check_name
from outfeed._entries import DeviceRow
from outfeed._run import Run
from outfeed._values import Number, take_values
from outfeed.torch._records import Detail, DetailsEntry, ProbeRing, Probes, Sighting, StepEntry, is_harmful
from outfeed.torch._summaries import Summary, dtype_name, in_memory_order, take_summary

_MAX_COPY_BYTES = 16 << 20
_MAX_HELD_BYTES = 64 << 20
_MAX_HELD_SIGHTINGS = 10_000

Extremes = tuple[torch.Tensor, torch.Tensor]


class _Measured(NamedTuple):
    """The last tensor measured. A container's output is often its last child's, and is not read twice."""

    tensor: weakref.ref[torch.Tensor]
    version: int
    extremes: Extremes | None
    summary: Summary | None


def plain(tensor: torch.Tensor, *, dense: bool = False) -> torch.Tensor:
    """This rank's elements, detached, real and strided. A sparse tensor gives those it stores, unless `dense`."""
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if tensor.is_nested:
        tensor = tensor.contiguous().values()
    elif tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse and not dense else tensor.to_dense()
    if tensor.is_quantized:
        return tensor.dequantize()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _probe(tensor: torch.Tensor) -> Extremes | None:
    if not (tensor.is_floating_point() and tensor.numel()):
        return None
    low, high = torch.aminmax(in_memory_order(tensor if tensor.element_size() > 1 else tensor.float()))
    return low, high


class Recorder:
    """Nothing here reads a value that is not in host memory."""

    def __init__(self, run: Run, ring_steps: int) -> None:
        self._run = run
        self._ring = ProbeRing(ring_steps)
        self._last: _Measured | None = None
        self._probes: list[tuple[Sighting, Extremes]] = []
        self._details: list[Detail] = []
        self._places = 0
        self._held_bytes = 0
        self._checked_names: set[str] = set()
        self._were_harmful: set[str] = set()
        self._were_masks: set[str] = set()
        self._step_has_harm = False

    @property
    def is_full(self) -> bool:
        return self._held_bytes > _MAX_HELD_BYTES or self._places > _MAX_HELD_SIGHTINGS

    def begin_step(self, sampled: bool) -> None:
        self._step_has_harm, self._last = False, None
        if sampled:
            self._were_masks.clear()

    def forget_last(self) -> None:
        """For tensors that may change without their version, as the buffers of compiled code do."""
        self._last = None

    def see(
        self,
        name: str,
        role: str,
        tensor: torch.Tensor,
        microbatch: int,
        *,
        loss_scale: Number = 0,
        probe: bool = True,
        summarize: bool = False,
    ) -> None:
        if name not in self._checked_names:
            check_name(f"{name}/probe")
            self._checked_names.add(name)
        version, last = -1 if tensor.is_inference() else tensor._version, self._last
        same = last is not None and last.tensor() is tensor and last.version == version >= 0
        extremes, summary = (last.extremes, last.summary) if last and same else (None, None)
        sighting = Sighting(name, role, self._places, microbatch, loss_scale)
        self._places += 1

        values, offends = plain(tensor, dense=summarize), False
        if probe and (extremes := extremes or _probe(values)):
            self._probes.append((sighting, extremes))
            offends = values.is_cpu and self._offends(name, role, float(extremes[0]), float(extremes[1]))
        if offends or summarize:
            content: Summary | Array
            if offends and values.nbytes <= _MAX_COPY_BYTES:
                content = snapshot(values).fetch()
                self._held_bytes += content.nbytes
            else:
                content = summary = summary or take_summary(values)
                self._held_bytes += sum(part.nbytes for part in summary.parts())
            self._details.append(Detail(sighting, dtype_name(values), tuple(values.shape), content))
        self._last = _Measured(weakref.ref(tensor), version, extremes, summary)

    def send(self, step: int, epoch: int | None, skipped: Number, losses: Mapping[Any, Number]) -> None:
        """Queues all that has been seen since the last call."""
        probes, details, places = self._probes, self._details, self._places
        self._probes, self._details, self._places, self._held_bytes = [], [], 0, 0
        if not (probes or details or losses) or self._run._writer.queue.closed:
            return
        groups: defaultdict[Any, list[tuple[Sighting, Extremes]]] = defaultdict(list)
        for sighting, extremes in probes:
            groups[extremes[0].device, extremes[0].dtype].append((sighting, extremes))
        stacked = [
            Probes([s for s, _ in group], snapshot(torch.stack([x for _, pair in group for x in pair]).view(-1, 2)))
            for group in groups.values()
        ]
        entry = StepEntry(self._ring, step, epoch, time.time_ns(), skipped, stacked, losses, span=places + 1)
        self._run._put(entry)
        if details:
            self._run._put(DetailsEntry(entry, details))

    def send_numbers(self, values: Mapping[str, torch.Tensor], step: int, epoch: int | None) -> None:
        """Unlike `Run.log`, it leaves alone the step that the job's own calls count from."""
        writer = self._run._writer
        if not writer.queue.closed:
            row = (take_values(values, writer.warner), step, epoch, 1, time.time_ns())
            self._run._put(DeviceRow(row, writer.warner))

    def _offends(self, name: str, role: str, low: float, high: float) -> bool:
        """Whether this tensor may be where a fault begins, and so is worth keeping before it is changed in place."""
        if is_harmful(low, high, role):
            first = not self._step_has_harm and name not in self._were_harmful
            self._were_harmful.add(name)
            self._step_has_harm |= first
            return first
        self._were_harmful.discard(name)
        # A mask or the logarithm of zero: which, only the rest of the step can tell. It is kept now and then.
        if low == -math.inf and name not in self._were_masks:
            self._were_masks.add(name)
            return True
        return False
