"""The room that all spools in one root share, as docs/spool.md specifies it."""

from __future__ import annotations

import contextlib
import errno
import os
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from outfeed._spool.file_lock import FileLock
from outfeed._spool.folder import is_named_by_id, subfolders, usage_path
from outfeed._spool.quota import left_of_quota
from outfeed._spool.records import Kind, Record, list_segments, overwrite_file, read_file

FOLDER_BYTES = 16 << 10  # What a folder takes beside its segments.

_FOLDER_RESERVE_BYTES = 16 << 20
_LOCK_SECONDS = 0.5
# A count serves for longer the more it costs.
_COUNT_MS, _COUNT_MS_PER_FOLDER = 1000, 10
_PAYLOAD = struct.Struct("<QQ")
# Asking for the quota takes a process, which only a backlog is worth.
_BACKLOG_BYTES, _QUOTA_SECONDS = 16 << 20, 60


class _Usage(NamedTuple):
    size: int
    folders: int
    counted_ms: int


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _count(root: Path) -> _Usage:
    families = filter(is_named_by_id, subfolders(root))
    folders = [folder for family in families for folder in subfolders(family) if is_named_by_id(folder)]
    size = FOLDER_BYTES * len(folders)
    for folder in folders:
        with contextlib.suppress(PermissionError):
            for _, segment in list_segments(folder):
                with contextlib.suppress(FileNotFoundError):  # It has just been delivered.
                    size += segment.stat().st_size
    return _Usage(size, len(folders), _now_ms())


def _free_on_disk(root: Path) -> int:
    disk = os.statvfs(root)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else sys.maxsize


class SharedRoom:
    """One writer's claims on it. For one thread at a time, though any may read `crowded`."""

    def __init__(self, root: Path, limit: int) -> None:
        self.crowded = False  # Whether half was in use when this writer last asked.
        self._root = root
        self._limit = limit
        self._path = usage_path(root)
        self._lock = FileLock(self._path)
        self._had_lock = True
        self._spare = 0
        self._quota_room = sys.maxsize  # What the quota would leave without the spools.
        self._quota_due = 0.0

    @contextlib.contextmanager
    def taking(self, size: int, held: int) -> Iterator[None]:
        """For a block that writes `size` bytes, after which the writer's segments have `held`. Raises OSError.

        With `held` 0, the block makes the writer's folder.
        """
        if held and size <= self._spare:
            self._spare -= size
            yield
            return
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # One that is stopped while it holds the lock must not keep the others from spooling.
            deadline = time.monotonic() + (_LOCK_SECONDS if self._had_lock else 0)
            while not (has_lock := self._lock.acquire()) and time.monotonic() < deadline:
                time.sleep(0.001)
            self._had_lock = has_lock
            self._claim(size, held)
            yield  # Still under the lock, or the next count could miss these bytes.
        finally:
            self._lock.release()

    def _claim(self, size: int, held: int) -> None:
        usage = self._read()
        if usage.size + size > _BACKLOG_BYTES and time.monotonic() >= self._quota_due:
            self._write(usage := _count(self._root))
            self._quota_room = usage.size + left_of_quota(self._root)
            self._quota_due = time.monotonic() + _QUOTA_SECONDS
        on_disk = _free_on_disk(self._root)
        # Deliveries leave the figure too high, so a refusal needs a fresher count than a grant does.
        lifetime = _COUNT_MS_PER_FOLDER * (usage.folders - 1) + _COUNT_MS * (size <= self._left(usage, on_disk, held))
        if abs(_now_ms() - usage.counted_ms) >= lifetime:
            self._write(usage := _count(self._root))
        left, limit = self._left(usage, on_disk, held), self._shared_limit(usage, on_disk)
        self.crowded = usage.size + size > limit // 2
        if size > left:
            raise OSError(
                errno.ENOSPC,
                f"its spools together have reached the limit of {limit} bytes; `outfeed sync` delivers them, "
                "and OUTFEED_MAX_SPOOL_BYTES raises it"
                if limit == self._limit
                else "its spools may take only half of the room that the disk or the quota leaves",
            )
        spare = min(left - size, min(limit, self._limit) // (16 * (1024 + usage.folders))) if held else 0
        self._write(usage._replace(size=usage.size + size + spare, folders=usage.folders + (not held)))
        self._spare = spare

    def _room(self, usage: _Usage, on_disk: int) -> int:
        return min(usage.size + on_disk, self._quota_room)

    def _shared_limit(self, usage: _Usage, on_disk: int) -> int:
        """A writer that is alone is held to the limit by its outbox, which can let a last report through."""
        half = self._room(usage, on_disk) // 2
        return half if usage.folders <= 1 else min(half, self._limit)

    def _left(self, usage: _Usage, on_disk: int, held: int) -> int:
        """Past the limit there is room to hand data over to a rank, and past that to leave word of a loss."""
        limit = self._shared_limit(usage, on_disk)
        if not held:
            return min(limit + limit // 8 + _FOLDER_RESERVE_BYTES, self._room(usage, on_disk) // 4 * 3) - usage.size
        return limit + (limit // 16 if held <= limit // 512 else 0) - usage.size

    def _read(self) -> _Usage:
        with contextlib.suppress(KeyError, struct.error):
            record = read_file(self._path)[Kind.USAGE]
            return _Usage(record.number, *_PAYLOAD.unpack(record.payload))
        return _Usage(0, 0, 0)

    def _write(self, usage: _Usage) -> None:
        overwrite_file(self._path, bytes(Record(Kind.USAGE, usage.size, _PAYLOAD.pack(*usage[1:]))))
