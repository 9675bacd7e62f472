"""Background threads, which take none of the job's signals."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from outfeed._base.waiting import Deadline, Event
from outfeed._base.warner import Warner

_NAME = "outfeed "
_FAULTS = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS, signal.SIGTRAP}


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """Start every thread in this, or it would take a signal that the job has blocked. Programs inherit it too."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())  # The next call may run a handler that raises.
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """Raises RuntimeError while the interpreter exits."""
    thread = threading.Thread(target=work, name=_NAME + name, daemon=True)
    with signals_blocked():
        thread.start()
    return thread


def is_own_thread() -> bool:
    """Whether `start_thread` made this one, so that its state is none of the job's."""
    return threading.current_thread().name.startswith(_NAME)


class Threads:
    """They end together. A thread whose work raises begins it again, until `stopping` is set."""

    def __init__(self, warner: Warner) -> None:
        self.stopping = Event()
        self._warner = warner
        self._threads: dict[str, threading.Thread] = {}

    def start(self, name: str, work: Callable[[], None]) -> None:
        def persist() -> None:
            while True:
                try:
                    return work()
                except Exception as error:  # Such as MemoryError. The job must not find the thread gone.
                    self._warner.once((name, type(error)), f"the {name} thread failed, and starts again: {error!r}")
                    if self.stopping.wait(1):
                        return

        self._threads[name] = start_thread(name, persist)

    def repeat(self, name: str, seconds: float, action: Callable[[], None]) -> None:
        def work() -> None:
            while not self.stopping.wait(seconds):
                action()

        self.start(name, work)

    def join(self, deadline: Deadline, only: str | None = None) -> None:
        for name, thread in self._threads.copy().items():
            if only in (None, name) and thread.is_alive():
                thread.join(deadline.left())
