"""What a log call leaves in the queue, when it is more than a row of plain numbers."""

from __future__ import annotations

import abc
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outfeed._base.api import DTYPE, messages
from outfeed._base.arguments import check_integer
from outfeed._base.arrays import Array, DeviceArray, Snapshot, snapshot
from outfeed._base.warner import Tally, Warner
from outfeed._logging.batch import BatchBuilder, Row
from outfeed._logging.summary import summarize
from outfeed._logging.values import Number, read_number, take_number

_OVERHEAD_BYTES = 512


class Entry(abc.ABC):
    """A snapshot that the job can no longer change."""

    name: str
    order = 0
    span = 1  # How many places in the writer's order it takes, from `order` on.
    points = 0
    tensors = 0
    evaluations = 0

    @abc.abstractmethod
    def parts(self) -> Iterable[Any]:
        """Its fields that may be arrays."""

    @abc.abstractmethod
    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        """Waits for its arrays. Without `raw`, it sends a summary if it can. If it raises, nothing was added."""

    def tally(self) -> Tally:
        return Tally(self.points, self.tensors, self.evaluations)

    def pieces(self) -> Iterator[Entry]:
        """Entries that say the same, each small enough for a batch."""
        yield self

    def nbytes(self) -> int:
        arrays = (part for part in self.parts() if isinstance(part, Array | DeviceArray))
        return _OVERHEAD_BYTES + sum(_OVERHEAD_BYTES + array.nbytes for array in arrays)

    def ready(self) -> bool:
        return all(part.ready() for part in self.parts() if isinstance(part, DeviceArray))


class DeviceRow(Entry):
    """A row with numbers that are still on a device."""

    name = "a row"

    def __init__(self, row: Row, warner: Warner) -> None:
        self.points = len(row[0])
        self._row = row
        self._warner = warner

    def parts(self) -> Iterable[Any]:
        return (*self._row[0].values(), *self._row[1:])

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        values, step, epoch, count, time_ns = self._row
        read, place = {}, (read_number(step), read_number(epoch), read_number(count))
        for name, value in values.items():
            try:
                read[name] = read_number(value)
            except Exception as error:
                self._warner.skipped(name, error)
        batch.add_rows((read, *place, time_ns), self.order)


@dataclass(frozen=True)
class Padding:
    """Says which rows of a batch are real."""

    valid_rows: Number | None
    mask: Snapshot | None

    @staticmethod
    def take(valid_rows: Any, mask: Any) -> Padding:
        if valid_rows is not None and mask is not None:
            raise ValueError("give valid_rows or mask, not both")
        return Padding(
            None if valid_rows is None else take_number(valid_rows), None if mask is None else snapshot(mask)
        )

    def real_rows(self, shape: tuple[int, ...], axis: int = 0) -> NDArray[np.bool_] | None:
        """A flag for each row, or None if all are real."""
        if self.valid_rows is None and self.mask is None:
            return None
        if len(shape) <= axis:
            raise ValueError(f"its shape is {shape}, so it has no rows for valid_rows or mask to choose from")
        rows = shape[axis]
        if self.mask is not None:
            if self.mask.shape != (rows,):
                raise ValueError(f"it has {rows} rows, so mask must have shape ({rows},) and not {self.mask.shape}")
            return np.asarray(self.mask.fetch().to_float64() != 0)
        valid = check_integer(read_number(self.valid_rows), "valid_rows", lowest=0)
        if valid > rows:
            raise ValueError(f"valid_rows is {valid}, but it has only {rows} rows")
        return np.arange(rows) < valid


def row_mask(real_rows: NDArray[np.bool_] | None) -> Any:
    """The shortest RowMask that says the same."""
    if real_rows is None:
        return None
    valid = int(np.count_nonzero(real_rows))
    return messages.RowMask(valid_rows=valid) if real_rows[:valid].all() else messages.RowMask(flags=real_rows.tolist())


@dataclass
class TensorEntry(Entry):
    name: str
    array: Snapshot | None
    padding: Padding
    step: Number
    epoch: Number | None
    time_ns: int
    role: int
    microbatch: int
    loss_scale: Number
    step_skipped: Number
    _summarized: Any = field(default=None, init=False)

    tensors = 1

    def parts(self) -> Iterable[Any]:
        padding = (self.padding.valid_rows, self.padding.mask)
        return (self.array, *padding, self.step, self.epoch, self.loss_scale, self.step_skipped)

    def summarize(self) -> None:
        """Keeps only the summary."""
        if self.array is not None:
            array = self.array.fetch()
            self._summarized = messages.TensorRecord(
                tensor={"dtype": DTYPE.numbers[array.dtype], "shape": array.shape},
                summary=summarize(array, self.padding.real_rows(array.shape)),
            )
            self.array = None

    def nbytes(self) -> int:
        return super().nbytes() + (0 if self._summarized is None else int(self._summarized.ByteSize()))

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        if not raw:
            self.summarize()
        array = None if self.array is None else self.array.fetch()
        record = messages.TensorRecord(
            step=check_integer(read_number(self.step), "step"),
            epoch=batch.optional("epoch", read_number(self.epoch), None),
            time_ms=self.time_ns // 1_000_000,
            order=self.order,
            role=self.role,
            microbatch=self.microbatch,
            loss_scale=read_number(self.loss_scale),
            step_skipped=bool(read_number(self.step_skipped)),
            mask=None if array is None else row_mask(self.padding.real_rows(array.shape)),
        )
        if array is None:
            record.MergeFrom(self._summarized)
        batch.add_tensor(self.name, record, array)


@dataclass
class ConfigEntry(Entry):
    json: str
    tags: list[str]
    time_ns: int

    name = "the config"

    def parts(self) -> Iterable[Any]:
        return ()

    def nbytes(self) -> int:
        return _OVERHEAD_BYTES + len(self.json)

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        if self.json:
            batch.message.config_updates.add(json=self.json, time_ms=self.time_ns // 1_000_000)
        batch.message.tags.extend(self.tags)
        batch.size += self.nbytes()


class RulesEntry(ConfigEntry):
    """Like a config, it has a batch to itself, so it applies to just what is logged after it."""

    name = "the rules"

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        batch.message.rules_json = self.json
        batch.size += self.nbytes()


class ReportEntry(Entry):
    """A Report that is complete."""

    name = "a report"

    def __init__(self, **fields: Any) -> None:
        self._report = messages.Report(time_ms=time.time_ns() // 1_000_000, **fields)

    def parts(self) -> Iterable[Any]:
        return ()

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        batch.add_report(self._report)
