"""Delivers spools that other processes wrote: a rank's children, and earlier starts of its run."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any

from outfeed._base import errors
from outfeed._base.api import OUTCOME, WRITER_KIND, messages, optional
from outfeed._base.waiting import Condition, Deadline, Event
from outfeed._base.warner import Warner
from outfeed._spool.folder import SpoolFolder, SpoolHeader, UnreadableSpoolError, is_end, subfolders
from outfeed._spool.records import Kind, Record, SegmentReader
from outfeed._transport.addresses import lead_to_one_store
from outfeed._transport.connection import Connection, RunDeletedError
from outfeed._transport.ingest import FINAL_ERRORS, Backoff, ingest

_ROUND_SECONDS = 0.2
_IDLE_ROUND_SECONDS = 1  # Each round takes a core from the job, and most jobs have no child that logs.

_LOST_END = messages.End(outcome=OUTCOME.numbers["lost"]).SerializeToString()
_UNSPOOLED = "the client's spool could not be written, and the server was away"
# How often the server is asked for news when a living writer has nothing to send.
_RANK_CONTACT_SECONDS = 1
_CHILD_CONTACT_SECONDS = 10


class SpoolDelivery:
    """Delivers another process's folder, in as many visits as it takes."""

    def __init__(self, folder: SpoolFolder, header: SpoolHeader) -> None:
        self.folder = folder
        self.header = header
        self.done = False
        self.alive = True
        self._reader = SegmentReader(folder.path)
        self._progress = messages.IngestResponse()
        self._delivered_extent: tuple[int, int] | None = None
        self._next_contact = 0.0
        self._next_sync = 0.0
        self._extent = (0, 0)
        self._tally: Record | None = None  # If the segments have run out, and it stands in for their End.

    def visit(self, connection: Connection, warner: Warner, *, even_if_alive: bool) -> None:
        """Delivers what is there, unless someone else is at it. Raises what is worth another try."""
        try:
            if self.folder.send_lock.acquire():
                # Known before reading: only a dead writer's spool is complete.
                self.alive = not self.folder.write_lock.acquire()
                if not self.folder.exists():
                    self.done = True
                elif even_if_alive or not self.alive:
                    self._deliver(connection, warner)
        except FileNotFoundError:
            self.done = True
        except FINAL_ERRORS as error:
            self.done = True
            if isinstance(error, RunDeletedError):
                self.folder.remove()
            else:
                warner.once("refused", f"the spool {self.folder.path} cannot be delivered, and is kept: {error}")
        finally:
            self.folder.unlock()

    def _deliver(self, connection: Connection, warner: Warner) -> None:
        extent, now = self.folder.extent(), time.monotonic()
        if self.alive and extent == self._delivered_extent and now < self._next_contact:
            return
        self._progress = self.folder.read_progress()
        self._extent = extent
        try:
            ingest(connection, self.header.writer, self._progress, self, warner)
        except Exception:
            self._reader = SegmentReader(self.folder.path)  # The broken stream's thread may still be using it.
            if now >= self._next_sync:
                self._next_sync = now + 5
                self.folder.sync()
            raise
        finally:
            if self._progress.ended:
                self.done = True
                self.folder.remove()
            elif self._progress.run_id:
                self.folder.write_progress(self._progress)
                self.folder.release(self._progress.durable_number)
        is_child = self.header.writer.kind == WRITER_KIND.numbers["child"]
        self._next_contact = now + (_CHILD_CONTACT_SECONDS if is_child else _RANK_CONTACT_SECONDS)
        self._delivered_extent = extent

    def read(self, number: int) -> Record | None:
        # A writer that logs faster than it is delivered must not keep the visit from ending.
        record = self._reader.read(number, until=self._extent if self.alive else None)
        if record is not None and record.kind == Kind.END and not is_end(record.payload):
            return record._replace(payload=_LOST_END)
        return record if self.alive else record or self._missing_end(number)

    def wait(self, number: int, broken: Event) -> None:
        return None

    def acknowledge(self, response: Any) -> None:
        self._progress = messages.IngestResponse(
            run_id=response.run_id or self._progress.run_id,
            durable_number=max(response.durable_number, self._progress.durable_number),
            ended=response.ended,
            stop=optional(response, "stop"),
        )

    def note_forgotten(self) -> None:
        pass  # Its writer is gone, or learns of it from `progress`.

    def describe_loss(self, skip: Any) -> None:
        if self._tally is not None and skip.last_number == self._tally.number:
            skip.logged.CopyFrom(messages.End.FromString(self._tally.payload).logged)
            if skip.first_number > self._progress.durable_number:
                skip.reason = _UNSPOOLED

    def _missing_end(self, number: int) -> Record:
        self._tally = self.folder.read_tally()
        if self._tally is not None:
            return Record(Kind.END, self._tally.number + 1, self._tally.payload)
        return Record(Kind.END, max(number, self._progress.durable_number + 1), _LOST_END)


class SpoolUploader:
    """Visits the spools in rounds. `run` is for a thread of its own, and `settle` and `stop` for any other."""

    def __init__(self, own: Path, header: SpoolHeader, token: str | None, warner: Warner) -> None:
        self._own = own
        self._header = header
        self._warner = warner
        self._connection = Connection(header.server, token, named=header.server_is_named)
        self._children: dict[Path, SpoolDelivery] = {}
        self._leftovers: list[SpoolDelivery] | None = None
        self._changes = Condition()
        self._stopping = False
        # Rounds are numbered, so that a waiter can tell one that began after it asked.
        self._asked = self._begun = self._children_delivered = self._all_delivered = 0

    def ask(self) -> int:
        """Begins a round soon, and returns its number for `settle`."""
        round_number = self._asked = self._begun + 1
        self._changes.notify()
        return round_number

    def settle(self, round_number: int, timeout: float | None) -> bool:
        """Waits for that round or a later one to succeed. True if at least the children's part has."""
        deadline = Deadline(timeout)
        while deadline.left() and not self._changes.wait_for(
            lambda: self._all_delivered >= round_number or self._stopping, min(deadline.left(), 0.25)
        ):
            self.ask()  # Someone is waiting, so cut the backoff short.
        return self._children_delivered >= round_number

    def stop(self) -> None:
        self._stopping = True
        self._changes.notify()
        self._connection.abort()

    def run(self) -> None:
        backoff = Backoff()
        while not self._stopping:
            self._begun += 1
            try:
                self._round()
                backoff, delay = Backoff(), _ROUND_SECONDS if self._children else _IDLE_ROUND_SECONDS
            except Exception as error:
                if not isinstance(error, errors.Error) and not self._stopping:  # The sender reports the server's.
                    self._warner.once("uploader", f"cannot deliver another process's spool yet: {error}")
                delay = backoff.next_delay()
            self._changes.wait_for(lambda: self._stopping or self._asked > self._begun, delay)
        self._connection.close()

    def _round(self) -> None:
        paths = [path for path in subfolders(self._own.parent) if path != self._own]
        known = {path: self._children.get(path) or self._open(path) for path in paths}
        self._children = {path: child for path, child in known.items() if child is not None}
        self._visit(list(self._children.values()), even_if_alive=True)
        self._children_delivered = self._begun

        if self._leftovers is None:
            self._leftovers = self._find_leftovers()
        self._visit(self._leftovers, even_if_alive=False)
        # Those in use are mostly other ranks of this launch. Only this one's forerunner, slow to die, is watched.
        place = (self._header.writer.host, self._header.writer.rank)
        self._leftovers = [
            s for s in self._leftovers if not s.done and (s.header.writer.host, s.header.writer.rank) == place
        ]
        self._all_delivered = self._begun
        self._changes.notify()

    def _visit(self, spools: list[SpoolDelivery], *, even_if_alive: bool) -> None:
        for spool in spools:
            if not (spool.done or self._stopping):
                spool.visit(self._connection, self._warner, even_if_alive=even_if_alive)
        if self._stopping:
            raise errors.UnavailableError("the run was closed")

    def _find_leftovers(self) -> list[SpoolDelivery]:
        families = [path for path in subfolders(self._own.parent.parent) if path != self._own.parent]
        found = [
            spool
            for family in families
            for spool in map(self._open, subfolders(family))
            if spool is not None
            and spool.header.writer.run == self._header.writer.run
            and lead_to_one_store(spool.header.server, self._header.server)
        ]
        return sorted(found, key=lambda spool: spool.header.writer.start_time_us)

    def _open(self, path: Path) -> SpoolDelivery | None:
        folder = SpoolFolder(path)
        try:
            if (header := folder.read_header()) is not None:
                return SpoolDelivery(folder, header)
            with contextlib.suppress(FileNotFoundError):
                folder.remove_if_abandoned()
        except (UnreadableSpoolError, OSError) as error:
            self._warner.once(path, f"the spool {path} is left as it is: {error}")
        return None
