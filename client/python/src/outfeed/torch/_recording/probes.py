"""Takes the minimum and maximum of tensors where they live, with one operation each and no allocation."""

from __future__ import annotations

import contextlib
import threading
from math import inf
from typing import Any

import torch

from outfeed._base.arrays import snapshot
from outfeed.torch._recording.records import ObservationFields, Probes
from outfeed.torch._recording.summaries import in_memory_order

_FIRST_ROWS = 64


class ProbeTable:
    """The probes of one dtype on one device since the last `drain`. Any thread may call it."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        with torch.inference_mode(False):
            self._table = torch.zeros(_FIRST_ROWS, 2, device=device, dtype=dtype)
        # Each row, and its two elements. Making these views costs more than most probes do.
        self._views: list[tuple[torch.Tensor, tuple[torch.Tensor, torch.Tensor]]] = []
        self._numbers: Any = None  # The table's memory, if Python can read that directly, which is quicker.
        self._lock = threading.RLock()
        self._used = 0
        self._stream: torch.cuda.Stream | None = None
        self.observations: list[ObservationFields] = []
        self._rows: list[int] = []

    def take(self, observation: ObservationFields, values: torch.Tensor) -> torch.Tensor:
        """Returns the two values, which stay as they are until `drain`."""
        with self._lock:
            row = self._used
            if row == len(self._views):
                self._add_views()
            if row == 0 and values.is_cuda:
                self._stream = torch.cuda.current_stream(values.device)
            pair, elements = self._views[row]
            torch.aminmax(values if values.is_contiguous() else in_memory_order(values), out=elements)
            self._used = row + 1
            self.observations.append(observation)
            self._rows.append(row)
            return pair

    def take_if_finite(self, observation: ObservationFields, values: torch.Tensor) -> bool:
        """For a table in host memory. It also declines values of another dtype, device or layout, or with a graph."""
        with self._lock:
            try:
                pair, elements = self._views[row := self._used]
                torch.aminmax(values, out=elements)
            except (IndexError, RuntimeError):
                return False
            numbers = self._numbers
            low, high = pair.tolist() if numbers is None else (numbers[row, 0], numbers[row, 1])
            if not -inf < low <= high < inf:
                return False
            self.observations.append(observation)
            self._rows.append(row)
            self._used = row + 1
            return True

    def repeat(self, observation: ObservationFields) -> torch.Tensor:
        """The tensor that was last taken, under another name."""
        with self._lock:
            if self._used:
                self.observations.append(observation)
                self._rows.append(self._used - 1)
            return self._views[self._used - 1][0]

    def drain(self) -> Probes:
        # The job may have trained on a stream of its own, and call `flush` outside it.
        with self._lock, contextlib.nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            probes = Probes(self.observations, self._rows, snapshot(self._table[: self._used]))
            self.observations, self._rows, self._used = [], [], 0
            return probes

    def _add_views(self) -> None:
        with torch.inference_mode(False):
            if len(self._views) == len(self._table):
                self._table, self._views = self._table.repeat(2, 1), []
            for pair in self._table[len(self._views) :]:
                self._views.append((pair, (pair[0], pair[1])))
            if self._table.is_cpu and self._table.dtype in (torch.float32, torch.float64):
                self._numbers = self._table.numpy().data
