"""Background threads that end together."""

from __future__ import annotations

import threading
from collections.abc import Callable

from outfeed._waiting import Deadline, Flag
from outfeed._warner import Warner


class Threads:
    """A thread whose work raises begins it again, until `stopping` is set."""

    def __init__(self, warner: Warner) -> None:
        self.stopping = Flag()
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

        self._threads[name] = thread = threading.Thread(target=persist, name=f"outfeed {name}", daemon=True)
        thread.start()

    def repeat(self, name: str, seconds: float, action: Callable[[], None]) -> None:
        def work() -> None:
            while not self.stopping.wait(seconds):
                action()

        self.start(name, work)

    def join(self, deadline: Deadline, only: str | None = None) -> None:
        for name, thread in self._threads.copy().items():
            if only in (None, name) and thread.is_alive():
                thread.join(deadline.left())
