"""Where things are, and how to run a step so that its user sees what is going on."""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(
    os.environ.get("OUTFEED_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outfeed"
).resolve()
CORES = len(os.sched_getaffinity(0))

_REMINDER_SECONDS = 20


class StepError(Exception):
    """A step failed. The message is for the user."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def call(command: Sequence[str | Path], env: Mapping[str, str] | None = None, output: IO[str] | None = None) -> int:
    """Runs a command in the repository's root, and returns its exit status. By default its output is shown."""
    interrupted = False
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=output, stderr=output) as process:
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                interrupted = True  # The terminal sent it to the child too, which decides how to end.
    if process.returncode == -signal.SIGINT or (interrupted and process.returncode != 0):
        raise KeyboardInterrupt
    return process.returncode


def quiet_step(what: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Runs a long command whose output matters only if it fails, with a sign of life now and then."""
    say(what)
    started = time.monotonic()
    with subprocess.Popen(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_REMINDER_SECONDS)
                break
            except subprocess.TimeoutExpired:
                say(f"{what}: still working ({time.monotonic() - started:.0f} s)")
    if process.returncode != 0:
        raise StepError(f"{what} failed:\n{output}")


@contextlib.contextmanager
def prefetching(what: str, *steps: Callable[[], object]) -> Iterator[None]:
    """Takes steps that fill the cache, silently and in another process, while the block runs.

    One that fails is left to whoever needs its result, who takes it again and reports the failure.
    """

    def prefetch() -> None:
        with contextlib.suppress(Exception, KeyboardInterrupt), contextlib.redirect_stderr(io.StringIO()):
            for step in steps:
                step()

    say(f"Preparing {what} in the background")
    process = multiprocessing.get_context("fork").Process(target=prefetch)
    process.start()
    try:
        yield
    finally:
        process.join(1)  # Time to end after a Ctrl-C.
        if process.is_alive():
            say(f"Waiting for {what}")
            process.join()


def source_files(*patterns: str) -> list[str]:
    """The files that match, tracked or new, relative to the repository's root."""
    listing = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns], cwd=ROOT, text=True
    )
    return sorted(name for name in set(listing.split("\0")) if name and (ROOT / name).is_file())
