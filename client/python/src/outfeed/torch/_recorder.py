"""Measures tensors as a step shows them, and holds the measurements until they are queued."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from outfeed._arrays import Array, snapshot
from outfeed._batch import check_name
from outfeed._entries import DeviceRow
from outfeed._run import Run
from outfeed._values import Number, take_values
from outfeed.torch._probes import ProbeTable
from outfeed.torch._records import Detail, DetailsEntry, ProbeRing, Sighting, SightingFields, StepEntry, is_harmful
from outfeed.torch._summaries import Summary, dtype_name, take_summary

_MAX_COPY_BYTES = 16 << 20
_MAX_HELD_BYTES = 64 << 20
_MAX_HELD_SIGHTINGS = 10_000
_USUAL_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})
_USUAL_DTYPES = frozenset({torch.float32, torch.bfloat16, torch.float16, torch.float64})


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


def _is_plain(tensor: torch.Tensor) -> bool:
    strided = type(tensor) in _USUAL_TYPES and tensor.layout is torch.strided and not tensor.is_nested
    return strided and tensor.dtype in _USUAL_DTYPES


def _version(tensor: torch.Tensor) -> int:
    return -1 if tensor.is_inference() else tensor._version


class Recorder:
    """Nothing here reads a value that is not in host memory, unless `capture` asks for that.

    `see` runs hundreds of times a step, on caches that the model has just filled, where each line costs about a
    microsecond. So it first tries whether a tensor is what it was last time.
    """

    def __init__(self, run: Run, ring_steps: int, capture: bool) -> None:
        self.is_full = False
        self._run = run
        self._ring = ProbeRing(ring_steps)
        self._capture = capture
        self._tables: dict[tuple[torch.device, torch.dtype], ProbeTable] = {}
        # The last tensor probed, its version, its table and its summary. A container's output is often its last
        # child's, and is not read twice.
        self._last: tuple[weakref.ref[torch.Tensor], int, ProbeTable, Summary | None] | None = None
        self._details: list[Detail] = []
        self._places = 0
        self._held_bytes = 0
        # Each name so far. It has a table if its last tensor was plain, finite and in host memory.
        self._usual: dict[str, ProbeTable | None] = {}
        self._were_harmful: set[str] = set()
        self._were_masks: set[str] = set()
        self._step_has_harm = False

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
        loss_scale: Number | None = None,
        probe: bool = True,
        summarize: bool = False,
    ) -> None:
        sighting = name, role, self._places, microbatch, loss_scale
        self._places += 1
        if self._places > _MAX_HELD_SIGHTINGS:
            self.is_full = True
        table = None if summarize or not probe or type(tensor) not in _USUAL_TYPES else self._usual.get(name)
        if table is not None and table.take_if_finite(sighting, tensor if role == "gradient" else tensor.data):
            self._last = (weakref.ref(tensor), _version(tensor), table, None) if role == "activation" else None
        else:
            self._examine(sighting, tensor, probe=probe, summarize=summarize)

    def _examine(self, sighting: SightingFields, tensor: torch.Tensor, *, probe: bool, summarize: bool) -> None:
        name, role, _, _, loss_scale = sighting
        if name not in self._usual:
            check_name(f"{name}/probe")
        self._usual[name] = None
        is_usual = _is_plain(tensor)
        if is_usual:
            values = probed = tensor.data
        else:
            values = plain(tensor, dense=summarize)
            probe = probe and values.is_floating_point()
            probed = values.float() if probe and values.element_size() == 1 else values
        if not (probe and values.numel()):
            if summarize:
                self._keep(sighting, values, None, offends=False)
            return

        version, last = _version(tensor), self._last
        if last is not None and last[0]() is tensor and last[1] == version >= 0:
            table, summary = last[2:]
            pair, is_usual = table.repeat(sighting), False
        else:
            key = probed.device, probed.dtype
            table, summary = self._tables.get(key) or self._tables.setdefault(key, ProbeTable(*key)), None
            pair = table.take(sighting, probed)
        offends, extremes = False, None
        if loss_scale is None and (self._capture or pair.is_cpu):
            extremes = low, high = pair.tolist()
            offends = self._offends(name, role, low, high)
            if is_usual and pair.is_cpu and -math.inf < low <= high < math.inf and probed.is_contiguous():
                self._usual[name] = table
        if offends or summarize:
            summary = self._keep(sighting, values, summary, offends=offends, extremes=extremes)
        self._last = weakref.ref(tensor), version, table, summary

    def _keep(
        self,
        sighting: SightingFields,
        values: torch.Tensor,
        summary: Summary | None,
        *,
        offends: bool,
        extremes: Sequence[float] | None = None,
    ) -> Summary | None:
        """Holds a copy or a summary. Takes and returns the summary, if there is one."""
        content: Summary | Array
        if offends and values.nbytes <= _MAX_COPY_BYTES:
            content = snapshot(values).fetch()
            self._held_bytes += content.nbytes
        else:
            content = summary = summary or take_summary(values, extremes)
            self._held_bytes += sum(part.nbytes for part in summary.parts())
        self._details.append(Detail(Sighting(*sighting), dtype_name(values), tuple(values.shape), content))
        self.is_full |= self._held_bytes > _MAX_HELD_BYTES
        return summary

    def send(
        self, step: int, first_microbatch: int, epoch: int | None, skipped: Number, losses: Mapping[Any, Number]
    ) -> None:
        """Queues all that has been seen since the last call."""
        details, places = self._details, self._places
        self._details, self._places, self._held_bytes, self._last, self.is_full = [], 0, 0, None, False
        probes = [table.drain() for table in self._tables.values() if table.sightings]
        if not (probes or details or losses) or self._run._writer.queue.closed:
            return
        entry = StepEntry(
            self._ring, step, first_microbatch, epoch, time.time_ns(), skipped, probes, losses, span=places + 1
        )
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
