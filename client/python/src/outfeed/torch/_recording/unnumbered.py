"""Records that wait for the job's first log to give their steps' numbers."""

from __future__ import annotations

import collections
import contextlib
import threading

from outfeed._base.threads import start_thread
from outfeed._base.waiting import Event
from outfeed._logging.entries import Entry
from outfeed._reading.client import Client
from outfeed._run import Run

# The server takes no series under "system/" for a sign of how far a job is, but its rules and `why` see them.
PREFIX = "system/before_first_log/"

_MAX_BYTES = 64 << 20
_ANSWER_SECONDS = 5
_FAULT_SECONDS = 30


class Unnumbered:
    """A guessed number could replace what an earlier launch logged, or make a resume look like a rerun.

    A job may never log, so its summaries go under guesses in the end, unless the run has steps that a job did log.
    A fault cannot wait that long. One that is sent while this still waits goes under PREFIX, where steps count from 0.

    Attributes:
        is_waiting: False once the numbers are known, or are to be guessed.
        flushes: how often `send_faults` has been called.
    """

    def __init__(self, run: Run, patience: int | None) -> None:
        """It waits for `patience` steps, or with None not at all."""
        self.is_waiting = patience is not None
        self.flushes = 0
        self._run = run
        self._patience = patience or 0
        self._entries: collections.deque[tuple[Entry, int]] = collections.deque()
        self._bytes = 0
        self._asking: threading.Thread | None = None
        self._may_guess: bool | None = None
        self._lock = threading.RLock()  # Guards the faults.
        self._faults: list[Entry] = []
        self._fault_bytes = 0
        self._timer: threading.Thread | None = None
        self._overdue = Event()  # Once it is set, no fault waits.

    def add(self, entry: Entry, *, shows_fault: bool) -> None:
        if not shows_fault:
            self._entries.append((entry, size := entry.nbytes()))
            self._bytes += size
        elif not self.hold_fault(entry, self.flushes):
            self._run._writer.put(entry)
        while self._bytes > 2 * _MAX_BYTES and len(self._entries) > 1:
            self._bytes -= self._entries.popleft()[1]
        if self._asking is None and self._may_guess is None:
            try:
                self._asking = start_thread("steps", self._ask)
            except RuntimeError:  # No thread can start while the interpreter exits.
                self._ask()

    def hold_fault(self, entry: Entry, flushes: int) -> bool:
        """False if it has to go now. `flushes` is as it was when the job made the entry. Any thread may call it."""
        if not self.is_waiting or self._overdue.is_set() or flushes < self.flushes:
            return False  # Without the lock, whose holder may be waiting for this thread to pack.
        with self._lock:
            try:
                self._timer = self._timer or start_thread("faults", self._send_faults_when_overdue)
            except RuntimeError:
                return False
            if self._overdue.is_set() or flushes < self.flushes:
                return False
            self._faults.append(entry)
            self._fault_bytes += entry.nbytes()
            if self._fault_bytes > _MAX_BYTES:
                self._overdue.set()
            return True

    def send_faults(self) -> None:
        """Also those that the run's threads have yet to find in what is queued."""
        with self._lock:
            self.flushes += 1
            faults, self._faults = self._faults, []
            if faults and not self._run._writer.queue.closed:
                self._run._writer.put(*faults)

    def _send_faults_when_overdue(self) -> None:
        self._overdue.wait(_FAULT_SECONDS)
        self._overdue.set()
        self.send_faults()

    def gives_up(self, steps: int | None = None) -> bool:
        """Whether to guess after so many steps. With None it is now or never, so this waits for the server."""
        if steps is None and self._asking is not None and self._asking.is_alive():
            self._asking.join(_ANSWER_SECONDS + 1)
        is_due = steps is None or steps >= self._patience or self._bytes > _MAX_BYTES
        if is_due and self._may_guess is False:
            self._run._writer.warner.once(
                ("watch", "unnumbered"),
                "watch holds its summaries until the job logs a step, since the run has steps already; "
                "give the run resume_step=, or give watch step=",
            )
        return is_due and bool(self._may_guess)

    def take(self) -> list[Entry]:
        entries = [entry for entry, _ in self._entries]
        self._entries.clear()
        self.is_waiting = False
        self._overdue.set()
        self.send_faults()
        return entries

    def _ask(self) -> None:
        run, steps = self._run, []
        server = run._writer.settings.server if run._writer.settings.server_is_named else None
        with (
            contextlib.suppress(Exception),
            Client(server, token=run._writer.token, timeout=_ANSWER_SECONDS) as client,
        ):
            found = client.series(run.name, kind="scalar")
            steps = [series.last_step for series in found if not series.name.startswith(("watch/", "system/"))]
        self._may_guess = max(steps, default=0) <= max(run._writer.step, 1)  # Or they are this launch's own.
