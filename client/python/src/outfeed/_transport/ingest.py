"""The client's side of one Ingest stream."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from typing import Any, Protocol

from outfeed._base import errors
from outfeed._base.api import messages
from outfeed._base.waiting import Event
from outfeed._base.warner import Warner
from outfeed._spool.records import Kind, Record
from outfeed._transport.addresses import host_name
from outfeed._transport.connection import Connection, RunDeletedError, UnknownCallError

# Trying again would only be refused again.
FINAL_ERRORS = (errors.InvalidArgumentError, errors.PermissionDeniedError, RunDeletedError)

_PART_BYTES = 1 << 20
_LOST = "the client's spool was damaged or could not be written"
_OTHER_STORE = "the server now has another store: its folder was wiped, or it was started on the wrong one"
_OLDER_STORE = "the server's store went back in time, as after a restore from a backup"


class BatchSource(Protocol):
    """Where a stream gets its records."""

    def read(self, number: int) -> Record | None:
        """The first batch with at least this number, or else the End; None if there is neither yet."""

    def wait(self, number: int, broken: Event) -> bool | None:
        """True when `read` may have more, False when a heartbeat is due, None to close the stream."""

    def acknowledge(self, response: Any) -> None: ...

    def note_forgotten(self) -> None:
        """The server no longer has all that it acknowledged."""

    def describe_loss(self, skip: Any) -> None:
        """Adds what it knows to a Skip message."""


def ingest(connection: Connection, writer: Any, known: Any, source: BatchSource, warner: Warner) -> None:
    """Sends what the server lacks until the source has no more. Raises `outfeed.Error`, or OSError from the source.

    `known` is an IngestResponse with the run's id and the highest number that any server has acknowledged.
    """
    requests = _Requests(messages.Hello(writer=writer, run_id=known.run_id), source)
    run_id = ""
    call = connection.stream("Ingest", iter(requests))
    try:
        with connection.translating_errors():
            for response in call:
                for rejection in response.rejections:
                    cause = "".join(c for c in rejection.reason if not c.isdigit())
                    warner.once(("rejected", cause), f"the server rejected some of what was logged: {rejection.reason}")
                for notice in response.notices:
                    warner.notice(writer.id, notice)
                behind = response.durable_number < known.durable_number
                if behind and not run_id:
                    same_store = response.run_id.partition("~")[0] == known.run_id.partition("~")[0]
                    cause = _OLDER_STORE if same_store else _OTHER_STORE
                    warner.once((cause, known.durable_number), f"{cause}. The run will show what is missing as a gap")
                    requests.forgotten = known.durable_number, cause
                    source.note_forgotten()
                # Until the server has caught up, a new stream must find the same cause.
                run_id = response.run_id or run_id
                response.run_id = "" if behind else run_id
                source.acknowledge(response)
                requests.resume_after(response.durable_number)
    except UnknownCallError as error:
        # From an address that has answered before, it is a proxy's 404 while its routes are changing.
        if known.run_id:
            raise errors.UnavailableError(str(error)) from None
        raise
    finally:
        requests.abandon()
        call.cancel()
    if requests.error is not None:
        raise requests.error


class _Requests:
    """What to send. gRPC iterates over it on a thread of its own."""

    def __init__(self, hello: Any, source: BatchSource) -> None:
        self.error: OSError | None = None
        self.forgotten = 0, ""  # Up to which number the server has lost what it had, and why.
        self._hello = hello
        self._source = source
        self._durable_number = 0
        self._answered = Event()
        self._broken = Event()

    def resume_after(self, durable_number: int) -> None:
        self._durable_number = durable_number
        self._answered.set()

    def abandon(self) -> None:
        self._broken.set()
        self._answered.set()

    def __iter__(self) -> Iterator[Any]:
        if self._hello.writer.host == host_name():
            self._hello.sent_time_us = time.time_ns() // 1000
        yield messages.IngestRequest(hello=self._hello)
        self._answered.wait(None)
        try:
            yield from self._records()
        except OSError as error:
            self.error = error

    def _records(self) -> Iterator[Any]:
        needed = 1
        while not self._broken.is_set():
            needed = max(needed, self._durable_number + 1)
            record = self._source.read(needed)
            if record is None:
                more = self._source.wait(needed, self._broken)
                if more is None:
                    return
                if not more:
                    yield messages.IngestRequest(heartbeat={})
                continue
            last_lost = record.number if record.kind == Kind.LOST else record.number - 1
            yield from self._skips(needed, last_lost)
            if record.kind == Kind.END:
                yield messages.IngestRequest(end=messages.End.FromString(record.payload))
                return
            if record.kind == Kind.BATCH:
                yield from _parts(record)
            needed = record.number + 1

    def _skips(self, first: int, last: int) -> Iterator[Any]:
        forgotten, cause = self.forgotten
        for start, end, reason in ((first, min(last, forgotten), cause), (max(first, forgotten + 1), last, _LOST)):
            if start <= end:
                skip = messages.Skip(first_number=start, last_number=end, reason=reason)
                self._source.describe_loss(skip)
                yield messages.IngestRequest(skip=skip)


def _parts(batch: Record) -> Iterator[Any]:
    for start in range(0, len(batch.payload) or 1, _PART_BYTES):
        request = messages.IngestRequest()
        request.part.number = batch.number
        request.part.total_bytes = len(batch.payload)
        request.part.data = batch.payload[start : start + _PART_BYTES]
        yield request


class Backoff:
    """How long to wait before trying again. The chance element keeps a job's ranks from all dialling at once."""

    _random = random.SystemRandom()  # The job's seeded generator must not be disturbed.

    def __init__(self) -> None:
        self.failures = 0

    def next_delay(self) -> float:
        self.failures += 1
        return min(5.0, 0.05 * 2.0 ** min(self.failures, 10)) * self._random.uniform(0.5, 1)
