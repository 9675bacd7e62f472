"""Waiting that is safe on a job's main thread.

Ctrl-C can interrupt threading.Condition and threading.Event with their lock held, after which every other thread
that uses them hangs. These hold no lock.
"""

from __future__ import annotations

import contextlib
import math
import queue
import time
from collections.abc import Callable


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._at = time.monotonic() + (math.inf if timeout is None else timeout)

    def left(self) -> float:
        """Seconds, finite so that any function takes them."""
        return max(0.0, min(self._at - time.monotonic(), 1e8))


class Condition:
    """Whoever changes what a waiter may be waiting for calls `notify` afterwards."""

    def __init__(self) -> None:
        self._waiters: set[queue.SimpleQueue[None]] = set()

    def notify(self) -> None:
        for waiter in self._waiters.copy():
            waiter.put(None)

    def wait_for(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        deadline = Deadline(timeout)
        waiter: queue.SimpleQueue[None] = queue.SimpleQueue()
        try:
            self._waiters.add(waiter)
            while not condition():
                if not deadline.left():
                    return False
                with contextlib.suppress(queue.Empty):
                    waiter.get(timeout=deadline.left())
            return True
        finally:
            self._waiters.discard(waiter)


class Event:
    """Stays set once it is set."""

    def __init__(self) -> None:
        self._set = False
        self._changes = Condition()

    def set(self) -> None:
        self._set = True
        self._changes.notify()

    def is_set(self) -> bool:
        return self._set

    def wait(self, timeout: float | None) -> bool:
        return self._changes.wait_for(self.is_set, timeout)
