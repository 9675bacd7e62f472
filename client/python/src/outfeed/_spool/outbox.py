"""One writer's batches, from the moment they are numbered until they are acknowledged."""

from __future__ import annotations

import contextlib
import threading
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

from outfeed._base.api import OUTCOME, messages, optional
from outfeed._base.waiting import Condition
from outfeed._base.warner import Tally, Warner
from outfeed._spool.folder import SpoolFolder, SpoolHeader
from outfeed._spool.records import Kind, Record, SegmentReader, SegmentWriter
from outfeed._spool.room import FOLDER_BYTES, SharedRoom

_SEGMENT_BYTES = 4 << 20


class Limits(NamedTuple):
    memory_bytes: int
    spool_bytes: int


class Outbox:
    """A batch waits in memory until `spool` moves it to the disk, and can be read from either.

    Any thread may call any method. The disk is never touched under `_lock`, so a disk that hangs holds up only the
    thread that spools.
    """

    def __init__(
        self,
        folder: SpoolFolder,
        header: SpoolHeader,
        limits: Limits,
        warner: Warner,
        on_forgotten: Callable[[], None],
        *,
        sending: bool,
    ) -> None:
        self.folder = folder
        self.header = header
        self.changes = Condition()
        self.last_number = 0
        self.durable_number = 0
        self.run_id = ""
        self.stop: Any = None  # The server's Stop message, while it asks for one.
        self.ended = False
        self.refused = False  # Nothing more will be delivered.
        self.deleted = False  # Nor is anything worth keeping.
        self.spool_failed = False
        self.losses = 0  # Grows whenever something is dropped, rejected or found damaged.
        self._limits = limits
        self._warner = warner
        self._on_forgotten = on_forgotten
        self._sending = sending

        self._lock = threading.RLock()  # Guards the public fields and these.
        self._memory: dict[int, bytes] = {}
        self._memory_bytes = 0
        self._left_memory = 0  # Batches up to this number are spooled or acknowledged.
        self._end: Record | None = None
        # The three counts of all that was logged up to each batch, from `durable_number` to `last_number`.
        self._tallies = array("Q", Tally())
        self._forgotten_number = 0
        self._unreported = Tally()  # Dropped, and in no batch's count yet.

        self._disk = threading.RLock()  # Guards the rest.
        self._segments = SegmentWriter(folder.path, min(_SEGMENT_BYTES, limits.spool_bytes // 8))
        self._room = SharedRoom(folder.path.parent.parent, limits.spool_bytes)
        self._created = False
        self._end_spooled = False
        self._has_tally = False
        self._saved_unreported = Tally()
        self._saved_news: tuple[str, Any] = ("", None)
        self._saved_number = 0
        self._released_number = 0

    def has_room(self, size: int) -> bool:
        return self.deleted or self._fits(size, 1 / 2, 1)  # The other half of the memory is the queue's.

    def has_room_for_raw(self, size: int) -> bool:
        crowded = self._room.crowded and (self._segments.size > 0 or self.spool_failed)
        return self.deleted or (self._fits(size, 3 / 8, 1 / 2) and not crowded)

    def has_room_or_never_will(self, size: int) -> bool:
        """False while spooling can still make room."""
        return self.has_room(size) or not self._memory or self.spool_failed

    def put(self, number: int, batch: bytes, logged: Tally) -> None:
        """Takes the batch numbered `last_number + 1`."""
        with self._lock:
            if self._end is None and not self.deleted:
                self._memory[number] = batch
                self._memory_bytes += len(batch)
                self._tallies.extend(Tally(*self._tallies[-3:]).plus(logged))
                self.last_number = number
                self.changes.notify()

    def end(self, end: Any) -> None:
        with self._lock:
            end.logged.CopyFrom(self.logged_through(self.last_number))
            self._end = Record(Kind.END, self.last_number + 1, end.SerializeToString())
            self.changes.notify()

    def logged_through(self, number: int) -> Any:
        """A Tally message, or None if it is no longer known."""
        with self._lock:
            at = len(self._tallies) - 3 * (self.last_number - number + 1)
            return messages.Tally(**Tally(*self._tallies[at : at + 3])._asdict()) if at >= 0 else None

    def read(self, number: int, reader: SegmentReader) -> Record | None:
        with self._lock:
            if number > self.last_number:
                return self._end
            if number <= self.durable_number:
                return Record(Kind.LOST, self.durable_number)
            if number in self._memory:
                return Record(Kind.BATCH, number, self._memory[number])
            on_disk = self._left_memory
        record = reader.read(number)
        if (record is None or record[:2] != (Kind.BATCH, number)) and number > self.durable_number:
            self.count_loss()
        return record if record is not None and record.number <= on_disk else Record(Kind.LOST, on_disk)

    def count_loss(self) -> None:
        with self._lock:
            self.losses += 1

    def note_unreported(self, dropped: Tally) -> None:
        """All that has been dropped and that no batch tells of yet."""
        if dropped != self._unreported:
            self._unreported = dropped
            self.changes.notify()

    def note_forgotten(self) -> None:
        """The server no longer has all that it acknowledged."""
        with self._lock:
            if self._forgotten_number == self.durable_number:
                return
            self._forgotten_number = self.durable_number
            self.losses += 1
        self._on_forgotten()

    def has_record(self, number: int) -> bool:
        return number <= self.last_number or self._end is not None

    def acknowledge(self, response: Any) -> None:
        with self._lock:
            self.losses += len(response.rejections)
            self.run_id = response.run_id or self.run_id
            self.stop = optional(response, "stop")
            self.durable_number = max(self.durable_number, response.durable_number)
            del self._tallies[: -3 * (max(0, self.last_number - self.durable_number) + 1)]
            self.ended |= response.ended
            self._forget_through(min(self.durable_number, self.last_number))

    def refuse(self, *, deleted: bool) -> None:
        with self._lock:
            self.refused, self.deleted = True, deleted
            self._forget_through(self.last_number if deleted else 0)

    def batches_in_memory(self) -> int:
        return len(self._memory)

    def spooled_bytes(self) -> int:
        return self._segments.size

    def needs_spooling(self) -> bool:
        if self.deleted:
            return self._created
        return (
            not self._created
            or bool(self._memory)
            or self.spool_failed
            or self._unreported != self._saved_unreported
            or (self._end is not None and not self._end_spooled)
            or (self._sending and (self.run_id, self.stop) != self._saved_news)
            or (self._segments.size > 0 and self.durable_number > self._released_number)
        )

    def spool(self) -> None:
        """Brings the disk up to date. After a failure, the next call tries again."""
        with self._disk:
            try:
                self._update_disk()
                self.spool_failed = False
            except OSError as error:
                self.spool_failed = True
                self._warner.once(
                    "spool",
                    f"cannot write the spool in {self.folder.path.parent.parent} ({error.strerror}), so what the "
                    "server has not acknowledged is only in memory; choose another folder with OUTFEED_SPOOL_DIR",
                )
            self._saved_unreported = self._unreported
            if (tally := self._tally()) is not None or self._has_tally:
                self._has_tally = tally is not None
                with contextlib.suppress(OSError):
                    self.folder.write_tally(tally)

    def read_progress(self) -> None:
        """Learns what the server said to the process that delivers for this one."""
        with self._disk:
            if not self._created or self.ended or self.refused:
                return
            progress = self.folder.read_progress()
            if self.folder.exists():
                self.acknowledge(progress)
            elif self._end_spooled:
                self.acknowledge(messages.IngestResponse(durable_number=self.last_number, ended=True))
            else:
                self._warner.once("deleted", "the run or its spool was deleted, so nothing more is logged to it")
                self.refuse(deleted=True)

    def close_spool(self) -> None:
        """Removes the folder if it is no longer needed, and otherwise leaves it for another process to deliver."""
        with self._disk:
            if not self.ended:
                self.spool()
            self._segments.close()
            try:
                if self.ended and self._created:
                    self.folder.remove()
            finally:
                self.folder.unlock()

    def _fits(self, size: int, memory_share: float, spool_share: float) -> bool:
        in_memory = self._memory_bytes + size
        return (
            in_memory <= memory_share * self._limits.memory_bytes
            and in_memory + self._segments.size <= spool_share * self._limits.spool_bytes
        )

    def _tally(self) -> Record | None:
        """What gives a size to all that the segments lack, even if the process is killed. None if they lack nothing."""
        with self._lock:
            if self._end is not None:
                return None if self._end_spooled else Record(Kind.TALLY, self.last_number, self._end.payload)
            if not (any(dropped := self._unreported) or self.spool_failed):
                return None
            logged = Tally(*self._tallies[-3:]).plus(dropped)
            end = messages.End(outcome=OUTCOME.numbers["lost"], logged=logged._asdict())
            return Record(Kind.TALLY, self.last_number + any(dropped), end.SerializeToString())

    def _append(self, record: Record) -> None:
        with self._room.taking(record.size(), self._segments.size + record.size()):
            self._segments.append(record)

    def _forget_through(self, number: int) -> None:
        while self._left_memory < number:
            self._left_memory += 1
            self._memory_bytes -= len(self._memory.pop(self._left_memory, b""))
        self.changes.notify()

    def _update_disk(self) -> None:
        if self.deleted:
            self._segments.close()
            if self._created:
                self.folder.remove()
            self._created = False
            return
        if not self._created or (self._sending and not self.folder.exists()):  # Temporary folders do get cleaned.
            self._segments.close()
            with self._room.taking(FOLDER_BYTES, 0):
                self.folder.create(self.header, sending=self._sending)
            self._created, self._saved_news = True, ("", None)
        self._released_number = self.durable_number
        self._segments.release(self._released_number)
        # Whoever delivers the segments must be able to tell batches that were acknowledged from those that are lost.
        behind = (self._memory or self._end) and self._saved_number != self._released_number
        if self._sending and ((news := (self.run_id, self.stop)) != self._saved_news or behind):
            progress = messages.IngestResponse(run_id=news[0], durable_number=self._released_number, stop=news[1])
            self.folder.write_progress(progress)
            self._saved_news, self._saved_number = news, self._released_number

        end = self._end  # Read first: no batch follows it.
        for number in range(self._left_memory + 1, self.last_number + 1):
            if (batch := self._memory.get(number)) is not None:
                self._append(Record(Kind.BATCH, number, batch))
                with self._lock:
                    self._forget_through(number)
        if end is not None and not self._end_spooled:
            self._append(end)
            self._end_spooled = True
