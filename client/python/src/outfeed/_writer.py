"""One process's part in a run: its queue, its outbox, and the threads that move data through them."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from outfeed._api import OUTCOME, WRITER_KIND, messages
from outfeed._connection import grpc_is_usable
from outfeed._courier import Courier
from outfeed._ingest import host_name
from outfeed._launch import Limits
from outfeed._outbox import Outbox
from outfeed._packer import Packer
from outfeed._queue import LogQueue
from outfeed._relay import Relay
from outfeed._sender import Sender
from outfeed._spool import Header, SpoolFolder
from outfeed._system import SystemSampler
from outfeed._values import valid_text
from outfeed._waiting import Deadline, Flag
from outfeed._warner import Warner

# Together these keep a point's way to the spool well under 250 ms.
_LINGER_SECONDS = 0.04
_OFFLINE_LINGER_SECONDS = 0.08
_SPOOL_DELAY_SECONDS = 0.05

_SYNC_SECONDS = 5
_POLL_SECONDS = 0.02
# However short the timeout of `close`, what was logged gets this long to reach the spool.
_GRACE_SECONDS = 1


def new_identity(**fields: Any) -> bytes:
    """A serialised Writer message for this process, starting now."""
    own = {"id": os.urandom(16).hex(), "start_time_us": time.time_ns() // 1000, "host": host_name(), "pid": os.getpid()}
    return bytes(messages.Writer(**fields, **own).SerializeToString())


@dataclass(frozen=True)
class Settings:
    """All that another process needs in order to join in. The token is not part of it, since it may be pickled."""

    identity: bytes
    server: str
    spool_root: Path
    limits: Limits
    # Where the rank runs that delivers its children's spools.
    family_host: str
    family_pid: int

    def for_child(self) -> Settings:
        parent = messages.Writer.FromString(self.identity)
        is_side_job = parent.kind == WRITER_KIND.numbers["side_job"]
        identity = new_identity(
            run=parent.run,
            kind=parent.kind if is_side_job else WRITER_KIND.numbers["child"],
            rank=parent.rank,
            world_size=parent.world_size,
            launch_id=parent.launch_id,
            restart_count=parent.restart_count,
            process_nonce=parent.process_nonce,
            resume_step=parent.resume_step if parent.HasField("resume_step") else None,
            parent_id=parent.parent_id or parent.id,
            parent_start_time_us=parent.parent_start_time_us or parent.start_time_us,
        )
        return replace(self, identity=identity)


class Follower(Protocol):
    """Holds records back until it knows their step, as `outfeed.torch.watch` does. Neither method may raise."""

    def on_log(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        """Called before a row of numbers is queued."""

    def settle(self) -> None:
        """Called before a flush or close, to queue what is held back."""


class Writer:
    """A child on its rank's host only writes the spool, within each call, and starts no thread unless it must."""

    def __init__(self, settings: Settings, token: str | None, step: int, system_seconds: float | None = None) -> None:
        self.settings = settings
        self.identity = identity = messages.Writer.FromString(settings.identity)
        self.step = step  # The last that was logged.
        self.followers: tuple[Follower, ...] = ()
        self.warner = Warner(identity.run)
        self.hands_over = bool(identity.parent_id) and identity.host == settings.family_host
        sending = grpc_is_usable() and not self.hands_over

        header = Header(identity, settings.server)
        folder = SpoolFolder(settings.spool_root / (identity.parent_id or identity.id) / identity.id)
        self.outbox = Outbox(folder, header, settings.limits, self.warner, sending=sending)
        self.packer = Packer(self.outbox, self.warner)
        hand_over = self._hand_over if self.hands_over else None
        self.queue = LogQueue(self.packer, settings.limits.memory_bytes // 2, self._start, hand_over)

        self._stopping = Flag()
        self._closing = threading.RLock()
        self._delivered: bool | None = None
        self._threads: dict[str, threading.Thread] = {}
        self._next_poll = 0.0
        self._reported_losses = 0
        self._sender: Sender | Relay | None = None
        self._courier: Courier | None = None
        if self.hands_over:
            return
        self._sender = sender = (Sender if sending else Relay)(self.outbox, token, self.warner)
        self._start(
            "packer", lambda: self.queue.run(lambda: _LINGER_SECONDS if sender.connected else _OFFLINE_LINGER_SECONDS)
        )
        self._start("spooler", self._spool_continually)
        self._start("sender", sender.run)
        self._start("syncer", lambda: self._every(_SYNC_SECONDS, self._sync))
        if sending:
            self._courier = Courier(folder.path, header, token, self.warner)
            self._start("courier", self._courier.run)
        if system_seconds:
            sampler = SystemSampler()
            self._start("system", lambda: self._every(system_seconds, lambda: self._log_system(sampler)))

    def stop_reason(self) -> str | None:
        if self.hands_over:
            self._poll(at_most_every=0.1)
        return self.outbox.stop_reason

    def flush(self, timeout: float | None) -> bool:
        if self._delivered is not None:
            return self._delivered
        deadline = Deadline(timeout)
        packed = self.queue.mark()
        while not packed.wait(min(deadline.left(), 0.1)):
            if not deadline.left() or self._stopping.is_set():
                return False
        self.packer.report_drops()
        if self.hands_over:
            self._hand_over()
        number = self.outbox.last_number
        return self._await(lambda: self.outbox.durable_number >= number, deadline) and self._nothing_newly_lost()

    def close(self, outcome: str, message: str, timeout: float | None) -> bool:
        deadline, grace = Deadline(timeout), Deadline(_GRACE_SECONDS)
        if not self._closing.acquire(timeout=deadline.left()):
            return False
        try:
            if not self.queue.closed:
                self.queue.closed = True
                self._close(
                    messages.End(outcome=OUTCOME.numbers[outcome], message=valid_text(message[:4096])), deadline, grace
                )
            return bool(self._delivered)
        finally:
            self._closing.release()

    def _close(self, end: Any, deadline: Deadline, grace: Deadline) -> None:
        delivered, left_to_rank = False, self.hands_over and not deadline.left()
        try:
            self.queue.mark().wait(max(deadline.left(), grace.left()))
            self.queue.stop()
            if self.hands_over and not self.outbox.last_number and not self.packer.has_drops():
                delivered = True  # Most forked processes never log, and leave no trace.
                return
            self.packer.end(end)
            if self.hands_over:
                self.outbox.spool()
            delivered = self._await(lambda: self.outbox.ended, deadline)
        finally:
            self._delivered = delivered and self._nothing_newly_lost()
            self._shut_down(grace)
        if not (delivered or left_to_rank or self.outbox.deleted):
            self._report_undelivered()

    def _await(self, condition: Callable[[], bool], deadline: Deadline) -> bool:
        """Waits for the server to meet the condition, and for the spools of children and earlier starts."""
        outbox = self.outbox
        round_number = self._courier.ask() if self._courier else 0
        while not (condition() or outbox.refused or self._stopping.is_set()):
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
        return self._courier is None or self._courier.settle(round_number, max(deadline.left(), _POLL_SECONDS))

    def _nothing_newly_lost(self) -> bool:
        reported, self._reported_losses = self._reported_losses, self.outbox.losses
        return reported == self._reported_losses

    def _shut_down(self, grace: Deadline) -> None:
        self._stopping.set()
        self.outbox.changes.notify()
        if self.hands_over and self.outbox.last_number:
            with contextlib.suppress(OSError):
                self.outbox.close_spool()
        for part in (self._sender, self._courier):
            if part is not None:
                part.stop()
        soon = Deadline(0.25)
        for name, thread in self._threads.copy().items():
            if thread.is_alive():
                thread.join(max(soon.left(), grace.left() if name == "spooler" else 0))

    def _report_undelivered(self) -> None:
        if lost := self.outbox.batches_in_memory():
            message = f"closed with {lost} batches that reached neither the server nor the spool, and may be lost"
        else:
            message = (
                f"not everything has reached {self.settings.server}. It waits for the next start of this run, or for: "
                f"outfeed sync {self.settings.spool_root}"
            )
        self.warner.once("undelivered", message)

    def _hand_over(self) -> None:
        if self.outbox.last_number:
            self._poll(at_most_every=0.1)
            self.outbox.spool()

    def _poll(self, at_most_every: float = 0) -> None:
        if not at_most_every or time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + at_most_every
            with contextlib.suppress(OSError):
                self.outbox.read_progress()
                # The rank hears of a stop first, and even if this child has never logged.
                rank = SpoolFolder(self.outbox.folder.path.with_name(self.identity.parent_id)).read_progress()
                if rank.run_id:
                    self.outbox.stop_reason = rank.stop.reason if rank.HasField("stop") else None

    def _spool_continually(self) -> None:
        outbox = self.outbox
        while not self._stopping.is_set():
            outbox.spool()
            outbox.changes.wait_for(lambda: outbox.needs_spooling() or self._stopping.is_set(), None)
            # A batch that is acknowledged meanwhile never touches the disk.
            self._stopping.wait(1 if outbox.spool_failed else _SPOOL_DELAY_SECONDS)
        with contextlib.suppress(OSError):
            outbox.close_spool()
            self._sync()

    def _sync(self) -> None:
        if self.outbox.spooled_bytes() and not self.outbox.ended:
            with contextlib.suppress(OSError):
                self.outbox.folder.sync()

    def _log_system(self, sampler: SystemSampler) -> None:
        self.queue.put_row((sampler.sample(), max(self.step, 0), None, 1, time.time_ns()))

    def _every(self, seconds: float, action: Callable[[], None]) -> None:
        while not self._stopping.wait(seconds):
            action()

    def _start(self, name: str, work: Callable[[], None]) -> None:
        def persist() -> None:
            while True:
                try:
                    return work()
                except Exception as error:  # Such as MemoryError. The job must not find the thread gone.
                    self.warner.once((name, type(error)), f"the {name} thread failed, and starts again: {error!r}")
                    if self._stopping.wait(1):
                        return

        self._threads[name] = thread = threading.Thread(target=persist, name=f"outfeed {name}", daemon=True)
        thread.start()
