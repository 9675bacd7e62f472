"""Which of the job's step numbers each update goes under."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from outfeed._base.arguments import check_integer


class Place(NamedTuple):
    """Where the records of one update go."""

    number: int
    first_microbatch: int
    epoch: int | None
    # The numbers of its first forward passes, if those turned out to be of steps that the job gave up.
    given_up: tuple[int, ...] = ()

    def of(self, forward_pass: int, microbatches: Sequence[int]) -> tuple[int, int]:
        """A pass's step number and microbatch, given each pass's microbatch as counted since the last update."""
        if forward_pass < len(self.given_up):
            number = self.given_up[forward_pass]
            return number, microbatches[forward_pass] - microbatches[self.given_up.index(number)]
        return self.number, self.first_microbatch + microbatches[forward_pass] - microbatches[len(self.given_up)]


class Numbering:
    """A job may log under the number of each update, of only some, or under one that several share."""

    def __init__(self, last: int) -> None:
        self._last = last
        self._next_microbatch = 0
        self._last_logged: int | None = None
        self._unlogged = 0
        self._shared = False
        self._microbatches = 0  # Of all steps so far.
        self._first: tuple[int, int] | None = None  # The first number logged, and how far it is past the guess.
        # Of the last step:
        self._passes: int | None = None
        self._was_logged = False
        self._advance = 0
        self._stride = 1  # More only for a job whose numbers have gone up evenly, as a count of samples does.

    @property
    def has_heard_a_number(self) -> bool:
        return self._last_logged is not None

    def from_log(self, number: Any) -> int | None:
        """Only a number that has moved on names an update: an evaluation may be logged under an earlier one."""
        if type(number) is not int or (self._last_logged is not None and number <= self._last_logged):
            return None
        before = self._last - self._unlogged if self._last_logged is None else self._last_logged
        self._last_logged = check_integer(number, "step")
        if self._first is None:
            self._first = number, number - self._last - 1
            if self._unlogged:
                if number <= self._last:
                    self._next_microbatch = self._microbatches
                self._last = number if number <= self._last else number - 1
        self._shared, self._unlogged = number - before <= self._unlogged > 0, 0
        return number

    def correction(self, guess: Place) -> Callable[[], Place | None]:
        """What gives a step's place once the job has logged: counted back from there, or else sharing that number."""
        microbatches = self._microbatches

        def correct() -> Place | None:
            if self._first is None:
                return None
            number, shift = self._first
            return (
                Place(number, microbatches, guess.epoch) if shift < 0 else guess._replace(number=guess.number + shift)
            )

        return correct

    def guess(self) -> int:
        """For an update during which the job logged nothing."""
        self._unlogged += 1
        return self._last_logged + 1 if self._shared and self._last_logged is not None else self._last + self._stride

    def extra_passes(self, passes: int) -> int:
        """How many more forward passes that is than the last step had."""
        return 0 if self._passes is None else max(passes - self._passes, 0)

    def place(self, number: int, epoch: int | None, passes: int) -> Place:
        """Updates that share a number count their passes on, which keeps them in order.

        Nothing shows that a job gives up a batch, but that it then leaves out a number and has made a pass too many.
        """
        if number <= self._last:
            return Place(number, self._next_microbatch, epoch)
        extra, (strides, rest) = self.extra_passes(passes), divmod(number - self._last, self._stride)
        if rest or not 0 < strides - 1 <= extra:
            return Place(number, 0, epoch)
        numbers = (self._last + self._stride * (1 + index * (strides - 1) // extra) for index in range(extra))
        return Place(number, 0, epoch, tuple(numbers))

    def end_step(self, place: Place, microbatches: Sequence[int]) -> None:
        is_logged = place.number == self._last_logged and not self._unlogged
        if is_logged and self._was_logged and not place.given_up:
            advance = place.number - self._last
            self._advance, self._stride = advance, max(advance, 1) if advance == self._advance else 1
        self._microbatches += microbatches[-1] + 1
        self._was_logged, self._passes = is_logged, len(microbatches) - len(place.given_up)
        self._last, self._next_microbatch = place.number, place.of(len(microbatches) - 1, microbatches)[1] + 1
