"""The queue between a job's threads and the packer."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from outfeed._batch import Row
from outfeed._entries import ConfigEntry, Entry
from outfeed._packer import Packer

_ITEM_BYTES = 128  # About what a queued number takes.
_MAX_CREDIT = 1 << 17


class LogQueue:
    """`items`, `credit` and `attend` are public so that `Run.log` can do what `put_row` does without a call.

    Putting takes no lock, so it is safe in a signal handler and under Ctrl-C. Two threads empty the queue: `run` packs
    whatever is quick, and passes the rest to `run_slow`, so that neither a busy device nor a large summary delays other
    points. An `immediate` queue has no `run`; it packs within each call.
    """

    def __init__(self, packer: Packer, max_bytes: int, immediate: Callable[[], None] | None) -> None:
        self.items: deque[Any] = deque()
        self.credit = 0
        self.closed = False
        self._packer = packer
        self._max_bytes = max_bytes
        self._full_credit = min(_MAX_CREDIT, max_bytes // _ITEM_BYTES)
        self._immediate = immediate
        self._entry_bytes = 0
        self._order = 0
        self._asleep = True
        self._stopping = False
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._slow_bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._slow: deque[tuple[Entry | threading.Event, int]] = deque()
        self._draining = threading.RLock()
        self._in_drain = False

    def attend(self) -> None:
        if self._immediate is not None:
            self._drain_now(self._immediate)
            return
        self._bell.put(None)
        if self._asleep:
            self._asleep, self.credit = False, self._full_credit
            return
        # The job logs faster than the CPU can pack. Give the packer the interpreter until it has taken the queue.
        for _ in range(100):
            time.sleep(0.001)
            if self.credit >= 0:
                return

    def has_room(self, size: int) -> bool:
        """For a raw tensor. Some is kept back for summaries."""
        return self._entry_bytes + size <= self._max_bytes * 3 // 4

    def put_row(self, row: Row) -> None:
        self._append(row, len(row[0]) + 4)

    def put(self, entry: Entry) -> None:
        """One entry at a time may be larger than the limit, since a tensor on a device cannot be summarised first."""
        size = entry.nbytes()
        if self._entry_bytes > self._max_bytes and not isinstance(entry, ConfigEntry):
            self._packer.drop(entry)
            return
        self._entry_bytes += size
        self._append(_Queued(entry, size), 64)

    def _append(self, item: Any, cost: int) -> None:
        self.items.append(item)
        self.credit -= cost
        if self.credit < 0:
            self.attend()

    def mark(self) -> threading.Event:
        """An event that is set once all that is now queued has been packed."""
        event = threading.Event()
        self.items.append(event)
        if self._immediate is not None:
            self._drain_now(self._immediate)
        else:
            self._bell.put(None)
        return event

    def stop(self) -> None:
        """Ends both threads. Entries that are still waiting count as dropped."""
        self._stopping = True
        self._bell.put(None)
        self._slow_bell.put(None)
        for entry, _ in self._slow.copy():
            if isinstance(entry, Entry):
                self._packer.drop(entry)

    def has_slow_entries(self) -> bool:
        return bool(self._slow)

    def run(self, linger_seconds: Callable[[], float]) -> None:
        while not self._stopping:
            if self.items:
                self._asleep, self.credit = False, self._full_credit
                self._drain()
            else:
                self._asleep, self.credit = True, 0
                if self.items:
                    continue
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=1 if self._asleep else linger_seconds())
                while True:
                    self._bell.get_nowait()

    def run_slow(self) -> None:
        while not self._stopping:
            if not self._slow:
                self._slow_bell.get()
                continue
            item, size = self._slow[0]
            try:
                if isinstance(item, Entry):
                    self._packer.pack([item])
                    if self._immediate is not None:
                        self._immediate()
            finally:
                self._slow.popleft()
                self._entry_bytes -= size
            if isinstance(item, threading.Event):
                item.set()
            del item

    def _drain_now(self, after: Callable[[], None]) -> None:
        with self._draining:
            if self._in_drain:
                return  # A signal handler has interrupted the loop below, which will see its item.
            self._in_drain = True
            try:
                while self.items:
                    self._drain()
                    after()
            finally:
                self._in_drain = False

    def _drain(self) -> None:
        take = self.items.popleft
        quick: list[Any] = []
        quick_bytes = 0
        marks = []
        for kind, group in groupby([take() for _ in range(len(self.items))], type):
            items = list(group)
            if kind is tuple:
                quick.append((self._order, items))
            elif kind is threading.Event:
                marks += items
            else:
                for order, (entry, size) in enumerate(items, self._order):
                    entry.order = order
                    # Entries keep their order among themselves.
                    if isinstance(entry, ConfigEntry) or (not self._slow and self._packer.is_quick(entry)):
                        quick.append(entry)
                        quick_bytes += size
                    else:
                        self._pass_on(entry, size)
            self._order += len(items)
        try:
            self._packer.pack(quick)
        finally:
            self._entry_bytes -= quick_bytes
        for mark in marks:
            if self._slow:
                self._pass_on(mark, 0)
            else:
                mark.set()

    def _pass_on(self, item: Entry | threading.Event, size: int) -> None:
        self._slow.append((item, size))
        self._slow_bell.put(None)


class _Queued(NamedTuple):
    entry: Entry
    size: int
