"""Turns what was logged into numbered batches, within the byte limits."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from outfeed._base.api import messages
from outfeed._base.text import valid_text
from outfeed._base.warner import Tally, Warner
from outfeed._logging.batch import ROW_FIELDS, BatchBuilder
from outfeed._logging.entries import ConfigEntry, Entry, TensorEntry
from outfeed._spool.outbox import Outbox

_BATCH_BYTES = 2 << 20
_FIELDS_AT_ONCE = 1024 * ROW_FIELDS
_MAX_RAW_TENSOR_BYTES = 128 << 20
_MAX_BATCH_BYTES = 255 << 20
# Configs and counts of dropped data may exceed the limits by this much.
_RESERVE_BYTES = 1 << 20
_PATIENCE_SECONDS = 10
_DROP_REPORT_SECONDS = 60
_MAX_REASONS = 8
_MAX_REASON_BYTES = 1024
_REFUSED = "other values could not be logged; see the warnings of the job"
_FULL = "the client's memory or spool was full (see OUTFEED_MAX_MEMORY_BYTES and OUTFEED_MAX_SPOOL_BYTES)"


class Rows(NamedTuple):
    """Rows that follow each other in the writer's order."""

    first_order: int
    fields: Sequence[Any]


class Packer:
    """Any thread may call it."""

    def __init__(self, outbox: Outbox, warner: Warner) -> None:
        self._outbox = outbox
        self._warner = warner
        self._lock = threading.RLock()  # Guards the numbering of batches and the fields below.
        # By reason. Drops go with the next batch. Refusals may come at every step, and wait for a report.
        self._dropped: dict[str, Tally] = {}
        self._refused: dict[str, Tally] = {}
        self._next_drop_report = 0.0
        self.awaiting_room: set[int] = set()  # The threads that wait for the spool.

    def may_send_raw(self, size: int) -> bool:
        return size <= _MAX_RAW_TENSOR_BYTES and self._outbox.has_room_for_raw(size)

    def pack(self, items: Sequence[Rows | Entry]) -> None:
        """It waits for entries that are not ready."""
        batch = BatchBuilder(self._warner)
        for item in items:
            if isinstance(item, Entry):
                batch = self._add_entry(batch, item)
                continue
            for start in range(0, len(item.fields), _FIELDS_AT_ONCE):
                batch.add_rows(item.fields[start : start + _FIELDS_AT_ONCE], item.first_order + start // ROW_FIELDS)
                batch = self._emit(batch) if batch.size >= _BATCH_BYTES else batch
        self._emit(batch)
        if time.monotonic() >= self._next_drop_report:
            self.report_drops()

    def pack_patiently(self, entry: Entry) -> Iterator[None]:
        """Splits an entry that is too large for a batch, and yields after each piece."""
        outbox = self._outbox
        try:
            for piece in entry.pieces():
                if not isinstance(piece, TensorEntry):  # It has no summary to fall back on, so let the spool catch up.
                    room = functools.partial(outbox.has_room_or_never_will, piece.nbytes())
                    if not room():
                        self.awaiting_room.add(threading.get_ident())
                        outbox.changes.wait_for(room, _PATIENCE_SECONDS)
                        self.awaiting_room.discard(threading.get_ident())
                self.pack([piece])
                yield
        except Exception as error:
            self._warner.skipped(entry.name, error, entry.tally())

    def drop(self, lost: Entry | BatchBuilder, reason: str = _FULL) -> None:
        with self._lock:
            self._dropped[reason] = self._dropped.get(reason, Tally()).plus(lost.tally())
            self._note_unreported()
        self._outbox.count_loss()
        self._warner.once(reason, f"data is being dropped, and the run will show how much: {reason}")

    def refuse(self, lost: Tally, reason: str) -> None:
        reason = valid_text(reason, _MAX_REASON_BYTES)
        with self._lock:
            reason = reason if reason in self._refused or len(self._refused) < _MAX_REASONS else _REFUSED
            self._refused[reason] = self._refused.get(reason, Tally()).plus(lost)
        self._outbox.count_loss()

    def report_drops(self, *, last: bool = False) -> None:
        """Puts the counts in batches of their own. The `last` report is made whatever the limits."""
        for counts in (self._dropped, self._refused):
            if counts:
                with self._lock:
                    while counts and (last or self._outbox.has_room(-_RESERVE_BYTES)):
                        self._put(BatchBuilder(self._warner), counts)

    def end(self, end: Any) -> None:
        with self._lock:
            self.report_drops(last=True)
            self._outbox.end(end)

    def replace(self, end: Any, outbox: Outbox, first: Sequence[Entry]) -> None:
        """Ends the present outbox, and goes on in another with these entries."""
        with self._lock:
            self.end(end)
            self._outbox = outbox
            self.pack(first)

    def _add_entry(self, batch: BatchBuilder, entry: Entry) -> BatchBuilder:
        # A config, and anything large, shares its fate with nothing else.
        size, is_config = entry.nbytes(), isinstance(entry, ConfigEntry)
        if is_config or size >= _BATCH_BYTES:
            batch = self._emit(batch)
        raw = self.may_send_raw(batch.size + size)
        if not raw and isinstance(entry, TensorEntry) and size <= _MAX_RAW_TENSOR_BYTES:
            self._warner.once(
                "summaries", "much is waiting for the server, so tensors are being summarised here, at some cost in CPU"
            )
        try:
            entry.add_to(batch, raw)
        except Exception as error:
            self._warner.skipped(entry.name, error, entry.tally())
        if is_config:
            return self._emit(batch, _RESERVE_BYTES)
        return self._emit(batch) if batch.size >= _BATCH_BYTES else batch

    def _emit(self, batch: BatchBuilder, reserve: int = 0) -> BatchBuilder:
        """Returns the builder of the next batch."""
        if not batch.size:
            return batch
        with self._lock:
            if batch.size > _MAX_BATCH_BYTES:
                self.drop(batch, f"one record had more than {_MAX_BATCH_BYTES >> 20} MiB")
            elif self._outbox.has_room(batch.size - reserve):
                self._put(batch, self._dropped)
            else:
                self.drop(batch)
        return BatchBuilder(self._warner)

    def _note_unreported(self) -> None:
        self._outbox.note_unreported(functools.reduce(Tally.plus, self._dropped.values(), Tally()))

    def _put(self, batch: BatchBuilder, losses: dict[str, Tally]) -> None:
        """The batch tells of one of the losses."""
        logged = batch.tally()
        if losses:
            lost = losses.pop(reason := next(iter(losses)))
            self._note_unreported()
            batch.message.dropped.CopyFrom(messages.Dropped(**lost._asdict(), reason=reason))
            logged = logged.plus(lost)
            self._next_drop_report = time.monotonic() + _DROP_REPORT_SECONDS
        number = self._outbox.last_number + 1
        self._outbox.put(number, batch.serialize(number), logged)
