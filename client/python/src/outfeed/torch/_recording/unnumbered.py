"""Summaries that wait for the job's first log to give their steps' numbers."""

from __future__ import annotations

import collections
import contextlib
import threading

from outfeed._base.threads import start_thread
from outfeed._logging.entries import Entry
from outfeed._reading.client import Client
from outfeed._run import Run

_MAX_BYTES = 64 << 20
_ANSWER_SECONDS = 5


class Unnumbered:
    """A guessed number could replace what an earlier launch logged, or make a resume look like a rerun.

    A job may never log, so its summaries go under guesses in the end, unless the run has steps that a job did log.

    Attributes:
        is_waiting: False once the numbers are known, or are to be guessed.
    """

    def __init__(self, run: Run, patience: int | None) -> None:
        """It waits for `patience` steps, or with None not at all."""
        self.is_waiting = patience is not None
        self._run = run
        self._patience = patience or 0
        self._entries: collections.deque[tuple[Entry, int]] = collections.deque()
        self._bytes = 0
        self._asking: threading.Thread | None = None
        self._may_guess: bool | None = None

    def add(self, entry: Entry) -> None:
        self._entries.append((entry, size := entry.nbytes()))
        self._bytes += size
        while self._bytes > 2 * _MAX_BYTES and len(self._entries) > 1:
            self._bytes -= self._entries.popleft()[1]
        if self._asking is None and self._may_guess is None:
            try:
                self._asking = start_thread("steps", self._ask)
            except RuntimeError:  # No thread can start while the interpreter exits.
                self._ask()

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
