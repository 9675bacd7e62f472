"""The queue between a job's threads and the packer."""

from __future__ import annotations

import contextlib
import functools
import queue
import sysconfig
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from outfeed._base.waiting import Changes, Deadline, Flag
from outfeed._logging.batch import ROW_FAULTS, ROW_FIELDS, Row, RowBlock
from outfeed._logging.entries import ConfigEntry, Entry
from outfeed._logging.packer import Packer

# A row of up to so many values counts against the queue's capacity only by the fields that it adds.
NARROW_ROW = 32

# Fields that stay at the head of the queue. An emptied list gives its memory back, and then every few calls would
# have to reallocate it.
BALLAST = 128 * ROW_FIELDS

_FIELD_BYTES = 400  # At most about this much memory hangs on each.
_MAX_CAPACITY = 1024 * ROW_FIELDS  # More would spill from the CPU caches, and wake the garbage collector.
_MIN_BLOCK_FIELDS = 256 * ROW_FIELDS
_LARGE_BYTES = 1 << 18
_PACKING_SECONDS = 5
_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
_PADDING = (None,) * (ROW_FIELDS - 1)

StartThread = Callable[[str, Callable[[], None]], None]


class _Lane:
    """Entries of one class of size, with a thread for those that must wait. It keeps them in order."""

    def __init__(self, name: str, max_bytes: int, pack: Callable[[Entry], None], start_thread: StartThread) -> None:
        self.max_bytes = max_bytes
        self.bytes = 0  # Of its entries that are not packed yet, whether or not they are waiting here.
        self.waiting: deque[_Queued | Callable[[], None]] = deque()
        self._pack = pack
        self._start: Callable[[], None] | None = lambda: start_thread(name, self._run)
        self._changes = Changes()
        self._stopping = False

    def add(self, item: _Queued | Callable[[], None]) -> None:
        if self._start is not None:
            self._start()
            self._start = None
        self.waiting.append(item)
        self._changes.notify()

    def then(self, action: Callable[[], None]) -> None:
        """Calls it once those that are now waiting have been packed."""
        if self.waiting:
            self.add(action)
        else:
            action()

    def awaits_device(self) -> bool:
        head = next(iter(self.waiting.copy()), None)
        return isinstance(head, _Queued) and not _has_arrived(head.entry)

    def stop(self) -> list[Entry]:
        self._stopping = True
        self._changes.notify()
        return [item.entry for item in self.waiting.copy() if isinstance(item, _Queued)]

    def _run(self) -> None:
        while self._changes.wait_for(lambda: self._stopping or bool(self.waiting), None) and not self._stopping:
            self._take_one()

    def _take_one(self) -> None:
        item = self.waiting[0]
        try:
            if isinstance(item, _Queued):
                self._pack(item.entry)
            else:
                item()
        finally:
            self.waiting.popleft()
            self.bytes -= item.size if isinstance(item, _Queued) else 0


class _Queued(NamedTuple):
    entry: Entry
    size: int
    lane: _Lane


class LogQueue:
    """Putting takes no lock, so it is safe in a signal handler and under Ctrl-C.

    `run` packs whatever is quick and leaves the rest to two lanes, so that a busy device delays only its own values,
    and a large tensor only large tensors. Given `hand_over`, there is no `run`: each call packs, then calls that.
    `items`, `capacity` and `charge_row` are public so that `Run.log` can do what `put_row` does without a call.
    """

    def __init__(
        self, packer: Packer, max_bytes: int, start_thread: StartThread, hand_over: Callable[[], None] | None
    ) -> None:
        self.items: list[Any] = [None] * BALLAST  # Then the fields of rows. Anything else is padded to as many.
        self.capacity = 0  # Past this length of `items`, the job's thread must attend to the packer.
        self.closed = False
        self._packer = packer
        self._hand_over = hand_over
        self._full_capacity = min(_MAX_CAPACITY, max_bytes // 8 // _FIELD_BYTES)
        self._small = _Lane("packer of device values", max_bytes // 8, self._pack_waiting, start_thread)
        self._large = _Lane("packer of large values", max_bytes * 3 // 4, self._pack_waiting, start_thread)
        self._order = 0
        self._asleep = True
        self._stopping = False
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._draining = threading.RLock()
        self._in_drain = False
        self._taking = False  # The packer is cutting the head off `items`.
        self._condenser: object = None  # The call of `_condense` whose copy of `items` is still true, if any.

    def has_room(self, size: int) -> bool:
        """For a raw tensor. Some is kept back for what cannot be summarised."""
        lane = self._lane(size)
        return lane.bytes + size <= lane.max_bytes * 3 // 4

    def put_row(self, row: Row) -> None:
        self.items.extend(row)
        self.charge_row(len(row[0]))

    def charge_row(self, values: int) -> None:
        self._charge(values // 4 if values > NARROW_ROW else 0)

    def put(self, entry: Entry) -> None:
        """The last entry to be admitted may overrun the limit, or else a larger one could never be logged."""
        size = entry.nbytes()
        lane = self._lane(size)
        if lane.bytes > lane.max_bytes and not isinstance(entry, ConfigEntry) and not self._await_packing(lane):
            self._packer.drop(entry)
            return
        lane.bytes += size
        self.items.extend((_Queued(entry, size, lane), *_PADDING))
        # Charged by size, so that a burst of entries yields to the packer before it meets a limit.
        self._charge(2 * self._full_capacity * size // max(1, lane.max_bytes))

    def mark(self) -> Flag:
        """A flag that is set once all that is now queued has been packed."""
        flag = Flag()
        self.items.extend((flag, *_PADDING))
        if not self._drain_now():
            self._bell.put(None)
        return flag

    def stop_handing_over(self) -> None:
        """From now on there is a `run`."""
        with self._draining:
            self._hand_over = None

    def stop(self) -> None:
        """Ends the threads. Entries that are still waiting count as dropped."""
        self._stopping = True
        self._bell.put(None)
        for entry in (*self._small.stop(), *self._large.stop()):
            self._packer.drop(entry, "the run was closed before a device or the CPU had finished with it")

    def run(self, before_packing: Callable[[], float]) -> None:
        """`before_packing` is called at least once a second, and says how long to gather rows."""
        while not self._stopping:
            linger_seconds = before_packing()
            if len(self.items) > BALLAST:
                self._asleep, self.capacity = False, BALLAST + self._full_capacity
                self._drain()
            else:
                self._asleep, self.capacity = True, 0
                if len(self.items) > BALLAST:
                    continue
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=1 if self._asleep else linger_seconds)
                while True:
                    self._bell.get_nowait()

    def _lane(self, size: int) -> _Lane:
        return self._large if size > min(_LARGE_BYTES, self._small.max_bytes // 16) else self._small

    def _charge(self, cost: int) -> None:
        self.capacity -= cost
        if len(self.items) <= self.capacity:
            return
        if self._drain_now():
            return
        if _HAS_GIL and not self._asleep and self._condense():
            return
        self._bell.put(None)
        if self._asleep:
            self._asleep, self.capacity = False, BALLAST + self._full_capacity
            return
        # The job logs faster than the CPU can pack. Give the packer the interpreter until it has taken the queue.
        for _ in range(100):
            time.sleep(0.001)
            if len(self.items) <= self.capacity:
                return

    def _await_packing(self, lane: _Lane) -> bool:
        """Waits while only the CPU keeps the lane full, but not for a device or the disk. True if it has room now."""
        deadline = Deadline(_PACKING_SECONDS)
        while lane.bytes > lane.max_bytes:
            if self._packer.awaiting_room or lane.awaits_device() or self._stopping or not deadline.left():
                return False
            self._bell.put(None)
            time.sleep(0.001)
        return True

    def _condense(self) -> bool:
        """Replaces a burst of rows with their encoding, which is far smaller, and says whether that made room.

        Doing so on the job's thread, whose caches hold the rows, costs it less than waiting for the packer would. The
        rows stay queued until one last step, so an interruption loses none.
        """
        self._condenser = this_call = object()
        fields = self.items.copy()
        kinds = list(map(type, fields[::ROW_FIELDS]))
        rows = kinds.count(dict)
        start = (len(kinds) - rows) * ROW_FIELDS
        if rows * ROW_FIELDS < _MIN_BLOCK_FIELDS or kinds.index(dict) != len(kinds) - rows:
            return False
        try:
            block = RowBlock(fields[start:])
        except ROW_FAULTS:
            return False  # The packer repairs them.
        place, condensed = slice(start, len(fields)), (block, *_PADDING)
        # One line without a call, so no thread or signal handler comes between the test and the change. A lock would
        # not do: Ctrl-C can leave one held. If the queue has moved on, only the copy changes.
        (self.items if self._condenser is this_call and not self._taking else fields)[place] = condensed
        self.capacity -= 2 * block.size // _FIELD_BYTES
        return len(self.items) <= self.capacity

    def _pack_waiting(self, entry: Entry) -> None:
        for _ in self._packer.pack_patiently(entry):
            if (hand_over := self._hand_over) is not None:
                hand_over()

    def _drain_now(self) -> bool:
        """False if the queue is left to `run`."""
        if self._hand_over is None:
            return False
        with self._draining:
            if self._in_drain:
                return True  # A signal handler has interrupted the loop below, which will see its item.
            try:
                self._in_drain = True
                while (hand_over := self._hand_over) is not None and len(self.items) > BALLAST:
                    self._drain()
                    hand_over()
            finally:
                self._in_drain = False
            return hand_over is not None

    def _drain(self) -> None:
        self._taking = True
        fields = self.items[BALLAST:]
        del self.items[BALLAST : BALLAST + len(fields)]
        self._condenser = None
        self._taking = False
        start = 0
        quick: list[Any] = []
        taken: list[_Queued] = []
        marks: list[Flag] = []
        for kind, group in groupby(fields[::ROW_FIELDS], type):
            items = list(group)
            if kind is dict:
                quick.append((self._order, fields[start : start + len(items) * ROW_FIELDS]))
                self._order += len(items)
            elif kind is RowBlock:
                for block in items:
                    quick.append((self._order, block))
                    self._order += block.rows
            elif kind is Flag:
                marks += items
            else:
                for item in items:
                    item.entry.order = self._order
                    self._order += item.entry.span
                    if self._is_quick(item):
                        quick.append(item.entry)
                        taken.append(item)
                    elif self._hand_over is not None and _is_ready(item):
                        item.lane.bytes -= item.size
                        self._pack_waiting(item.entry)  # The process may end as soon as the call returns.
                    else:
                        item.lane.add(item)
            start += len(items) * ROW_FIELDS
        try:
            self._packer.pack(quick)
        finally:
            for item in taken:
                item.lane.bytes -= item.size
            for mark in marks:
                self._small.then(functools.partial(self._large.then, mark.set))

    def _is_quick(self, item: _Queued) -> bool:
        if isinstance(item.entry, ConfigEntry):
            return True
        return (item.lane is self._small or self._packer.may_send_raw(item.lane.bytes)) and _is_ready(item)


def _is_ready(item: _Queued) -> bool:
    return not item.lane.waiting and _has_arrived(item.entry)


def _has_arrived(entry: Entry) -> bool:
    try:
        return entry.ready()
    except Exception:
        return False  # Packing it will report why.
