"""Finds the exception that ended a pool's task, which the pool keeps from every hook."""

from __future__ import annotations

import contextlib
import functools
import sys
import traceback
from typing import Any

from outfeed._logging.endings.exits import without_frames

# By the module that calls a task: the class and method there that are given its exception.
_POOLS = {
    "concurrent.futures.thread": ("concurrent.futures", "Future", "set_exception"),
    "concurrent.futures.process": ("concurrent.futures.process", "_ExceptionWithTraceback", "__init__"),
    "multiprocessing.pool": ("multiprocessing.pool", "ExceptionWithTraceback", "__init__"),
}


class Task:
    """Marks a task's frame, as a trace function that does nothing. Keeping the frame would keep its tensors."""

    error: BaseException | None = None

    def __call__(self, *_: object) -> None:
        pass


def current() -> Task | None:
    """The task that the caller is part of, if any."""
    frame = sys._getframe()
    while caller := frame.f_back:
        if (pool := caller.f_globals.get("__name__")) in _POOLS:
            _watch(*_POOLS[pool])
            frame.f_trace = frame.f_trace or Task()  # A debugger's stays.
            return frame.f_trace if isinstance(frame.f_trace, Task) else None
        frame = caller
    return None


@functools.cache
def _watch(module: str, owner: str, method: str) -> None:
    with contextlib.suppress(KeyError, AttributeError):
        kind = getattr(sys.modules[module], owner)
        original = getattr(kind, method)

        @functools.wraps(original)
        def note(*arguments: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):
                for frame, _ in traceback.walk_tb(arguments[1].__traceback__):
                    if isinstance(frame.f_trace, Task):
                        frame.f_trace.error = without_frames(arguments[1])
            return original(*arguments, **options)

        setattr(kind, method, note)
