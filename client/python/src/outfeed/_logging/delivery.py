"""Takes the batches of one writer id from its outbox to the spool and the server."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

from outfeed._base.api import optional
from outfeed._base.threads import Threads
from outfeed._base.waiting import Deadline
from outfeed._base.warner import Warner
from outfeed._logging.identity import WriterSettings
from outfeed._logging.stops import Stop
from outfeed._spool.folder import SpoolFolder, SpoolHeader
from outfeed._spool.outbox import Outbox
from outfeed._transport import grpc_core
from outfeed._transport.sender import Sender
from outfeed._transport.upload_process import UploadProcess
from outfeed._transport.uploader import SpoolUploader

_SPOOL_DELAY_SECONDS = 0.05
_SYNC_SECONDS = 5
_POLL_SECONDS = 0.02


class Delivery:
    """A child on its rank's host only writes the spool, when `hand_over` is called, and starts no thread.

    `on_forgotten` is called when the server turns out to have lost what it had acknowledged.
    """

    def __init__(
        self, settings: WriterSettings, token: str | None, warner: Warner, on_forgotten: Callable[[], None]
    ) -> None:
        self.settings = settings
        identity = settings.identity
        self.hands_over = bool(identity.parent_id) and identity.host == settings.family_host
        sending = grpc_core.is_usable() and not self.hands_over
        header = SpoolHeader(identity, settings.server, settings.server_is_named)
        folder = SpoolFolder(settings.spool_root / (identity.parent_id or identity.id) / identity.id)
        self.outbox = Outbox(folder, header, settings.limits, warner, on_forgotten, sending=sending)
        self._warner = warner
        self._threads = Threads(warner)
        self._next_poll = 0.0
        self._rank_stop: Any = None
        self._sender = None if self.hands_over else (Sender if sending else UploadProcess)(self.outbox, token, warner)
        self._uploader = SpoolUploader(folder.path, header, token, warner) if sending else None

    def start(self) -> None:
        if self._uploader is not None:
            grpc_core.start()
            self._threads.start("uploader", self._uploader.run)
        if self._sender is not None:
            self._threads.start("spooler", self._spool_continually)
            self._threads.start("sender", self._sender.run)
            self._threads.repeat("syncer", _SYNC_SECONDS, self._sync)

    @property
    def connected(self) -> bool:
        return self._sender is None or self._sender.connected

    def stop_request(self) -> Stop | None:
        if self.hands_over:
            self._poll(at_most_every=0.1)
        stop = self.outbox.stop or self._rank_stop
        return None if stop is None else Stop(stop.reason, stop.rule, optional(stop, "rank"))

    def inherit_stop(self, parent: Delivery) -> None:
        self._rank_stop = parent.outbox.stop or parent._rank_stop

    def hand_over(self) -> None:
        if self.hands_over and self.outbox.last_number:  # Most forked processes never log, and leave no trace.
            self._poll(at_most_every=0.1)
            self.outbox.spool()

    def await_durable(self, deadline: Deadline) -> bool:
        self.hand_over()
        number = self.outbox.last_number
        return self._await(lambda: self.outbox.durable_number >= number, deadline)

    def await_end(self, deadline: Deadline) -> bool:
        self.hand_over()
        if self.hands_over and not self.outbox.last_number:
            return True
        return self._await(lambda: self.outbox.ended, deadline)

    def shut_down(self, grace: Deadline) -> None:
        """The spool is given until `grace` to be complete."""
        self._threads.stopping.set()
        self.outbox.changes.notify()
        if self.hands_over and self.outbox.last_number:
            with contextlib.suppress(OSError):
                self.outbox.close_spool()
        for part in (self._sender, self._uploader):
            if part is not None:
                part.stop()
        self._threads.join(Deadline(0.25))
        self._threads.join(grace, only="spooler")

    def report_undelivered(self) -> None:
        if self.outbox.deleted:
            return
        if lost := self.outbox.batches_in_memory():
            message = f"closed with {lost} batches that reached neither the server nor the spool, and may be lost"
        else:
            message = (
                f"not everything has reached {self.settings.server}. It waits for the next start of this run, or for: "
                f"outfeed sync {self.settings.spool_root}"
            )
        self._warner.once("undelivered", message)

    def _await(self, condition: Callable[[], bool], deadline: Deadline) -> bool:
        """Waits for the server to meet the condition, and for the spools of children and earlier starts."""
        outbox = self.outbox
        round_number = self._uploader.ask() if self._uploader else 0
        while not (condition() or outbox.refused or self._threads.stopping.is_set()):
            if self._sender:
                self._sender.hurry(1)
            outbox.changes.wait_for(
                lambda: condition() or outbox.refused, min(deadline.left(), 0.5 if self._sender else _POLL_SECONDS)
            )
            if self.hands_over:
                self._poll()
            if not deadline.left():
                break
        if outbox.refused or not condition():
            return False
        return self._uploader is None or self._uploader.settle(round_number, max(deadline.left(), _POLL_SECONDS))

    def _poll(self, at_most_every: float = 0) -> None:
        if not at_most_every or time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + at_most_every
            with contextlib.suppress(OSError):
                self.outbox.read_progress()
                # The rank hears of a stop even if this child has never logged.
                rank = SpoolFolder(self.outbox.folder.path.with_name(self.settings.identity.parent_id)).read_progress()
                if rank.run_id:
                    self._rank_stop = optional(rank, "stop")

    def _spool_continually(self) -> None:
        outbox, stopping = self.outbox, self._threads.stopping
        while not stopping.is_set():
            if outbox.needs_spooling():
                outbox.spool()
            outbox.changes.wait_for(lambda: outbox.needs_spooling() or stopping.is_set(), None)
            # A batch that is acknowledged meanwhile never touches the disk.
            stopping.wait(1 if outbox.spool_failed else _SPOOL_DELAY_SECONDS)
        with contextlib.suppress(OSError):
            outbox.close_spool()
            self._sync()

    def _sync(self) -> None:
        if (self.outbox.spooled_bytes() or self.outbox.spool_failed) and not self.outbox.ended:
            with contextlib.suppress(OSError):
                self.outbox.folder.sync()
