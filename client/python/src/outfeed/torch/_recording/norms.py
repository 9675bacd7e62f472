"""The gradient norms and update ratios of a sampled step. Each rank sends its share, and the server adds them up."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from outfeed._base.api import messages
from outfeed._base.arguments import check_name
from outfeed._base.arrays import Snapshot, snapshot
from outfeed._logging.batch import BatchBuilder
from outfeed._logging.entries import Entry
from outfeed._logging.values import Number, read_number
from outfeed.torch._model.layouts import Layout
from outfeed.torch._model.weights import Weight
from outfeed.torch._recording.peers import Peers
from outfeed.torch._recording.records import StepEntry
from outfeed.torch._recording.summaries import in_memory_order

# By the name of the weight: it, and norms of this rank's part of it.
Measured = dict[str, tuple[Weight, Sequence[torch.Tensor]]]


def norm_of(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu and tensor.dtype == torch.float32:
        flat = in_memory_order(tensor).reshape(-1)
        if 1e-20 < (squares := float(flat.dot(flat))) < math.inf:
            return torch.scalar_tensor(math.sqrt(squares), dtype=torch.float64, device="cpu")
    # The squares of exploding and of vanishing gradients do not fit float32.
    wide = torch.float32 if tensor.is_mps else torch.float64
    return torch.linalg.vector_norm(tensor, dtype=wide)  # type: ignore[no-any-return]


class _Point(NamedTuple):
    name: str
    share: int
    share_count: int
    round: int
    # For the norm, and for its divisor if it has one: each term's index among the measurements, and its factor.
    sums: Sequence[Sequence[tuple[int, float]]]
    scale: Number


@dataclass
class Norms:
    """A field is None while there is nothing to send. It may be empty on a rank that has no part of any gradient."""

    gradients: Measured | None = None
    unclipped: Measured | None = None
    updates: Measured | None = None  # That of the change, and that of the weight before it.
    loss_scale: Number = 1  # Of `unclipped`.
    whole_unclipped: torch.Tensor | None = None  # Instead of `unclipped`, from a trainer that has it.
    are_complete: bool = True
    _measurements: list[torch.Tensor] = field(default_factory=list)
    _points: list[_Point] = field(default_factory=list)

    def is_empty(self) -> bool:
        return self.gradients is None and self.unclipped is None and self.updates is None

    def entry(self, step: StepEntry, layout: Layout, peers: Peers, update: str) -> Entry | None:
        """`update` tells it from the others of that step number, and is the same on every rank."""

        def add(name: str, terms: Iterable[Any], over: Layout, *, sums: int = 1, scale: Number = 1) -> None:
            if peers.rank in over.sharers and peers.speaks_for(over.replicas):
                round_number = zlib.crc32(f"{peers.name} {update} {min(over.holders)}".encode())
                place = over.sharers.index(peers.rank), len(over.sharers), round_number
                self._points.append(_Point(f"watch/{step.prefix}{name}", *place, self._sums(terms, over, sums), scale))

        if self.gradients is not None and self.are_complete:
            add("grad_norm", self.gradients.values(), layout)
        if self.whole_unclipped is not None:
            whole = Layout((peers.rank,), layout.holders, layout.holders)
            add("unclipped_grad_norm", [(None, [self.whole_unclipped])], whole)
        elif self.unclipped is not None and self.are_complete:
            add("unclipped_grad_norm", _among(self.unclipped, self.gradients), layout, scale=self.loss_scale)
        if self.updates is not None:
            add("update_ratio", self.updates.values(), layout, sums=2)
            for name, (weight, norms) in self.updates.items():
                own = weight.layout if weight.sharers is None else weight.layout._replace(sharers=weight.sharers)
                add(f"update_ratio/{name}", [(weight, norms)], own, sums=2)
        if not self._points:
            return None
        found = self._measurements or [torch.zeros((), device="cpu")]
        return _NormsEntry(step, self._points, snapshot(torch.stack([norm.to(found[0].device) for norm in found])))

    def _sums(self, terms: Iterable[Any], over: Layout, count: int) -> list[list[tuple[int, float]]]:
        sums: list[list[tuple[int, float]]] = [[] for _ in range(count)]
        for weight, norms in terms:
            # Several shares may have the same part of a weight.
            factor = 1 if weight is None else len(over.replicas) / len(weight.layout.replicas)
            for total, norm in zip(sums, norms, strict=True):
                total.append((len(self._measurements), factor))
                self._measurements.append(norm)
        return sums


def _among(measured: Measured, names: Mapping[str, Any] | None) -> list[Any]:
    return [term for name, term in measured.items() if names is None or name in names]


class _NormsEntry(Entry):
    name = "the watcher's norms"

    def __init__(self, step: StepEntry, points: Sequence[_Point], measurements: Snapshot) -> None:
        self.points = sum(point.share_count == 1 for point in points)
        self.evaluations = len(points) - self.points
        self._step = step
        self._points = points
        self._measurements = measurements

    def parts(self) -> Iterable[Any]:
        return (self._measurements, self._step.skipped, *(point.scale for point in self._points))

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        if read_number(self._step.skipped):
            return
        measured, row, shares = self._measurements.fetch().to_float64().tolist(), {}, []
        place, time_ns = self._step.locate(), self._step.time_ns
        for point in self._points:
            if not (scale := read_number(point.scale)):
                continue
            norms = [math.hypot(*(measured[at] * math.sqrt(factor) for at, factor in terms)) for terms in point.sums]
            norms[0] /= scale
            if point.share_count == 1:
                row[point.name] = norms[0] if len(norms) == 1 else _ratio(*norms)
                continue
            squares = dict(zip(("sum_of_squares", "divisor_sum_of_squares"), (x * x for x in norms), strict=False))
            share = messages.NormShare(share=point.share, share_count=point.share_count, round=point.round, **squares)
            shares.append((check_name(point.name), share))
        if row:
            batch.add_rows((row, place.number, place.epoch, 1, time_ns), self.order)
        for name, share in shares:
            batch.add_evaluation(name, step=place.number, epoch=place.epoch, time_ms=time_ns // 1_000_000, norm=share)


def _ratio(change: float, size: float) -> float:
    """A weight that starts at zero, as biases do, has the ratio 1 if it moves at all."""
    return change / size if size else 1 if change > 0 else change
