"""Sees the open runs of a process through a fork and through its exit."""

from __future__ import annotations

import atexit
import multiprocessing
import multiprocessing.util
import os
import sys
import threading
import time
import traceback
from types import FrameType
from typing import Any, Protocol

DEFAULT_TIMEOUT = 10.0


class OpenRun(Protocol):
    def _become_child(self) -> None: ...

    def _exit(self, error: BaseException | None, timeout: float) -> None: ...


# By the id of the writer that opened them.
open_runs: dict[str, Any] = {}

_earlier_error: BaseException | None = None
_finalizer_pid = 0
_process_frame: FrameType | None = None


def register(key: str, run: OpenRun) -> None:
    global _earlier_error, _finalizer_pid, _process_frame
    open_runs[key] = run
    _earlier_error = getattr(sys, "last_value", None)
    # multiprocessing ends its forked processes with os._exit, so without the atexit handlers.
    if multiprocessing.parent_process() is not None and _finalizer_pid != os.getpid():
        _finalizer_pid = os.getpid()
        _process_frame = _find_process_frame()
        multiprocessing.util.Finalize(None, _close_all, exitpriority=-100)


def outcome_of(error: BaseException | None) -> tuple[str | None, str]:
    """The outcome and message of a job that this exception ends. The outcome is None for a normal end."""
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return None, ""
    message = "".join(traceback.format_exception_only(error)).strip()
    return "stopped" if isinstance(error, KeyboardInterrupt) else "failed", message


def _find_process_frame() -> FrameType | None:
    """The call from which multiprocessing runs this process's target."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != (
        "multiprocessing.process",
        "_bootstrap",
    ):
        frame = frame.f_back
    return frame


def _fatal_error() -> BaseException | None:
    """The interpreter keeps the exception that ended the program, so no sys.excepthook is needed, or can be lost."""
    # From Python 3.13 on, multiprocessing has swallowed the exception by now, and only the exit status tells of it.
    if _process_frame is not None and (status := _process_frame.f_locals.get("exitcode")):
        return SystemExit(status)
    uncaught: BaseException | None = getattr(sys, "last_value", None)
    if uncaught is _earlier_error or hasattr(sys, "ps1"):  # At a prompt, exceptions end nothing.
        return sys.exc_info()[1]
    return uncaught


def _close_all() -> None:
    error, deadline = _fatal_error(), time.monotonic() + DEFAULT_TIMEOUT
    for run in list(open_runs.values()):
        run._exit(error, max(0.0, deadline - time.monotonic()))


def _at_exit() -> None:
    if multiprocessing.active_children():
        # They may still log. multiprocessing's own handler runs next, and calls this once it has seen them out.
        multiprocessing.util.Finalize(None, _close_all, exitpriority=-100)
    else:
        _close_all()


def _after_fork() -> None:
    for run in list(open_runs.values()):
        run._become_child()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
