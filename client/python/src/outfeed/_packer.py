"""Turns what was logged into numbered batches, within the byte limits."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from outfeed._api import messages
from outfeed._batch import BatchBuilder, Row
from outfeed._entries import ConfigEntry, Entry, TensorEntry
from outfeed._outbox import Outbox
from outfeed._warner import Warner

_BATCH_BYTES = 1 << 20
_ROWS_AT_ONCE = 2048
_MAX_RAW_TENSOR_BYTES = 128 << 20
_MAX_BATCH_BYTES = 255 << 20
_QUICK_BYTES = 1 << 20
# Configs and counts of dropped data may exceed the limits by this much.
_RESERVE_BYTES = 1 << 20
_DROP_REPORT_SECONDS = 60
_DROP_REASON = "the client's memory or spool was full"


class Packer:
    """Uses only the CPU, except that an entry which is not `quick` may wait for its device. Any thread may call it."""

    def __init__(self, outbox: Outbox, warner: Warner) -> None:
        self._outbox = outbox
        self._warner = warner
        self._lock = threading.RLock()  # Guards the numbering of batches and the fields below.
        self._dropped: Counter[str] = Counter()
        self._next_drop_report = 0.0

    def is_quick(self, entry: Entry) -> bool:
        """Whether packing it now would hardly delay what was logged after it."""
        try:
            size = entry.nbytes()
            return entry.ready() and (size <= _QUICK_BYTES or self._may_send_raw(size))
        except Exception:
            return False  # Packing it will report why.

    def pack(self, items: Sequence[tuple[int, Sequence[Row]] | Entry]) -> None:
        """Takes entries, and runs of rows with the order of their first."""
        batch = BatchBuilder(self._warner)
        for item in items:
            if isinstance(item, Entry):
                try:
                    for piece in item.pieces():
                        batch = self._add_entry(batch, piece)
                except Exception as error:
                    self._warner.skipped(item.name, error)
                continue
            first_order, rows = item
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                batch.add_rows(rows[start : start + _ROWS_AT_ONCE], first_order + start)
                batch = self._emit(batch) if batch.size >= _BATCH_BYTES else batch
        self._emit(batch)
        if time.monotonic() >= self._next_drop_report:
            self.report_drops()

    def drop(self, lost: Entry | BatchBuilder) -> None:
        with self._lock:
            self._dropped.update(points=lost.points, tensors=lost.tensors, evaluations=lost.evaluations)
        self._warner.once(
            "dropped",
            f"{_DROP_REASON}, so data is being dropped; the run will show how much. Bring the server back, or raise "
            "OUTFEED_MAX_MEMORY_BYTES and OUTFEED_MAX_SPOOL_BYTES",
        )

    def report_drops(self, *, last: bool = False) -> None:
        """Puts the counts in a batch of their own. The `last` report is made whatever the limits."""
        with self._lock:
            if self.has_drops() and (last or self._outbox.has_room(0, reserve=_RESERVE_BYTES)):
                self._put(BatchBuilder(self._warner))

    def has_drops(self) -> bool:
        return self._dropped.total() > 0

    def end(self, end: Any) -> None:
        with self._lock:
            self.report_drops(last=True)
            self._outbox.end(end)

    def _may_send_raw(self, size: int) -> bool:
        return size <= _MAX_RAW_TENSOR_BYTES and self._outbox.has_room(size, share=0.5)

    def _add_entry(self, batch: BatchBuilder, entry: Entry) -> BatchBuilder:
        # A config, and anything large, shares its fate with nothing else.
        is_config = isinstance(entry, ConfigEntry)
        if is_config or entry.nbytes() >= _BATCH_BYTES:
            batch = self._emit(batch)
        raw = self._may_send_raw(batch.size + entry.nbytes())
        if not raw and isinstance(entry, TensorEntry) and entry.nbytes() <= _MAX_RAW_TENSOR_BYTES:
            self._warner.once(
                "summaries", "much is waiting for the server, so tensors are being summarised here, at some cost in CPU"
            )
        try:
            entry.add_to(batch, raw)
        except Exception as error:  # Here, so that the caller still gets the new builder.
            self._warner.skipped(entry.name, error)
        if is_config:
            return self._emit(batch, _RESERVE_BYTES)
        return self._emit(batch) if batch.size >= _BATCH_BYTES else batch

    def _emit(self, batch: BatchBuilder, reserve: int = 0) -> BatchBuilder:
        """Returns the builder of the next batch."""
        if not batch.size:
            return batch
        with self._lock:
            if batch.size <= _MAX_BATCH_BYTES and self._outbox.has_room(batch.size, reserve=reserve):
                self._put(batch)
            elif not self._outbox.deleted:
                self.drop(batch)
        return BatchBuilder(self._warner)

    def _put(self, batch: BatchBuilder) -> None:
        if self.has_drops():
            batch.message.dropped.CopyFrom(messages.Dropped(**self._dropped, reason=_DROP_REASON))
            self._dropped.clear()
            self._next_drop_report = time.monotonic() + _DROP_REPORT_SECONDS
        number = self._outbox.last_number + 1
        self._outbox.put(number, batch.serialize(number))
