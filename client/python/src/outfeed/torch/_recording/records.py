"""What a watcher queues for a step. These are read on the run's own threads, which may wait for a device."""

from __future__ import annotations

import copy
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from outfeed._base.api import DTYPE, PHASE, ROLE, messages
from outfeed._base.arrays import Array, DeviceArray, Snapshot
from outfeed._logging.batch import BatchBuilder
from outfeed._logging.entries import Entry
from outfeed._logging.summary import summarize
from outfeed._logging.values import Number, read_number
from outfeed.torch._recording.novelty import Novelty, Reading
from outfeed.torch._recording.numbering import Place
from outfeed.torch._recording.summaries import Summary
from outfeed.torch._recording.unnumbered import PREFIX, Unnumbered


def _fields(role: str, phase: str, *, of_output: bool = False) -> dict[str, Any]:
    return {"role": ROLE.numbers[role], "phase": PHASE.numbers[phase], "of_output": of_output}


# The kinds of tensor that a step shows, and what the records of each say of it.
_KINDS = {
    "input": _fields("input", "forward"),
    "activation": _fields("activation", "forward"),
    "output gradient": _fields("gradient", "backward", of_output=True),
    "local gradient": _fields("gradient", "backward"),
    "reduced gradient": _fields("gradient", "reduced"),
    "weight": _fields("weight", "update"),
}
GRADIENTS = frozenset({"output gradient", "local gradient", "reduced gradient"})
# Half of the largest value, from where the server's `near_overflow` alerts.
_NEAR_FLOAT16_END = float(np.finfo(np.float16).max) / 2
_NEAR_FLOAT32_END = float(np.finfo(np.float32).max) / 2


class Observation(NamedTuple):
    """One tensor at one moment of a step. `position` counts the observations that are queued together."""

    name: str
    kind: str
    position: int
    forward_pass: int
    # None unless a loss scaler has yet to check it. If it is then not finite, the scaler will skip its update.
    loss_scale: Number | None


# An Observation's fields. The garbage collector stops following a plain tuple, while the hundreds of objects that each
# step left in the ring would bring on its full passes.
ObservationFields = tuple[str, str, int, int, Number | None]


class Probes(NamedTuple):
    """The minimum and maximum of tensors of one dtype and device, as [rows, 2]. A NaN makes both NaN."""

    observations: Sequence[ObservationFields]
    rows: Sequence[int]  # For each observation.
    extremes: Snapshot


class Detail(NamedTuple):
    """A tensor's summary, or a copy of it."""

    observation: Observation
    dtype: str
    shape: tuple[int, ...]
    content: Summary | Array


def is_harmful(low: float, high: float, kind: str) -> bool:
    """-Inf alone in the forward pass is what an attention mask holds."""
    return not (high < math.inf and (low > -math.inf or kind in ("input", "activation")))


@dataclass(eq=False)
class StepEntry(Entry):
    """A step's probes and losses. It adds nothing to a batch unless something has turned non-finite."""

    ring: ProbeRing
    novelty: Novelty | None
    place: Place
    prefix: str  # Of the names, if its rank is kept apart from others.
    microbatches: Sequence[int]  # For each forward pass.
    time_ns: int
    skipped: Number
    probes: Sequence[Probes]
    losses: Mapping[Any, Number]
    unnumbered: Unnumbered
    flushes: int  # Of `unnumbered`, when this was made.
    span: int
    follow: Callable[..., Place | None] | None = None  # Corrects a guess, once this rank or another has logged.
    _is_unnumbered: bool = False
    _numbers: dict[Number, float] = field(default_factory=dict)

    name = "the watcher's probes"

    def parts(self) -> Iterable[Any]:
        return (*(probes.extremes for probes in self.probes), *self.losses.values(), self.skipped)

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        self.skipped = bool(read_number(self.skipped))
        self.probes = [Probes(observations, rows, extremes.fetch()) for observations, rows, extremes in self.probes]
        self.losses = {name: read_number(loss) for name, loss in self.losses.items()}
        if self.novelty is not None and not self.skipped:
            self.novelty.add_step(self._readings())
        self.locate(fresh=False)
        if admitted := self.ring.admit(self):
            fault = _ProbesEntry(admitted)
            if not self.unnumbered.hold_fault(fault, self.flushes):
                fault.add_to(batch, raw)

    def locate(self, *, fresh: bool = True) -> Place:
        follow, was_waiting = self.follow, self.unnumbered.is_waiting  # The job may log at any moment.
        told = None if follow is None else follow(fresh=fresh)
        if told is not None:
            self.place = told if len(told.given_up) < len(self.microbatches) else told._replace(given_up=())
            self.follow = None if fresh else self.follow
        self._is_unnumbered = was_waiting and follow is not None and told is None
        return self.place

    def series(self, tensor: str) -> str:
        """Call `locate` first."""
        return f"{PREFIX if self._is_unnumbered else ''}{self.prefix}{tensor}"

    def record(self, observation: Observation, finite: bool) -> Any:
        step, microbatch = self.place.of(observation.forward_pass, self.microbatches)
        return messages.TensorRecord(
            step=step,
            epoch=self.place.epoch,
            time_ms=self.time_ns // 1_000_000,
            order=self.order + observation.position,
            microbatch=microbatch,
            loss_scale=0 if observation.loss_scale is None else self._read(observation.loss_scale),
            step_skipped=bool(self._read(self.skipped)) or not (finite or observation.loss_scale is None),
            **_KINDS[observation.kind],
        )

    def harmful_names(self) -> set[str]:
        names = set()
        for observations, rows, extremes in self.probes:
            pairs: NDArray[np.float64] = extremes.fetch().to_float64()
            if np.isfinite(pairs).all():
                continue
            for (name, kind, _, _, loss_scale), row in zip(observations, rows, strict=True):
                skipped = loss_scale is not None or (self.skipped and kind in GRADIENTS)
                if not skipped and is_harmful(pairs[row, 0], pairs[row, 1], kind):
                    names.add(name)
        return names

    def _readings(self) -> Iterator[Reading]:
        for observations, rows, extremes in self.probes:
            array = extremes.fetch()
            pairs = (array.to_float64() if array.dtype == "bfloat16" else array.data).tolist()
            end = _NEAR_FLOAT16_END if array.dtype == "float16" else _NEAR_FLOAT32_END
            for (name, _, _, _, loss_scale), row in zip(observations, rows, strict=True):
                low, high = pair = pairs[row]
                size = high if high > -low else -low
                if loss_scale is None:
                    yield name, pair, size if size < end else math.inf
                # A scaler fills the range on purpose, and under an unknown scale a size says nothing.
                elif size < end and (scale := self._read(loss_scale)):
                    yield name, pair, size / scale
        for name, loss in self.losses.items():
            size = abs(read_number(loss))
            yield name, size, size if size < _NEAR_FLOAT32_END else math.inf

    def _read(self, number: Number) -> float:
        """From its device only once."""
        if number not in self._numbers:
            self._numbers[number] = float(read_number(number))
        return self._numbers[number]


class _ProbesEntry(Entry):
    """The probes of the steps that led to a fault, which have been read."""

    name = StepEntry.name

    def __init__(self, steps: Sequence[StepEntry]) -> None:
        self._steps = steps

    def parts(self) -> Iterable[Any]:
        return ()  # It counts as small, and so keeps its place before later steps.

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        for step in reversed(self._steps):
            step.locate(fresh=step is self._steps[-1])
        for step in self._steps:
            for observations, rows, extremes in step.probes:
                array = extremes.fetch()
                finite = np.isfinite(array.to_float64()).all(axis=1)
                for observation, row in zip(map(Observation._make, observations), rows, strict=True):
                    record = step.record(observation, finite[row])
                    Array(array.dtype, array.data[row]).write_to(record.tensor)
                    record.probe = True
                    batch.add_tensor(step.series(f"{observation.name}/probe"), record)


class ProbeRing:
    """The probes of the latest steps. Any thread may call it."""

    def __init__(self, steps: int) -> None:
        self._lock = threading.Lock()
        self._steps: deque[StepEntry] = deque(maxlen=steps)
        self._bad_tensors: set[str] = set()
        self._bad_losses: set[Any] = set()
        self._origin: StepEntry | None = None  # Where the fault that is going on began.

    def admit(self, step: StepEntry) -> list[StepEntry]:
        """Returns all that it holds if something is bad now that was not before, so a lasting fault is sent once."""
        tensors = step.harmful_names()
        losses = {name for name, loss in step.losses.items() if not math.isfinite(read_number(loss))}
        with self._lock:
            turned = bool(tensors - self._bad_tensors or losses - self._bad_losses)
            if not self._bad_tensors:
                self._origin = step if tensors else None
            else:
                self._bad_tensors -= {name for probes in step.probes for name, *_ in probes.observations}
            self._bad_tensors |= tensors
            self._bad_losses = self._bad_losses - step.losses.keys() | losses
            if self._origin is not None and step.place.number < self._origin.place.number:
                # The job's first log has shown that the numbers so far were guessed too high.
                self._origin = copy.copy(self._origin)
                self._origin.place = self._origin.place._replace(number=step.place.number, given_up=())
                self._origin.follow, turned = None, True
                self._steps.append(self._origin)
            self._steps.append(step)
            if not turned:
                return []
            steps = list(self._steps)
            self._steps.clear()
            return steps


class DetailsEntry(Entry):
    """A step's summaries and copies. They may be large, and apart from the probes they cannot hold those up."""

    name = "the watcher's summaries"

    def __init__(self, step: StepEntry, details: Sequence[Detail]) -> None:
        self.tensors = len(details)
        self._step = step
        self._details = details

    def parts(self) -> Iterable[Any]:
        yield self._step.skipped
        for detail in self._details:
            yield from (detail.content,) if isinstance(detail.content, Array) else detail.content.parts
            if isinstance(detail.observation.loss_scale, DeviceArray):
                yield detail.observation.loss_scale

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        records = []
        self._step.locate()
        for observation, dtype, shape, content in self._details:
            if isinstance(content, Array) and raw:
                record = self._step.record(observation, finite=False)
                content.write_to(record.tensor)
            else:
                summary = summarize(content) if isinstance(content, Array) else content.read()
                finite = not (summary.nan_count or summary.pos_inf_count or summary.neg_inf_count)
                record = self._step.record(observation, finite)
                record.tensor.dtype = DTYPE.numbers[dtype]
                record.tensor.shape.extend(shape)
                record.summary.CopyFrom(summary)
            records.append((self._step.series(observation.name), record))
        for name, record in records:
            batch.add_tensor(name, record)
