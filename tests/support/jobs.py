"""Training jobs as real processes, and what they leave in the spool."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import outfeed
from outfeed._base.api import messages
from outfeed._spool.records import Kind, SegmentReader

SOAK = os.environ.get("OUTFEED_SOAK") == "1"

_PRELUDE = """
import multiprocessing, os, signal, sys, threading, time
import numpy as np
import outfeed
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit it ignored.
"""


@contextlib.contextmanager
def no_server():
    """A loopback address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


class Job:
    """Runs Python source in which NAME is the run's name. It and its children are killed when the block ends.

    `launcher` is the command that is given the script, if that is not Python itself.
    """

    def __init__(self, source, address, name, *, prelude="", launcher=None, **variables):
        self._launcher = launcher
        self._folder = tempfile.TemporaryDirectory()
        script, self._errors = Path(self._folder.name, "job.py"), Path(self._folder.name, "stderr")
        script.write_text(f"{_PRELUDE}NAME = {name!r}\n{prelude}{textwrap.dedent(source)}")
        variables = {**os.environ, "OUTFEED_SERVER": address, **{key: str(value) for key, value in variables.items()}}
        with self._errors.open("wb") as errors:
            self.process = subprocess.Popen(
                [*(launcher or (sys.executable, "-u")), script],
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    @property
    def stderr(self):
        return self._errors.read_text()

    def line(self):
        """The next line that it prints."""
        line = self.process.stdout.readline()
        assert line, self.stderr
        return line.strip()

    def resume(self):
        """Answers its `input()`."""
        print(file=self.process.stdin, flush=True)

    def wait(self, status=0):
        assert self.process.wait(120) == status, self.stderr

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._launcher and self.process.poll() is None:  # Its ranks may be in sessions of their own.
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with self.process:
            self._folder.cleanup()


def run_job(source, address, name, status=0, **variables):
    """Runs a job to its end, and returns what it wrote to stderr."""
    with Job(source, address, name, **variables) as job:
        job.wait(status)
        return job.stderr


def spool_folders():
    return sorted(header.parent for header in Path(os.environ["OUTFEED_SPOOL_DIR"]).glob("*/*/header"))


def spooled_batches(folder=None):
    """The Batch messages in one writer's folder; by default, the only writer's."""
    [folder] = [folder] if folder else spool_folders()
    reader, batches = SegmentReader(folder), []
    while (record := reader.read(batches[-1].number + 1 if batches else 1)) and record.kind == Kind.BATCH:
        batches.append(messages.Batch.FromString(record.payload))
    return batches


def points_of(batches):
    """Each (name, step, value), in order."""
    points = []
    for batch in batches:
        rows = batch.scalars
        steps = [step for step, size in zip(rows.steps, rows.sizes, strict=True) for _ in range(size)]
        points += zip([batch.names[index] for index in rows.name_indexes], steps, rows.values, strict=True)
    return points


def tensors_of(batches):
    """Each (name, TensorRecord), in order."""
    return [(batch.names[record.name_index], record) for batch in batches for record in batch.tensors]


@contextlib.contextmanager
def offline_run(**options):
    """A run with no server. Once the block ends, all that it logged is in the spool."""
    with no_server() as address:
        run = outfeed.Run("tests/offline", address, **{"system_interval": None, **options})
        try:
            yield run
            assert run._writer.queue.mark().wait(60)
        finally:
            run.close(0)


def warnings_of(caplog):
    """Outfeed's warnings, but for those about a missing server."""
    found = [record.getMessage() for record in caplog.records if record.name == "outfeed"]
    return [text for text in found if "is unavailable" not in text and "not everything has reached" not in text]
