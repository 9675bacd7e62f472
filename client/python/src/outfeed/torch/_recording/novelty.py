"""Tells when the probes or the losses are unlike what they were before."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import inf

_FACTOR = 16
_FIRST_WINDOW = 4
_LONGEST_WINDOW = 256
_STILL_STEPS = 3
_LEAST_MOVES = 8

# A series' name, its extremes, and their size: the larger magnitude, or infinity if that is near overflow or NaN.
Reading = tuple[Hashable, object, float]


@dataclass(slots=True)
class _Series:
    least: float = inf  # Of its sizes in this window.
    most: float = -inf
    floor: float = 0  # Of those that would be nothing new.
    ceiling: float = inf
    extremes: object = None
    moves: int = 0
    still_for: int = 0
    has_stood_still: bool = False


class Novelty:
    """A size is new if it is 16 times beyond the range that its series had in the last window of steps.

    That covers a jump, steady growth, a fall to zero and an overflow, and leaves a noisy series its noise. Windows
    double from 4 steps to 256, since all changes fastest at first. It is also new when a series that moved first
    stands still.

    The run's threads call `add_step`, and the job's thread `take`, which never waits for them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._series: dict[Hashable, _Series] = {}
        self._steps = 0
        self._window_end = _FIRST_WINDOW
        self._found = self._taken = 0

    def take(self) -> bool:
        """Whether anything has been new since the last call."""
        before, self._taken = self._taken, self._found
        return self._taken != before

    def add_step(self, readings: Iterable[Reading]) -> None:
        with self._lock:
            known = self._series
            for name, extremes, size in readings:
                series = known.get(name) or known.setdefault(name, _Series())
                if not series.least <= size <= series.most:
                    self._widen(series, size)
                if extremes != series.extremes:
                    series.extremes, series.still_for = extremes, 0
                    series.moves += 1
                elif not series.has_stood_still:
                    series.still_for += 1
                    series.has_stood_still = series.still_for == _STILL_STEPS
                    self._found += series.has_stood_still and series.moves >= _LEAST_MOVES
            self._steps += 1
            if self._steps == self._window_end:
                self._end_window()

    def _widen(self, series: _Series, size: float) -> None:
        series.least, series.most = min(series.least, size), max(series.most, size)
        if not series.floor <= size <= series.ceiling:
            series.floor, series.ceiling = min(series.floor, size / _FACTOR), max(series.ceiling, size * _FACTOR)
            self._found += 1

    def _end_window(self) -> None:
        self._window_end += min(self._steps, _LONGEST_WINDOW)
        self._series = {name: series for name, series in self._series.items() if series.least <= series.most}
        for series in self._series.values():
            series.floor, series.ceiling = series.least / _FACTOR, series.most * _FACTOR
            series.least, series.most = inf, -inf
