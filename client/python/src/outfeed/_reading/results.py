"""What `Client`'s queries return."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """`state` is "running", "finished", "failed", "stopped" or "lost". `stop_reason` is None unless a stop is asked."""

    id: str
    name: str
    state: str
    config: dict[str, Any]
    tags: list[str]
    created: datetime
    updated: datetime
    attempt_count: int
    stop_reason: str | None


@dataclass(frozen=True, kw_only=True)
class DeletedRun:
    """It is purged at `expires`, or sooner if the server needs the room. With `import_id`, it is that import alone."""

    id: str
    name: str
    deleted: datetime
    expires: datetime
    import_id: str | None


@dataclass(frozen=True, kw_only=True)
class RankStatus:
    """`message` says why the rank ended, such as its exception."""

    rank: int
    state: str
    message: str
    last_seen: datetime
    host: str
    pid: int


@dataclass(frozen=True, kw_only=True)
class ConfigChange:
    """`key` is a dotted path. A value of over 200 bytes is given as the start of its JSON."""

    key: str
    before: Any
    after: Any


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One launch of the job, across all its ranks.

    `run` names the run that shows it, and `config_changes` is against the attempts that it resumes. If it failed,
    `failed_rank` is the rank that did so first, and `failure` says why; otherwise both are None.
    """

    id: str
    started: datetime
    world_size: int
    restart_count: int
    resume_step: int | None
    state: str
    ranks: list[RankStatus]
    run: str
    config: dict[str, Any]
    config_changes: list[ConfigChange]
    failed_rank: int | None
    failure: str | None


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that was logged but is not stored. The counts say how much, as far as is known."""

    writer_id: str
    attempt: str
    rank: int
    first_batch: int
    last_batch: int
    points: int
    tensors: int
    evaluations: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class RunDetails(RunInfo):
    """`gaps` holds the first 1,000 of `gap_count`. `superseded_count` is what later attempts hide."""

    attempts: list[Attempt]
    gaps: list[Gap]
    gap_count: int
    superseded_count: int


@dataclass(frozen=True, kw_only=True)
class Series:
    """`kind` is "scalar" or "tensor"."""

    name: str
    kind: str
    count: int
    first_step: int
    last_step: int


@dataclass(frozen=True, kw_only=True, eq=False)
class History:
    """The points of one series as arrays of equal length, in step order.

    `epochs` is -1 where there is none, `times` is milliseconds since 1970 UTC, and `attempts` holds attempt ids
    ("" for a side job). While an error rate has `pending` evaluations, its points may change or be missing.
    """

    name: str
    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    counts: NDArray[np.uint64]
    ranks: NDArray[np.int64]
    epochs: NDArray[np.int64]
    times: NDArray[np.int64]
    attempts: NDArray[np.object_]
    pending: int

    def __len__(self) -> int:
        return len(self.steps)

    def to_pandas(self) -> Any:
        """A DataFrame with the columns step, value, count, rank, epoch (nullable), time (UTC) and attempt."""
        import pandas

        return pandas.DataFrame(
            {
                "step": self.steps,
                "value": self.values,
                "count": self.counts,
                "rank": self.ranks,
                "epoch": pandas.arrays.IntegerArray(self.epochs, self.epochs < 0),
                "time": pandas.to_datetime(self.times, unit="ms", utc=True),
                "attempt": self.attempts,
            }
        )


class Averages(dict[str, float]):
    """Values by name, in first-logged order. It also lists the names that were not averaged."""

    last_value_names: list[str]
    skipped_names: list[str]


@dataclass(frozen=True, kw_only=True)
class Bucket:
    """A range of steps. `min`, `max` and `mean` describe its finite values; `count` is of all."""

    first_step: int
    last_step: int
    min: float
    max: float
    mean: float
    count: int
    nan_count: int
    inf_count: int
    first_time_ms: int
    last_time_ms: int
    epoch: int


@dataclass(frozen=True, kw_only=True)
class Chart:
    """`rank` is None if the buckets merge all ranks."""

    run: str
    name: str
    rank: int | None
    buckets: list[Bucket]


@dataclass(frozen=True, kw_only=True)
class Point:
    """`epoch` is -1 if there is none, and `time_ms` counts from 1970 UTC."""

    name: str
    step: int
    value: float
    count: int
    rank: int
    epoch: int
    time_ms: int
    attempt: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Histogram:
    """The occupied bins in ascending order, each with its edges. Zeros have a bin of no width."""

    lows: NDArray[np.float64]
    highs: NDArray[np.float64]
    counts: NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class TensorSummary:
    """Tensor records, merged. `mean`, `std`, `min` and `max` describe the finite values, and `count` is of all."""

    count: int
    mean: float
    std: float
    min: float
    max: float
    nan_count: int
    pos_inf_count: int
    neg_inf_count: int
    zero_count: int
    records: int
    first_step: int
    last_step: int
    histogram: Histogram = field(repr=False, compare=False)

    @property
    def inf_count(self) -> int:
        return self.pos_inf_count + self.neg_inf_count

    def quantile(self, q: float) -> float:
        """Of the n finite values, the one of rank floor(q * (n - 1)), within 2%. NaN without a histogram."""
        if not 0 <= q <= 1:
            raise ValueError(f"q is {q}, but a quantile lies between 0 and 1")
        finite = self.count - self.nan_count - self.inf_count
        totals = np.cumsum(self.histogram.counts)
        if finite == 0 or not len(totals) or totals[-1] != finite:
            return math.nan
        if q in (0, 1):
            return self.max if q else self.min
        index = int(np.searchsorted(totals, math.floor(q * (finite - 1)), side="right"))
        low, high = float(self.histogram.lows[index]), float(self.histogram.highs[index])
        low, high = max(low, self.min), min(high, self.max)
        return low + (high - low) / 2


@dataclass(frozen=True, kw_only=True)
class TensorStats(TensorSummary):
    """A summary with the shape, dtype and role of the last record in it. The shape includes padding."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    role: str


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A stretch of an alignment. `kind` is "match", "substitution", "deletion" or "insertion"."""

    kind: str
    reference: str
    hypothesis: str


@dataclass(frozen=True, kw_only=True)
class CtcExample:
    """A decoding beside its truth. `failure` says why its emissions could not be decoded, if so."""

    reference: str
    hypothesis: str
    character_edits: int
    reference_characters: int
    word_edits: int
    reference_words: int
    character_alignment: list[Edit]
    word_alignment: list[Edit]
    rank: int
    row: int
    failure: str


class CtcExamples(list[CtcExample]):
    """The worst of the `rows` evaluated at `step`, which is None if there are none yet."""

    step: int | None
    rows: int
    pending: int
