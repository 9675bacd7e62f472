"""Where entries wait for a device, or for their turn to be summarised, without holding up anything else."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from outfeed._base.waiting import Condition
from outfeed._logging.entries import Entry

StartThread = Callable[[str, Callable[[], None]], None]


class Queued(NamedTuple):
    entry: Entry
    size: int
    lane: Lane


class Lane:
    """Entries of one class of size, with a thread that packs in order those that must wait."""

    def __init__(self, name: str, max_bytes: int, pack: Callable[[Entry], None], start_thread: StartThread) -> None:
        self.max_bytes = max_bytes
        self.bytes = 0  # Of its entries that are not packed yet, whether or not they are waiting here.
        self._waiting: deque[Queued | Callable[[], None]] = deque()
        self._pack = pack
        self._start: Callable[[], None] | None = lambda: start_thread(name, self._run)
        self._changes = Condition()
        self._stopping = False

    def is_next(self, entry: Entry) -> bool:
        """Whether the entry has to wait neither for its device nor for its turn."""
        return not self._waiting and _has_arrived(entry)

    def add(self, item: Queued | Callable[[], None]) -> None:
        if self._start is not None:
            self._start()
            self._start = None
        self._waiting.append(item)
        self._changes.notify()

    def then(self, action: Callable[[], None]) -> None:
        """Calls it once those that are now waiting have been packed."""
        if self._waiting:
            self.add(action)
        else:
            action()

    def awaits_device(self) -> bool:
        head = next(iter(self._waiting.copy()), None)
        return isinstance(head, Queued) and not _has_arrived(head.entry)

    def stop(self) -> list[Entry]:
        """Returns those that were still waiting."""
        self._stopping = True
        self._changes.notify()
        return [item.entry for item in self._waiting.copy() if isinstance(item, Queued)]

    def _run(self) -> None:
        while self._changes.wait_for(lambda: self._stopping or bool(self._waiting), None) and not self._stopping:
            self._take_one()

    def _take_one(self) -> None:
        item = self._waiting[0]
        try:
            if isinstance(item, Queued):
                self._pack(item.entry)
            else:
                item()
        finally:
            self._waiting.popleft()
            self.bytes -= item.size if isinstance(item, Queued) else 0


def _has_arrived(entry: Entry) -> bool:
    try:
        return entry.ready()
    except Exception:
        return False  # Packing it will report why.
