"""One process's part in a run: its queue, its packer, and the delivery that they feed."""

from __future__ import annotations

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from outfeed._base.api import WRITER_KIND
from outfeed._base.threads import Threads
from outfeed._base.waiting import Deadline
from outfeed._base.warner import Warner
from outfeed._logging import spawner
from outfeed._logging.delivery import Delivery
from outfeed._logging.description import Description
from outfeed._logging.endings.outcome import Ending
from outfeed._logging.entries import Entry
from outfeed._logging.identity import WriterSettings
from outfeed._logging.packer import Packer
from outfeed._logging.queue import LogQueue
from outfeed._logging.system import SystemMonitor
from outfeed._spool.outbox import Outbox

# With the spool's own delay, these keep a point's way there well under 250 ms.
_LINGER_SECONDS = 0.04
_OFFLINE_LINGER_SECONDS = 0.08
# However short the timeout of `close`, what was logged gets this long to be packed, and as long to reach the spool.
_GRACE_SECONDS = 1
_PERSIST_SECONDS = 2


class LogObserver(Protocol):
    """Hears of the job's own calls, as `outfeed.torch.watch` does to learn its steps. Neither method may raise."""

    def on_log(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        """Called before a row of numbers is queued."""

    def settle(self) -> None:
        """Called before a flush or close, to queue what is held back."""


class Writer:
    """When its process learns its true rank, only the delivery is replaced, so a thread that logs notices nothing.

    `attend` is called before each round of packing, and at least once a second unless this is a child that hands over.
    """

    def __init__(
        self,
        settings: WriterSettings,
        token: str | None,
        step: int,
        description: Description,
        attend: Callable[[], None],
    ) -> None:
        self.token = token
        self.step = step  # The last that was logged.
        self.description = description
        self.observers: tuple[LogObserver, ...] = ()
        self.warner = Warner(settings.identity.run, lambda lost, reason: self.packer.refuse(lost, reason))
        self._first_step = step + 1
        self._listener: spawner.RankListener | None = None
        self._is_spawner = False
        self._attend = attend
        self._threads = Threads(self.warner)
        self.delivery = Delivery(settings, token, self.warner, self._describe_again)
        # The last is `delivery`. The others stay until the close, since they deliver for their children.
        self._deliveries = [self.delivery]
        self.packer = Packer(self.outbox, self.warner)
        hand_over = self._hand_over if self.hands_over else None
        self.queue = LogQueue(self.packer, settings.limits.memory_bytes // 2, self._threads.start, hand_over)
        self._moving = threading.RLock()
        self._closing = threading.RLock()
        self._delivered: bool | None = None
        self._reported_losses = 0

    @property
    def latest_step(self) -> int:
        """For what is logged beside the training, and so does not move it on."""
        return max(self.step, 0)

    @property
    def settings(self) -> WriterSettings:
        return self.delivery.settings

    @property
    def identity(self) -> Any:
        return self.delivery.settings.identity

    @property
    def outbox(self) -> Outbox:
        return self.delivery.outbox

    @property
    def hands_over(self) -> bool:
        return self.delivery.hands_over

    def start(self) -> None:
        # Until their group exists, the ranks that a job spawns look like jobs that take each other's name.
        is_spawned = multiprocessing.parent_process() is not None and "torch.distributed" in sys.modules
        if is_spawned and self.settings.kind_in_group and self.identity.world_size <= 1:
            self.warner.hold_notices(self.identity.id)
        self.delivery.start()
        if not self.hands_over:
            self._start_threads()
        self._announce()
        # With an explicit attempt id, the ranks that it spawns join its own attempt.
        if self._is_rank() and self.settings.kind_in_group and self.identity.process_nonce:
            self._listener = spawner.RankListener(self.identity.run)

    def put(self, *entries: Entry) -> None:
        if self.queue.closed:
            self.warner.once("closed", "the run is closed, so nothing more is logged to it")
        else:
            for entry in entries:
                self.queue.put(entry)

    def tell_observers(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        for observer in self.observers:
            observer.on_log(values, step, epoch)

    def settle_observers(self) -> None:
        for observer in self.observers:
            observer.settle()

    def follow(self, place: tuple[int, int] | None) -> None:
        """Goes on at its place in its process group. With none, it makes way for any ranks that it has spawned."""
        with self._moving:
            if self.queue.closed:
                return
            if place is not None:
                if (settings := self.settings.in_group(*place)) is not None:
                    self._is_spawner = False
                    self._replace(settings, self.description.entries())
                    self._announce()
            elif self._listener is not None and self._listener.has_heard() and self.step <= self._first_step:
                self._is_spawner = True
                self._replace(self.settings.as_spawner(), [])
            if self.step > self._first_step:
                self.warner.release_notices(self.identity.id)

    def abandon(self) -> None:
        """Lets go of its socket, which a forked child must not keep open either."""
        if self._listener is not None:
            self._listener.close()

    def persist(self) -> None:
        """Waits a moment for what was logged to reach the spool or the server."""
        deadline, outbox = Deadline(_PERSIST_SECONDS), self.outbox
        if not self.queue.closed and self.queue.mark().wait(deadline.left()):
            outbox.changes.wait_for(lambda: not outbox.batches_in_memory(), deadline.left())

    def flush(self, timeout: float | None) -> bool:
        if self._delivered is not None:
            return self._delivered
        deadline = Deadline(timeout)
        packed = self.queue.mark()
        while not packed.wait(min(deadline.left(), 0.1)):
            if not deadline.left() or self._threads.stopping.is_set():
                return False
        self.packer.report_drops()
        return all(each.await_durable(deadline) for each in self._deliveries) and self._nothing_newly_lost()

    def close(self, ending: Ending, timeout: float | None) -> bool:
        deadline, end = Deadline(timeout), ending.to_message()
        if not self._closing.acquire(timeout=deadline.left()):
            return False
        try:
            with self._moving:
                was_closed, self.queue.closed = self.queue.closed, True
            if not was_closed:
                self._close(end, deadline)
            return bool(self._delivered)
        finally:
            self._closing.release()

    def _close(self, end: Any, deadline: Deadline) -> None:
        undelivered, waits = self._deliveries, bool(deadline.left())
        try:
            self.queue.mark().wait(max(deadline.left(), _GRACE_SECONDS))
            self.queue.stop()
            if self.outbox.durable_number and not self.delivery.connected:
                self._describe_again()  # The server may come back without it, and no batch can follow the End.
            self.packer.end(end)
            if waits and not deadline.left():  # A device that hangs has used up the time.
                deadline = Deadline(_GRACE_SECONDS)
            undelivered = [each for each in self._deliveries if not each.await_end(deadline)]
        finally:
            self._delivered = not undelivered and self._nothing_newly_lost()
            self._threads.stopping.set()
            self.abandon()
            grace = Deadline(_GRACE_SECONDS)
            for each in self._deliveries:
                each.shut_down(grace)
            self._threads.join(Deadline(0.25))
            self.warner.release_notices(self.identity.id)
        for each in undelivered:
            if waits or not each.hands_over:  # Or else it is left to its rank.
                each.report_undelivered()

    def _replace(self, settings: WriterSettings, first: Sequence[Entry]) -> None:
        before, delivery = self.delivery, Delivery(settings, self.token, self.warner, self._describe_again)
        delivery.start()
        self._deliveries.append(delivery)
        self.packer.replace(Ending("replaced").to_message(), delivery.outbox, first)
        self.delivery = delivery
        if before.hands_over:
            before.hand_over()
            self._start_threads()

    def _is_rank(self) -> bool:
        return bool(self.identity.kind == WRITER_KIND.numbers["rank"]) and not self._is_spawner

    def _announce(self) -> None:
        if self._is_rank() and self.identity.world_size > 1:
            spawner.announce_rank(self.identity.run)

    def _nothing_newly_lost(self) -> bool:
        reported, self._reported_losses = self._reported_losses, sum(each.outbox.losses for each in self._deliveries)
        return reported == self._reported_losses

    def _describe_again(self) -> None:
        if not self._is_spawner:
            self.packer.pack(self.description.entries())

    def _hand_over(self) -> None:
        self.packer.report_drops()  # The process may end as soon as the call returns.
        self.delivery.hand_over()
        self._attend()

    def _start_threads(self) -> None:
        self.queue.stop_handing_over()
        self._threads.start("packer", lambda: self.queue.run(self._before_packing))
        if seconds := self.settings.system_seconds:
            sampler = SystemMonitor()
            self._threads.repeat("system", seconds, lambda: self._log_system(sampler))

    def _before_packing(self) -> float:
        self._attend()
        return _LINGER_SECONDS if self.delivery.connected else _OFFLINE_LINGER_SECONDS

    def _log_system(self, sampler: SystemMonitor) -> None:
        if self._is_rank():
            values = sampler.sample(self.identity.rank, self.identity.world_size)
            self.queue.put_row((values, self.latest_step, None, 1, time.time_ns()))
