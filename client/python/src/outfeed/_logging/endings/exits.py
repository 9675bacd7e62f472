"""Finds the exception that ended the process, or one of its threads, for those who run at its exit."""

from __future__ import annotations

import contextlib
import dis
import gc
import multiprocessing
import os
import sys
import threading
import time
import traceback
import weakref
from types import CodeType, FrameType
from typing import Any, NoReturn

_earlier_error: BaseException | None = None
_exit: SystemExit | None = None
_ended_ns = 0
_process_frame: FrameType | None = None
_main_frame: FrameType | None = None
_program: CodeType | None = None
_thread_errors: weakref.WeakKeyDictionary[threading.Thread, BaseException | None] = weakref.WeakKeyDictionary()
_watching = False


class UnknownExit(BaseException):
    """Stands for a SystemExit whose status is not known."""


def watch() -> None:
    """Call it whenever a run is opened."""
    global _earlier_error, _process_frame, _main_frame, _program, _watching
    _earlier_error = getattr(sys, "last_value", None)
    frames = _main_stack()
    _program = frames[-1].f_code if frames else None
    if multiprocessing.parent_process() is not None:
        _process_frame = next(filter(_runs_process, frames), None)
    elif frames and sys.version_info < (3, 12) and frames[-1].f_globals.get("__name__") in ("__main__", "runpy"):
        _main_frame = frames[-1]
    if not _watching:
        _watching = True
        _watch_exit_status()
        _watch_threads()


def ended_ns() -> int:
    """When the main thread ended, which may be long before the process does; or 0."""
    return _ended_ns


def is_exiting() -> bool:
    """Whether the caller runs after the program, as sys.excepthook and the atexit handlers do."""
    if threading.current_thread() is not threading.main_thread() or hasattr(sys, "ps1"):
        return False
    return bool(_ended_ns) or all(frame.f_code is not _program for frame in _main_stack())


def fatal_error() -> BaseException | None:
    """The interpreter keeps the exception that ended the program, so no sys.excepthook is needed, or can be lost."""
    if _exit is not None:
        return _exit
    # From Python 3.13 on, multiprocessing has swallowed the exception by now, and only the exit status tells of it.
    if _process_frame is not None and (status := _process_frame.f_locals.get("exitcode")):
        return SystemExit(status)
    uncaught: BaseException | None = getattr(sys, "last_value", None)
    if uncaught is not _earlier_error and not hasattr(sys, "ps1"):  # At a prompt, exceptions end nothing.
        return uncaught
    if _ended_ns and _main_frame and "RETURN" not in dis.opname[_main_frame.f_code.co_code[_main_frame.f_lasti]]:
        return UnknownExit()
    return sys.exc_info()[1]


def error_of(thread: threading.Thread) -> BaseException | None:
    return _thread_errors.get(thread)


def _main_stack() -> list[FrameType]:
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    return [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []


def _runs_process(frame: FrameType) -> bool:
    """Whether it is the call from which multiprocessing runs this process's target."""
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("multiprocessing.process", "_bootstrap")


def _note_end() -> None:
    global _ended_ns
    _ended_ns = _ended_ns or time.time_ns()


def _watch_exit_status() -> None:
    """Python keeps no SystemExit, and calls no hook for one. But it reads its `code`, with no frame left, to exit."""
    member = vars(SystemExit)["code"]

    def read_code(error: SystemExit) -> Any:
        global _exit
        caller = sys._getframe().f_back
        if (caller is None or caller is _process_frame) and threading.current_thread() is threading.main_thread():
            _exit = error
        return member.__get__(error)

    with contextlib.suppress(AttributeError, ValueError):  # Not CPython.
        clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
        [attributes] = gc.get_referents(vars(SystemExit))
        attributes["code"] = property(read_code, member.__set__, member.__delete__, member.__doc__)
        clear_caches()


def _watch_threads() -> None:
    report = threading.excepthook

    def note_and_report(arguments: threading.ExceptHookArgs) -> None:
        if arguments.thread is not None:
            _thread_errors[arguments.thread] = without_frames(arguments.exc_value)
        report(arguments)

    threading.excepthook = note_and_report
    with contextlib.suppress(AttributeError, RuntimeError):  # It runs before the other threads are waited for.
        threading._register_atexit(_note_end)  # type: ignore[attr-defined]


def without_frames(error: BaseException | None) -> BaseException | None:
    """Keeping the exception itself would keep the thread's tensors."""
    if error is None or isinstance(error, SystemExit):
        return error and SystemExit(error.code)
    namesake: type[Exception] = type(type(error).__name__, (Exception,), {"__module__": type(error).__module__})
    return namesake(str(error))


def _after_fork() -> None:
    global _exit, _ended_ns, _main_frame
    _exit, _ended_ns, _main_frame = None, 0, None


os.register_at_fork(after_in_child=_after_fork)

if sys.version_info < (3, 12):
    # There `sys.exit` makes no exception object unless something catches it. This cannot wait for the first run, since
    # `sys.exit(main())` looks the function up before that.
    _python_exit = sys.exit

    def _exit_with_object(status: Any = None, /) -> NoReturn:
        try:
            _python_exit(status)
        except SystemExit:
            raise

    sys.exit = _exit_with_object
