"""Delivery for a run that is opened in a forked process, where gRPC is unusable.

A helper process, which this module also is, delivers the run's spool and saves the server's answers there.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from outfeed._base.errors import Error
from outfeed._base.waiting import Event
from outfeed._base.warner import Warner
from outfeed._spool.folder import SpoolFolder
from outfeed._spool.outbox import Outbox
from outfeed._transport.connection import AbortedError, Connection
from outfeed._transport.ingest import Backoff
from outfeed._transport.uploader import SpoolDelivery, SpoolUploader

_POLL_SECONDS = 0.05


class UploadProcess:
    """Stands in for a Sender: it starts the helper, and reads the answers that it saves."""

    connected = True

    def __init__(self, outbox: Outbox, token: str | None, warner: Warner) -> None:
        self._outbox = outbox
        self._token = token
        self._warner = warner
        self._stopping = Event()

    def hurry(self, seconds: float) -> None:
        pass  # The helper never waits long.

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        while not self._outbox.folder.exists():
            if self._stopping.wait(_POLL_SECONDS):
                return
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        if self._token:
            variables["OUTFEED_TOKEN"] = self._token
        command = [sys.executable, "-c", f"from {__name__} import main; main()", str(self._outbox.folder.path)]
        # In a session of its own, so that it still delivers the end of a job that Ctrl-C interrupts.
        helper = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
        )
        while not self._stopping.wait(_POLL_SECONDS):
            exited = helper.poll() is not None
            known = self._outbox.run_id.partition("~")[0]
            with contextlib.suppress(OSError):
                self._outbox.read_progress()
            if known and known != self._outbox.run_id.partition("~")[0]:  # The server has another store.
                self._outbox.note_forgotten()
            if exited:
                if not (self._outbox.ended or self._outbox.refused):
                    self._warner.once(
                        "upload process", "the process that delivers this run has gone; run `outfeed sync` later"
                    )
                    self._outbox.refuse(deleted=False)
                return


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The thread that started this process blocks them.
    folder = SpoolFolder(Path(sys.argv[1]))
    if (header := folder.read_header()) is None:
        return
    warner = Warner(header.writer.run)
    uploader = SpoolUploader(folder.path, header, None, warner)
    threading.Thread(target=uploader.run, daemon=True).start()
    connection = Connection(header.server, named=header.server_is_named)
    spool, backoff = SpoolDelivery(folder, header), Backoff()
    while not spool.done:
        try:
            spool.visit(connection, warner, even_if_alive=True)
            backoff, delay = Backoff(), _POLL_SECONDS
        except AbortedError:
            delay = _POLL_SECONDS
        except (Error, OSError) as error:
            if not spool.alive:
                break
            delay = min(1, backoff.next_delay())
            if backoff.failures > 3:
                warner.once(type(error), f"{error}. Logging goes on, and will be delivered when possible")
        time.sleep(delay)
    uploader.settle(uploader.ask(), 10 if spool.done else 0)
    uploader.stop()
