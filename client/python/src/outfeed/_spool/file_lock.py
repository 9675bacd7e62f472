"""File locks that a forked child does not keep."""

from __future__ import annotations

import fcntl
import os
import time
from pathlib import Path

_descriptors: set[int] = set()
_forks_begun = _forks_ended = 0


def _before_fork() -> None:
    global _forks_begun
    _forks_begun += 1


def _after_fork_in_parent() -> None:
    global _forks_ended
    _forks_ended += 1


def _after_fork_in_child() -> None:
    global _forks_ended
    _forks_ended = _forks_begun
    while _descriptors:
        os.close(_descriptors.pop())  # Unlocking would free the parent's lock too.


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)


def _open_unshared(path: Path) -> int:
    """Opens again if a fork came before the descriptor was listed. A mutex would make forks wait for the disk."""
    while True:
        quiet_since = _forks_ended
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        _descriptors.add(descriptor)
        if _forks_begun <= quiet_since:
            return descriptor
        _close(descriptor)
        time.sleep(0.001)


def _close(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    os.close(descriptor)


class FileLock:
    """An exclusive `flock`, which the system releases when the process dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Never waits: returns False if another holds the lock."""
        if self._descriptor is None:
            descriptor = _open_unshared(self._path)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._descriptor = descriptor
            except BlockingIOError:
                return False
            finally:
                if self._descriptor is None:
                    _close(descriptor)
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            finally:
                _close(descriptor)
