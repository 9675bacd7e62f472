"""Where things are, and how to run a step so that its user sees what is going on."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(
    os.environ.get("OUTFEED_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outfeed"
).resolve()

_REMINDER_SECONDS = 20


class StepError(Exception):
    """A step failed. The message is for the user."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def call(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> int:
    """Runs a command in the repository's root, with its output shown, and returns its exit status."""
    with subprocess.Popen([str(word) for word in command], cwd=ROOT, env=env) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue  # The terminal sent it to the child too, which decides how to end.


def quiet_step(what: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Runs a long command whose output matters only if it fails, with a sign of life now and then."""
    say(what)
    started = time.monotonic()
    with subprocess.Popen(
        [str(word) for word in command], cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=_REMINDER_SECONDS)
                break
            except subprocess.TimeoutExpired:
                say(f"{what}: still working ({time.monotonic() - started:.0f} s)")
    if process.returncode != 0:
        raise StepError(f"{what} failed:\n{output}")


def source_files(*patterns: str) -> list[str]:
    """The files that match, tracked or new, relative to the repository's root."""
    listing = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns], cwd=ROOT, text=True
    )
    return sorted(name for name in set(listing.split("\0")) if name and (ROOT / name).is_file())
