"""Which of the job's step numbers each update goes under."""

from __future__ import annotations

from typing import Any

from outfeed._batch import check_integer


class Numbering:
    """A job may log under the number of each update, of only some, or under one that several share."""

    def __init__(self, last: int) -> None:
        self._last = last
        self._next_microbatch = 0
        self._last_logged: int | None = None
        self._unlogged = 0
        self._shared = False

    def from_log(self, number: Any) -> int | None:
        """Only a number that has moved on names an update: an evaluation may be logged under an earlier one."""
        if type(number) is not int or (self._last_logged is not None and number <= self._last_logged):
            return None
        before = self._last - self._unlogged if self._last_logged is None else self._last_logged
        self._last_logged = check_integer(number, "step")
        self._shared, self._unlogged = number - before <= self._unlogged > 0, 0
        return number

    def guess(self) -> int:
        """For an update during which the job logged nothing."""
        self._unlogged += 1
        return (self._last_logged if self._shared and self._last_logged is not None else self._last) + 1

    def first_microbatch(self, number: int) -> int:
        """Updates that share a number count their passes on, which keeps them in order."""
        return self._next_microbatch if number <= self._last else 0

    def use(self, number: int, microbatch: int) -> None:
        self._last, self._next_microbatch = number, microbatch + 1
