"""Which steps get full summaries, and which an audit."""

from __future__ import annotations

_EVERY = 50
# On the CPU, the summaries of so many elements may cost as much as the step itself.
_MANY_ELEMENTS = 1 << 23
_EVERY_IF_MANY = 250
# To call a tensor's fault lasting, the server needs three summaries that span 20 steps.
_GAP = 10
_SPAN = 20
# Three besides the first step's, in which a loss scaler often skips and a forgotten weight has no gradient to show.
_START = range(4, 4 + _SPAN + 1, _GAP)
_STEPS_TO_EARN_ONE = 250
_MOST_OWED = 6 * _STEPS_TO_EARN_ONE


def is_audited(index: int) -> bool:
    """It is the same on every rank, whatever its settings."""
    return index in _START or index % (_GAP if index < 100 else _EVERY // 2) == 0


class Schedule:
    """One step in `every`. Without that, one in 50 or 250, and a burst of three at the start and after something odd.

    Steps count from the watcher's first. In the long run, bursts add at most one summary in 250 steps.
    """

    def __init__(self, every: int | None) -> None:
        self.every = every or _EVERY
        self.adapts = every is None
        self._later_every = self.every
        self._next, self._last = _START[0], _START[-1]  # Of the latest burst.
        self._paid_at = 0  # The step by which the extra summaries so far will have been earned.

    def note_cost(self, elements: int) -> None:
        """Of those in host memory that a step summarised. Only for a job of one rank: others could not follow."""
        if self.adapts:
            self._later_every = _EVERY_IF_MANY if elements > _MANY_ELEMENTS else _EVERY

    def is_fixed(self, index: int) -> bool:
        """Whether every rank samples this step, whatever it has seen."""
        every = self._later_every if index > self.every else self.every
        return index % every == 0 or (self.adapts and index in _START)

    def is_in_burst(self, index: int) -> bool:
        """Of those that a suspicion brings, once the start is over, in which nearly every job looks odd."""
        return _EVERY <= index <= self._last

    def begin_step(self, index: int, is_suspicious: bool) -> bool:
        """Whether to sample it. Call it once for each step, in order."""
        if is_suspicious and self._paid_at - index <= _MOST_OWED:
            self._next = max(self._next, index)
            self._last = self._next + _SPAN
        if not (self.adapts and index == self._next <= self._last):
            return self.is_fixed(index)
        self._next += _GAP
        if not self.is_fixed(index):
            self._paid_at = max(self._paid_at, index) + _STEPS_TO_EARN_ONE
        return True
