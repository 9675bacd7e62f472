"""The queue between a job's threads and the packer."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from itertools import groupby
from typing import Any

from outfeed._base.waiting import Condition, Deadline, Event
from outfeed._logging.batch import ROW_FIELDS, Row
from outfeed._logging.entries import ConfigEntry, Entry
from outfeed._logging.lane import Lane, Queued, StartThread
from outfeed._logging.packer import Packer, Rows

# The queue's room is counted in values. A row takes that of its own, and of so many more.
ROW_OVERHEAD = 10

_MAX_ROOM = 160_000  # With much less, a burst makes many small batches and changes threads for each.
_VALUE_BYTES = 100  # At most about this much memory hangs on each.
_LARGE_BYTES = 1 << 18
_PAUSE_SECONDS = 0.1
_PACKING_SECONDS = 5
_PADDING = (None,) * (ROW_FIELDS - 1)  # Makes an entry or a mark as long as a row.


class LogQueue:
    """The job puts rows and entries. Every few hundredths of a second, `run` takes them all and packs them.

    Putting takes no lock, so it is safe in a signal handler and under Ctrl-C. A job that logs faster than the CPU can
    pack runs out of `room`, and waits for the packer. What is not quick to pack goes to one of two lanes, so that a
    busy device delays only its own values, and a large tensor only large tensors.

    Given `hand_over`, there is no `run` and no room: each call packs what it has put, and then calls that.
    """

    def __init__(
        self, packer: Packer, max_bytes: int, start_thread: StartThread, hand_over: Callable[[], None] | None
    ) -> None:
        # These two are public so that `Run.log` can do what `put_row` does without a call.
        self.items: list[Any] = []  # The fields of rows, one after another, and padded entries and marks.
        self.room = 0
        self.closed = False
        self._packer = packer
        self._hand_over = hand_over
        self._full_room = min(_MAX_ROOM, max_bytes // 8 // _VALUE_BYTES)
        self._small = Lane("packer of device values", max_bytes // 8, self._pack_patiently, start_thread)
        self._large = Lane("packer of large values", max_bytes * 3 // 4, self._pack_patiently, start_thread)
        self._order = 0
        self._changes = Condition()
        self._idle = True  # An idle queue has no room, so that the next call wakes `run`.
        self._hurried = False
        self._stopping = False
        self._packing_here = threading.RLock()
        self._is_packing_here = False

    def has_room(self, size: int) -> bool:
        """For a raw tensor. Some is kept back for what cannot be summarised."""
        lane = self._lane(size)
        return lane.bytes + size <= lane.max_bytes * 3 // 4

    def put_row(self, row: Row) -> None:
        self._put(row, len(row[0]) + ROW_OVERHEAD)

    def put(self, entry: Entry) -> None:
        """The last entry to be admitted may overrun the limit, or else a larger one could never be logged."""
        size = entry.nbytes()
        lane = self._lane(size)
        if lane.bytes > lane.max_bytes and not isinstance(entry, ConfigEntry) and not self._await_packing(lane):
            self._packer.drop(entry)
            return
        lane.bytes += size
        # Half a lane takes all the room, so that a burst of entries yields to the packer before it meets a limit.
        room = ROW_OVERHEAD + 2 * self._full_room * size // max(1, lane.max_bytes)
        self._put((Queued(entry, size, lane), *_PADDING), room)

    def make_room(self) -> None:
        if self._pack_here():
            return
        if self._idle:
            self._idle, self.room = False, self._full_room
            self._hurry()
        else:
            self._hurry()
            self._changes.wait_for(lambda: self.room >= 0, _PAUSE_SECONDS)

    def mark(self) -> Event:
        """An event that is set once all that is now queued has been packed."""
        packed = Event()
        self.items.extend((packed, *_PADDING))
        if not self._pack_here():
            self._hurry()
        return packed

    def stop_handing_over(self) -> None:
        """From now on there is a `run`."""
        with self._packing_here:
            self._hand_over = None

    def stop(self) -> None:
        """Ends the threads. Entries that are still waiting count as dropped."""
        self._stopping = True
        self._hurry()
        for entry in (*self._small.stop(), *self._large.stop()):
            self._packer.drop(entry, "the run was closed before a device or the CPU had finished with it")

    def run(self, before_packing: Callable[[], float]) -> None:
        """`before_packing` is called at least once a second, and says how long to gather rows afterwards."""
        while not self._stopping:
            linger_seconds, self._hurried = before_packing(), False
            if self.items:
                self._idle = False
                self._pack(self._take_all())
                self._changes.wait_for(lambda: self._hurried or self._stopping, linger_seconds)
            else:
                self._idle, self.room = True, 0
                self._changes.notify()
                self._changes.wait_for(lambda: self._hurried or self._stopping or bool(self.items), 1)

    def _lane(self, size: int) -> Lane:
        return self._large if size > min(_LARGE_BYTES, self._small.max_bytes // 16) else self._small

    def _put(self, fields: tuple[Any, ...], room: int) -> None:
        self.items.extend(fields)
        self.room -= room
        if self.room < 0:
            self.make_room()

    def _take_all(self) -> list[Any]:
        fields = self.items.copy()
        del self.items[: len(fields)]
        if self._hand_over is None:
            self.room = self._full_room
            self._changes.notify()
        return fields

    def _hurry(self) -> None:
        self._hurried = True
        self._changes.notify()

    def _await_packing(self, lane: Lane) -> bool:
        """Waits while only the CPU keeps the lane full, but not for a device or the disk. True if it has room now."""
        deadline = Deadline(_PACKING_SECONDS)
        while lane.bytes > lane.max_bytes:
            if self._packer.awaiting_room or lane.awaits_device() or self._stopping or not deadline.left():
                return False
            self._hurry()
            time.sleep(0.001)
        return True

    def _pack_here(self) -> bool:
        """False if the queue is left to `run`."""
        if self._hand_over is None:
            return False
        with self._packing_here:
            if self._is_packing_here:
                return True  # A signal handler has interrupted the loop below, which will see its item.
            try:
                self._is_packing_here = True
                while (hand_over := self._hand_over) is not None and self.items:
                    self._pack(self._take_all())
                    hand_over()
            finally:
                self._is_packing_here = False
            return hand_over is not None

    def _pack(self, fields: list[Any]) -> None:
        """Gives each row and entry its place in the writer's order, and packs it or leaves it to its lane."""
        quick: list[Rows | Entry] = []
        packed: list[Queued] = []
        marks: list[Event] = []
        end = 0
        for kind, group in groupby(fields[::ROW_FIELDS], type):
            items = list(group)
            start, end = end, end + len(items) * ROW_FIELDS
            if kind is dict:
                quick.append(Rows(self._order, fields[start:end]))
                self._order += len(items)
            elif kind is Event:
                marks += items
            else:
                for item in items:
                    item.entry.order = self._order
                    self._order += item.entry.span
                    if self._is_quick(item):
                        quick.append(item.entry)
                        packed.append(item)
                    elif self._hand_over is not None and item.lane.is_next(item.entry):
                        item.lane.bytes -= item.size
                        self._pack_patiently(item.entry)  # The process may end as soon as the call returns.
                    else:
                        item.lane.add(item)
        try:
            self._packer.pack(quick)
        finally:
            for item in packed:
                item.lane.bytes -= item.size
            for mark in marks:
                self._small.then(functools.partial(self._large.then, mark.set))

    def _is_quick(self, item: Queued) -> bool:
        needs_no_summary = item.lane is self._small or self._packer.may_send_raw(item.lane.bytes)
        return isinstance(item.entry, ConfigEntry) or (needs_no_summary and item.lane.is_next(item.entry))

    def _pack_patiently(self, entry: Entry) -> None:
        for _ in self._packer.pack_patiently(entry):
            if (hand_over := self._hand_over) is not None:
                hand_over()
