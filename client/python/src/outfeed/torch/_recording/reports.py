"""Reports whose numbers may still be on a device, and their way to the queue."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from outfeed._base.api import messages
from outfeed._base.arrays import Snapshot, snapshot
from outfeed._logging.batch import BatchBuilder
from outfeed._logging.entries import Entry
from outfeed.torch._recording.records import StepEntry


class Draft:
    """One kind of Report.

    Attributes:
        body: the message of that kind.
        row: scalars that go with it.
        forward_pass: the pass of its step that it is about.
    """

    def __init__(self, kind: str, index: int, forward_pass: int = 0) -> None:
        self.report = messages.Report(index=index)
        self.body = getattr(self.report, kind)
        self.body.SetInParent()
        self.row: dict[str, float] = {}
        self.forward_pass = forward_pass
        self.fills: list[tuple[Callable[..., None], Sequence[Snapshot]]] = []

    def later(self, fill: Callable[..., None], *tensors: torch.Tensor) -> None:
        """One of the run's threads calls `fill` with the tensors as they are now, as arrays of float64."""
        self.fills.append((fill, [snapshot(tensor) for tensor in tensors]))


class ReportsEntry(Entry):
    name = "the watcher's reports"

    def __init__(self, drafts: Sequence[tuple[StepEntry, Draft]]) -> None:
        self._drafts = drafts
        self.span = len(drafts)

    def parts(self) -> Iterable[Any]:
        return [part for _, draft in self._drafts for _, parts in draft.fills for part in parts]

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        for _, draft in self._drafts:
            for fill, parts in draft.fills:
                fill(*(part.fetch().to_float64() for part in parts))
        for order, (step, draft) in enumerate(self._drafts, self.order):
            place = step.locate(fresh=draft.report.HasField("operation"))
            draft.report.step, _ = place.of(draft.forward_pass, step.microbatches)
            draft.report.time_ms = step.time_ns // 1_000_000
            batch.add_report(draft.report)
            if draft.row:
                batch.add_rows((draft.row, place.number, None, 1, step.time_ns), order)
