"""Gathers, while a run is open, all that bears on how it ends."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from outfeed._logging.endings import exits, tasks
from outfeed._logging.endings.outcome import Ending, judge, unhandled_error

# A job that Ctrl-C asks to stop may log a series at so many more steps on its way to a checkpoint.
_WINDING_DOWN_STEPS = 10


class EndingTracker:
    """Made on the thread that opens the run. After a Ctrl-C it is a LogObserver, to see whether the job trains on.

    Attributes:
        unfinished: an adapter's account of a training that has not reached its end.
        stop_reason: that of the last request to stop which the job has seen.
    """

    def __init__(self, is_terminating: Callable[[], bool]) -> None:
        self.unfinished: Ending | None = None
        self.stop_reason: str | None = None
        self._is_terminating = is_terminating
        self._earlier_error = id(sys.exc_info()[1])
        self._thread, self._task = threading.current_thread(), tasks.current()
        self._signals: set[str] = set()  # That a handler of the job has taken.
        self._steps: dict[Any, set[int]] = {}  # Of each series, since the last Ctrl-C.
        self._trained_on = False

    def note_signal(self, name: str) -> None:
        self._signals.add(name)
        if name == "SIGINT":
            self._steps, self._trained_on = {}, False

    def on_log(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        for name in () if self._trained_on else values:
            steps = self._steps.setdefault(name, set())
            steps.add(step if isinstance(step, int) else id(step))
            self._trained_on |= len(steps) > _WINDING_DOWN_STEPS

    def settle(self) -> None:
        pass

    def note_training_error(self, error: BaseException) -> None:
        """The run ends with this, even if the job catches it, unless it trains again."""
        ending = judge(error, self._signal(error)) or Ending("stopped", "the job exited in mid-training")
        self.unfinished = ending._replace(time_ns=time.time_ns())

    def ending(self, error: object, ended_ns: int = 0) -> Ending:
        """Given the exception or text with which the job failed, or None."""
        if self.unfinished is not None and self.unfinished.time_ns:
            return self.unfinished  # What cut the training short came before anything that it led to.
        ordinary = Ending("finished") if self.stop_reason is None else Ending("stopped", self.stop_reason)
        ending = judge(error, self._signal(error)) or self.unfinished or ordinary
        return ending._replace(time_ns=ended_ns or time.time_ns())

    def ending_in_flight(self) -> Ending:
        """From the exception that the caller is cleaning up after, if any."""
        return self.ending_at_exit() if exits.is_exiting() else self.ending(unhandled_error(self._earlier_error))

    def ending_at_exit(self) -> Ending:
        """From the failure of the task or thread that opened the run, or else from what ended the process."""
        own = exits.error_of(self._thread) if self._task is None else self._task.error
        fatal = exits.fatal_error()
        return self.ending(own if judge(own, None) else fatal, 0 if fatal is None else exits.ended_ns())

    def _signal(self, error: object) -> str | None:
        """The signal that is ending the job, if any."""
        if "SIGTERM" in self._signals or self._is_terminating():  # A scheduler does not take it back.
            return "SIGTERM"
        says_so = isinstance(error, SystemExit) and error.code == 130  # The status of a program that Ctrl-C ended.
        return "SIGINT" if "SIGINT" in self._signals and (says_so or not self._trained_on) else None
