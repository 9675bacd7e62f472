"""Measures tensors as a step shows them, and holds the measurements until they are queued."""

from __future__ import annotations

import contextlib
import math
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from outfeed._base.arguments import check_name
from outfeed._base.arrays import Array, snapshot
from outfeed._logging.entries import Entry
from outfeed._logging.values import Number
from outfeed._run import Run
from outfeed.torch._model.layouts import Ranks
from outfeed.torch._recording.novelty import Novelty
from outfeed.torch._recording.numbering import Place
from outfeed.torch._recording.peers import Peers
from outfeed.torch._recording.probes import ProbeTable
from outfeed.torch._recording.records import (
    GRADIENTS,
    Detail,
    DetailsEntry,
    Observation,
    ObservationFields,
    ProbeRing,
    StepEntry,
    is_harmful,
)
from outfeed.torch._recording.summaries import Resummarizer, Summary, dtype_name, take_summary
from outfeed.torch._recording.unnumbered import Unnumbered

_MAX_COPY_BYTES = 16 << 20
_MAX_HELD_BYTES = 64 << 20
_MAX_HELD_OBSERVATIONS = 10_000
_USUAL_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})
_USUAL_DTYPES = frozenset({torch.float32, torch.bfloat16, torch.float16, torch.float64})

# The last tensor probed, since a container's output is often its last child's and need not be read twice: it, its
# version, its table, its summary, and its name unless it was found finite the quick way. It is never a parameter or its
# gradient, since `module.to` may swap their contents, which fails if they have a weak reference.
_Last = tuple[weakref.ref[torch.Tensor], int, ProbeTable, Summary | None, str | None]


def plain(tensor: torch.Tensor, *, dense: bool = False) -> torch.Tensor:
    """This rank's elements, detached, real and strided. A sparse tensor gives those it stores, unless `dense`."""
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if hasattr(tensor, "trigger_wait"):  # The result of a collective, which may still be on its way.
        tensor = tensor.trigger_wait()
    if tensor.is_nested:
        tensor = tensor.contiguous().values()
    elif tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse and not dense else tensor.to_dense()
    if tensor.is_quantized:
        return tensor.dequantize()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def is_plain(tensor: torch.Tensor) -> bool:
    strided = type(tensor) in _USUAL_TYPES and tensor.layout is torch.strided and not tensor.is_nested
    return strided and tensor.dtype in _USUAL_DTYPES


def _version(tensor: torch.Tensor) -> int:
    return -1 if tensor.is_inference() else tensor._version


class Recorder:
    """Nothing here reads a value that is not in host memory, unless `capture` asks for that.

    `see` runs hundreds of times a step, on caches that the model has just filled, where each line costs about a
    microsecond. So it first tries whether a tensor is what it was last time.
    """

    def __init__(
        self, run: Run, ring_steps: int, capture: bool, peers: Peers, unnumbered: Unnumbered, novelty: Novelty | None
    ) -> None:
        self._novelty = novelty
        self._unnumbered = unnumbered
        self.is_full = False
        self._run = run
        self._ring = ProbeRing(ring_steps)
        self._capture = capture
        self._peers = peers
        self._tables: dict[tuple[torch.device, torch.dtype], ProbeTable] = {}
        self._last: _Last | None = None
        self._resummarizer = Resummarizer()
        self._before_repeats: set[str] = set()  # Names whose tensors have been seen again under another.
        self._details: list[tuple[Detail, Ranks]] = []  # Each with the ranks that have the same.
        self._position = 0
        self._turns: range | None = None
        self._held_back: list[Entry] = []
        self._holds_back = False
        self._held_bytes = 0
        # Each name so far. It has a table if its last tensor was plain, finite and in host memory.
        self._usual: dict[str, ProbeTable | None] = {}
        self._were_harmful: set[str] = set()
        self._were_masks: set[str] = set()
        self.has_harm = False  # Whether a tensor has been seen to turn non-finite in this step.
        self.host_elements = 0  # Those of this step's summaries and copies.

    def begin_step(self, sampled: bool) -> None:
        self.has_harm, self.host_elements, self._last = False, 0, None
        if sampled:
            self._were_masks.clear()
            self._resummarizer.begin_round()

    def forget_last(self) -> None:
        """For tensors that may change without their version, as the buffers of compiled code do."""
        self._last = None

    def see(
        self, name: str, kind: str, tensor: torch.Tensor, forward_pass: int, loss_scale: Number | None = None
    ) -> None:
        """Takes a probe."""
        observation = name, kind, self._position, forward_pass, loss_scale
        self._position += 1
        if self._position > _MAX_HELD_OBSERVATIONS:
            self.is_full = True
        table = self._usual.get(name) if (tensor_type := type(tensor)) in _USUAL_TYPES else None
        if table is None or not table.take_if_finite(observation, tensor if kind in GRADIENTS else tensor.data):
            last = self._last
            if last and last[4] is None and last[0]() is tensor and last[1] == tensor._version and name in self._usual:
                last[2].repeat(observation)
                self._were_harmful.discard(name)
            else:
                self._examine(observation, tensor, None, probe=True)
        elif name in self._before_repeats and tensor_type is torch.Tensor and not tensor.is_inference():
            self._last = weakref.ref(tensor), tensor._version, table, None, None
        else:
            self._last = None

    def sample(
        self,
        name: str,
        kind: str,
        tensor: torch.Tensor,
        forward_pass: int,
        loss_scale: Number | None,
        replicas: Ranks | None,
        *,
        probe: bool = True,
    ) -> None:
        """Also takes a summary, unless `replicas` is None or another of those ranks does so."""
        observation = name, kind, self._position, forward_pass, loss_scale
        self._position += 1
        self.is_full |= self._position > _MAX_HELD_OBSERVATIONS
        is_left = replicas is None or self._peers.leaves_to_another(replicas)
        self._examine(observation, tensor, None if is_left else replicas, probe=probe)

    @contextlib.contextmanager
    def in_turn(self, turn: int, turns: int) -> Iterator[None]:
        """Puts one observation at this place among so many, which follow all others of the backward pass."""
        if self._turns is None:
            self._turns = range(first := self._position + len(self._usual), first + turns)
        position, self._position = self._position, self._turns[turn]
        try:
            yield
        finally:
            self._position = position

    def end_backward(self) -> None:
        if self._turns is not None:
            self._position, self._turns = max(self._position, self._turns.stop), None

    def _examine(
        self, observation: ObservationFields, tensor: torch.Tensor, replicas: Ranks | None, *, probe: bool
    ) -> None:
        summarize = replicas is not None
        name, kind, _, _, loss_scale = observation
        if name not in self._usual:
            check_name(f"{name}/probe")
        self._usual[name] = None
        is_usual = is_plain(tensor)
        if is_usual:
            values = probed = tensor.data
        else:
            values = plain(tensor, dense=summarize)
            probe = probe and values.is_floating_point()
            probed = values.float() if probe and values.element_size() == 1 else values
        if not (probe and values.numel()):
            if summarize:
                self._keep(observation, values, None, replicas, offends=False)
            return

        version, last = _version(tensor), self._last
        if last is not None and last[0]() is tensor and last[1] == version >= 0:
            table, summary, last_name = last[2:]
            pair, is_usual = table.repeat(observation), False
            if last_name is not None:
                self._before_repeats.add(last_name)
        else:
            key = probed.device, probed.dtype
            table, summary = self._tables.get(key) or self._tables.setdefault(key, ProbeTable(*key)), None
            pair = table.take(observation, probed)
        offends, extremes = False, None
        if loss_scale is None and (self._capture or pair.is_cpu):
            extremes = low, high = pair.tolist()
            offends = self._offends(name, kind, low, high)
            if is_usual and pair.is_cpu and -math.inf < low <= high < math.inf and probed.is_contiguous():
                self._usual[name] = table
        may_be_known = kind == "activation" or (kind == "weight" and not tensor.requires_grad)
        if summarize and may_be_known and is_usual and extremes is not None and not offends:
            summary = self._resummarizer.summary_of(values, version, extremes)
        if offends or summarize:
            summary = self._keep(observation, values, summary, replicas, offends=offends, extremes=extremes)
        may_repeat = not (
            type(tensor) is torch.nn.Parameter or hasattr(tensor, "_is_param") or kind in ("weight", "local gradient")
        )
        self._last = (weakref.ref(tensor), version, table, summary, name) if may_repeat else None

    def _keep(
        self,
        observation: ObservationFields,
        values: torch.Tensor,
        summary: Summary | None,
        replicas: Ranks | None,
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
            self._held_bytes += sum(part.nbytes for part in summary.parts)
        self.host_elements += values.numel() if values.is_cpu else 0
        detail = Detail(Observation(*observation), dtype_name(values), tuple(values.shape), content)
        self._details.append((detail, () if offends else replicas or ()))
        self.is_full |= self._held_bytes > _MAX_HELD_BYTES
        return summary

    def send(
        self,
        place: Place,
        prefix: str | None,
        microbatches: Sequence[int],
        skipped: Number,
        losses: Mapping[Any, Number],
        follow: Callable[..., Place | None] | None,
    ) -> StepEntry:
        """Queues all that has been seen since the last call, under names with this prefix. With None, only faults.

        With `follow` and other ranks, it waits for the next call or for `release`, by when the rank that logs has
        numbered the step.
        """
        self.release()
        self.end_backward()
        self._holds_back = follow is not None and self._peers.are_there
        details, span = self._details, self._position + 1
        self._details, self._position, self._held_bytes, self._last, self.is_full = [], 0, 0, None, False
        probes = [table.drain() for table in self._tables.values() if table.observations]
        entry = StepEntry(
            self._ring,
            self._novelty,
            place,
            prefix or "",
            microbatches,
            time.time_ns(),
            skipped,
            probes,
            losses,
            self._unnumbered,
            self._unnumbered.flushes,
            span,
            follow,
        )
        if probes or details or losses:
            self._held_back.append(entry)
        ours = [detail for detail, replicas in details if self._peers.speaks_for(replicas)]
        if prefix is None:
            ours = [detail for detail in ours if self.has_harm and isinstance(detail.content, Array)]
        self.queue(DetailsEntry(entry, ours) if ours else None, shows_fault=self.has_harm)
        return entry

    def queue(self, entry: Entry | None, *, shows_fault: bool = False) -> None:
        """Like the last `send`, once the job's first log has given it a number."""
        if entry is not None and self._unnumbered.is_waiting:
            if shows_fault:
                self.release()  # It takes its order from its step's entry, which has to be queued first.
            self._unnumbered.add(entry, shows_fault=shows_fault)
        elif entry is not None:
            self._held_back.append(entry)
        if not self._holds_back:
            self.release()

    def stop_waiting(self) -> None:
        self._held_back += self._unnumbered.take()
        self.release()

    def release(self) -> None:
        entries, self._held_back = self._held_back, []
        for entry in () if self._run._writer.queue.closed else entries:
            self._run._writer.put(entry)

    def _offends(self, name: str, kind: str, low: float, high: float) -> bool:
        """Whether this tensor may be where a fault begins, and so is worth keeping before it is changed in place."""
        if is_harmful(low, high, kind):
            first = not self.has_harm and name not in self._were_harmful
            self._were_harmful.add(name)
            self.has_harm |= first
            return first
        self._were_harmful.discard(name)
        # A mask or the logarithm of zero: which, only the rest of the step can tell. It is kept now and then.
        if low == -math.inf and name not in self._were_masks:
            self._were_masks.add(name)
            return True
        return False
