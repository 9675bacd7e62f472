"""Sees the open runs of a process through a fork, a new process group, signals and its exit."""

from __future__ import annotations

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
from typing import Any

from outfeed._base.stacks import stack_message
from outfeed._base.waiting import Deadline
from outfeed._logging import process_group, stops
from outfeed._logging.description import Description
from outfeed._logging.endings import exits
from outfeed._logging.endings.outcome import Ending
from outfeed._logging.endings.signals import Signals
from outfeed._logging.endings.termination import CLOSING_SECONDS
from outfeed._logging.endings.tracker import EndingTracker
from outfeed._logging.entries import ReportEntry
from outfeed._logging.identity import WriterSettings
from outfeed._logging.stops import Stop
from outfeed._logging.writer import Writer

DEFAULT_TIMEOUT = 10.0

# By the id of the writer that opened them.
open_runs: dict[str, Any] = {}

_changing = threading.RLock()
_finalizer_pid = 0
# Writers that a fork copied. They are never freed, since they may hold tensors on a device that the child cannot use.
_inherited: list[Writer] = []


class OpenRun:
    """The base of `Run`: all that happens to a run between its log calls. A forked child gets a writer of its own."""

    def _open(self, settings: WriterSettings, token: str | None, step: int, description: Description) -> None:
        self._key: str = settings.identity.parent_id or settings.identity.id
        self._ending_tracker = EndingTracker(_signals.termination.has_begun)
        self._writer = Writer(settings, token, step, description, self._follow_group)
        self._writer.start()
        self._register()

    def _stop_request(self) -> Stop | None:
        """For a caller that may not act on it: it is neither announced nor makes the run end as stopped."""
        return self._writer.delivery.stop_request()

    def _stop_alone(self) -> Stop | None:
        """For ranks that do not confer. The one at fault announces it too, since it may be the only one that logs."""
        if (stop := self._stop_request()) is not None:
            self._accept_stop(stop, announce=self._writer.identity.rank in (0, stop.rank))
        return stop

    def _accept_stop(self, stop: Stop, announce: bool) -> None:
        seen, self._ending_tracker.stop_reason = self._ending_tracker.stop_reason, stop.reason
        if announce and stop.reason != seen:
            stops.announce(self._writer.identity.run, stop)

    def _close(self, ending: Ending, timeout: float | None) -> bool:
        with _signals.termination.closing():
            try:
                self._follow_group()
                self._writer.settle_observers()
                if ending.frames and not self._writer.queue.closed:
                    self._writer.put(ReportEntry(step=self._writer.latest_step, crash=stack_message(ending.frames)))
                return self._writer.close(ending, timeout)
            finally:
                self._unregister()

    def _close_on_exit(self, ending: Ending, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._close(ending, 0 if self._writer.hands_over else timeout)  # A child's rank delivers for it.

    def _follow_group(self) -> None:
        """Moves to this process's place in its process group, if it has one by now."""
        writer = self._writer
        try:
            process_group.watch(_after_new_group)
            handed_over = writer.hands_over
            writer.follow(process_group.place(inherited=False))
            if handed_over and not writer.hands_over:
                self._register()
        except Exception as error:
            stays = f"so it stays rank {writer.identity.rank}"
            writer.warner.once("rank", f"cannot follow the process group, {stays}: {error!r}")

    def _note_signal(self, name: str) -> None:
        self._ending_tracker.note_signal(name)
        if name == "SIGTERM":  # The job's handler runs next, and may end in os._exit.
            self._writer.persist()
        if name == "SIGINT" and self._ending_tracker not in self._writer.observers:
            self._writer.observers += (self._ending_tracker,)

    def _become_child(self) -> None:
        self._ending_tracker.unfinished = None
        _inherited.append(parent := self._writer)
        parent.abandon()
        settings = parent.settings.for_child()
        self._writer = Writer(settings, parent.token, parent.step, parent.description, self._follow_group)
        self._writer.delivery.inherit_stop(parent.delivery)
        self._writer.start()

    def _register(self) -> None:
        global _finalizer_pid
        with _changing:
            open_runs[self._key] = self
            exits.watch()
            process_group.watch(_after_new_group)
            if not self._writer.hands_over:  # Or else all its data is in the spool, and it may die of any signal.
                _signals.activate()
            # multiprocessing ends its forked processes with os._exit, so without the atexit handlers.
            if multiprocessing.parent_process() is not None and _finalizer_pid != os.getpid():
                _finalizer_pid = os.getpid()
                multiprocessing.util.Finalize(None, _close_all, exitpriority=-100)

    def _unregister(self) -> None:
        with _changing:
            if open_runs.pop(self._key, None) and not open_runs and not _signals.termination.has_begun():
                _signals.deactivate()


def _after_new_group() -> None:
    for run in list(open_runs.values()):
        run._follow_group()


def _note_signal(name: str) -> None:
    for run in list(open_runs.values()):
        run._note_signal(name)


def _close_all(timeout: float = DEFAULT_TIMEOUT) -> None:
    deadline = Deadline(timeout)
    with _signals.termination.closing():
        for run in list(open_runs.values()):
            run._close_on_exit(run._ending_tracker.ending_at_exit(), deadline.left())


def _at_exit() -> None:
    if multiprocessing.active_children():
        # They may still log. multiprocessing's own handler runs next, and calls this once it has seen them out.
        multiprocessing.util.Finalize(None, _close_all, exitpriority=-100)
    else:
        _close_all()


def _after_fork() -> None:
    global _changing
    _changing = threading.RLock()
    for run in list(open_runs.values()):
        run._become_child()


_signals = Signals(_note_signal, lambda: _close_all(CLOSING_SECONDS))
atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
