"""Sees the open runs of a process through a fork, a new process group, signals and its exit."""

from __future__ import annotations

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
from typing import Any, Protocol

from outfeed._base.waiting import Deadline
from outfeed._logging import process_group
from outfeed._logging.endings import exits
from outfeed._logging.endings.signals import Signals
from outfeed._logging.endings.termination import CLOSING_SECONDS

DEFAULT_TIMEOUT = 10.0


class OpenRun(Protocol):
    def _become_child(self) -> None: ...

    def _follow_group(self) -> None: ...

    def _note_signal(self, name: str) -> None: ...

    def _end_with_process(self, error: BaseException | None, time_ns: int, timeout: float) -> None: ...


# By the id of the writer that opened them.
open_runs: dict[str, Any] = {}

_changing = threading.RLock()
_finalizer_pid = 0


def register(key: str, run: OpenRun, *, delivers: bool) -> None:
    """A child that does not deliver for itself has all its data in the spool, and is left to die of any signal."""
    global _finalizer_pid
    with _changing:
        open_runs[key] = run
        exits.watch()
        watch_process_group()
        if delivers:
            _signals.activate()
        # multiprocessing ends its forked processes with os._exit, so without the atexit handlers.
        if multiprocessing.parent_process() is not None and _finalizer_pid != os.getpid():
            _finalizer_pid = os.getpid()
            multiprocessing.util.Finalize(None, _close_all, exitpriority=-100)


def unregister(key: str) -> None:
    with _changing:
        if open_runs.pop(key, None) and not open_runs and not termination.has_begun():
            _signals.deactivate()


def watch_process_group() -> None:
    process_group.watch(_after_new_group)


def _after_new_group() -> None:
    for run in list(open_runs.values()):
        run._follow_group()


def _note_signal(name: str) -> None:
    for run in list(open_runs.values()):
        run._note_signal(name)


def _close_all(timeout: float = DEFAULT_TIMEOUT) -> None:
    error, deadline = exits.fatal_error(), Deadline(timeout)
    ended_ns = 0 if error is None else exits.ended_ns()
    with termination.closing():
        for run in list(open_runs.values()):
            run._end_with_process(error, ended_ns, deadline.left())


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
termination = _signals.termination
atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
