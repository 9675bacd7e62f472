"""Fills the cache folder, which test workers and several checkouts use at once."""

from __future__ import annotations

import contextlib
import fcntl
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps out every other thread and process that locks the same path, which need not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def made_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Returns `path`. If it is missing, `make` writes that file or folder elsewhere, and it appears only when whole."""
    if not path.exists():
        with locked(path):
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=path.parent, prefix=".staged-") as scratch:
                    make(staged := Path(scratch, path.name))
                    staged.rename(path)
    return path
