"""Delivers a writer's own outbox, over as many connections as it takes."""

from __future__ import annotations

import time
from typing import Any

from outfeed._base import errors
from outfeed._base.api import messages
from outfeed._base.waiting import Event
from outfeed._base.warner import Warner
from outfeed._spool.outbox import Outbox
from outfeed._spool.records import Record, SegmentReader
from outfeed._transport.connection import AbortedError, Connection, RunDeletedError
from outfeed._transport.ingest import FINAL_ERRORS, Backoff, ingest
from outfeed._transport.trust import UntrustedServerError

_HEARTBEAT_SECONDS = 10
_HURRIED_DELAY_SECONDS = 0.25
_FAILURES_BEFORE_WARNING = 3


class _OutboxSource:
    def __init__(self, outbox: Outbox) -> None:
        self.answered = False
        self._outbox = outbox
        self._reader = SegmentReader(outbox.folder.path)

    def read(self, number: int) -> Record | None:
        return self._outbox.read(number, self._reader)

    def wait(self, number: int, broken: Event) -> bool:
        return self._outbox.changes.wait_for(
            lambda: self._outbox.has_record(number) or broken.is_set(), _HEARTBEAT_SECONDS
        )

    def acknowledge(self, response: Any) -> None:
        self.answered = True
        self._outbox.acknowledge(response)

    def note_forgotten(self) -> None:
        self._outbox.note_forgotten()

    def describe_loss(self, skip: Any) -> None:
        if (logged := self._outbox.logged_through(skip.last_number)) is not None:
            skip.logged.CopyFrom(logged)


class Sender:
    """`run` is for a thread of its own, and the rest for any other."""

    def __init__(self, outbox: Outbox, token: str | None, warner: Warner) -> None:
        self._outbox = outbox
        self._connection = Connection(outbox.header.server, token, named=outbox.header.server_is_named)
        self._warner = warner
        self._source = _OutboxSource(outbox)
        self._stopping = Event()
        self._hurry_until = 0.0

    @property
    def connected(self) -> bool:
        return self._source.answered

    def hurry(self, seconds: float) -> None:
        """Someone is waiting, so for that long it dials often."""
        self._hurry_until = max(self._hurry_until, time.monotonic() + seconds)

    def stop(self) -> None:
        self._stopping.set()
        self._connection.abort()

    def run(self) -> None:
        outbox, backoff = self._outbox, Backoff()
        while not (self._stopping.is_set() or outbox.ended or outbox.refused):
            known = messages.IngestResponse(run_id=outbox.run_id, durable_number=outbox.durable_number)
            began = time.monotonic()
            try:
                ingest(self._connection, outbox.header.writer, known, self._source, self._warner)
            except FINAL_ERRORS as error:
                self._give_up(error)
            except AbortedError:
                backoff = Backoff()
            except Exception as error:
                lasting = backoff.failures >= _FAILURES_BEFORE_WARNING or isinstance(error, UntrustedServerError)
                if lasting and not self._stopping.is_set():
                    self._warner.once(type(error), f"{error}. Logging goes on, and will be delivered when possible")
            # A server that answers the Hello and then fails at once has not recovered.
            if self.connected and (outbox.durable_number > known.durable_number or time.monotonic() - began > 5):
                backoff = Backoff()
            self._source = _OutboxSource(outbox)
            outbox.changes.notify()
            if not (outbox.ended or outbox.refused):
                self._pause(backoff.next_delay())
        self._connection.close()

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._stopping.wait(min(_HURRIED_DELAY_SECONDS, until - time.monotonic())):
            if not self._hurry_until < time.monotonic() < until:
                return

    def _give_up(self, error: errors.Error) -> None:
        deleted = isinstance(error, RunDeletedError)
        if deleted:
            outcome = "Nothing more is logged to it"
        elif isinstance(error, errors.PermissionDeniedError):
            outcome = "Logging goes on to the spool; run `outfeed sync` with a valid token in OUTFEED_TOKEN"
        else:
            outcome = "Logging goes on to the spool, for `outfeed sync`"
        self._warner.once("refused", f"this run cannot be delivered: {error}. {outcome}")
        self._outbox.refuse(deleted=deleted)
