"""The spool's folders, as docs/spool.md specifies them. Methods raise OSError if the disk fails."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from outfeed._base.api import messages
from outfeed._spool.file_lock import FileLock
from outfeed._spool.records import Kind, Record, list_segments, overwrite_file, read_file, write_file

VERSION = 1

_ABANDONED_SECONDS = 3600
_TALLY_BYTES = 8192
_OWN_FILES = ("header", "header.tmp", "progress", "progress.tmp", "tally", "write.lock", "send.lock")


class UnreadableSpoolError(Exception):
    """The folder holds data that this client cannot deliver."""


@dataclass(frozen=True)
class SpoolHeader:
    writer: Any
    server: str
    server_is_named: bool = False


def is_named_by_id(path: Path) -> bool:
    """The root may hold things that are not ours."""
    return len(path.name) == 32 and not path.name.strip("0123456789abcdef")


def usage_path(root: Path) -> Path:
    return root / f"usage.{os.geteuid()}"


def is_end(payload: bytes) -> bool:
    try:
        messages.End.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return False
    return True


def subfolders(parent: Path) -> list[Path]:
    try:
        with os.scandir(parent) as entries:
            return [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


class SpoolFolder:
    """One writer's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.write_lock = FileLock(path / "write.lock")
        self.send_lock = FileLock(path / "send.lock")

    def create(self, header: SpoolHeader, *, sending: bool) -> None:
        """Makes the folder and takes the write lock, and with `sending` the send lock too."""
        self.unlock()
        root = self.path.parent.parent
        for tries_left in (2, 1, 0):
            try:
                for folder in (root, self.path.parent, self.path):
                    folder.mkdir(mode=0o700, parents=folder == root, exist_ok=True)
                break
            except FileNotFoundError:  # The family's last member removed its folder meanwhile.
                if not tries_left:
                    raise
        if (sending and not self.send_lock.acquire()) or not self.write_lock.acquire():
            raise BlockingIOError(errno.EAGAIN, "another process has locked it")
        with contextlib.suppress(OSError):
            overwrite_file(self.path / "tally", bytes(_TALLY_BYTES))
        writer = Record(Kind.WRITER, VERSION, header.writer.SerializeToString())
        server = Record(Kind.SERVER, int(header.server_is_named), header.server.encode(errors="replace"))
        write_file(self.path / "header", writer, server)

    def exists(self) -> bool:
        return (self.path / "header").exists()

    def read_header(self) -> SpoolHeader | None:
        """None if the folder is being made or removed."""
        had_segments = bool(list_segments(self.path))
        records = read_file(self.path / "header")
        if Kind.WRITER in records and (version := records[Kind.WRITER].number) > VERSION:
            raise UnreadableSpoolError(f"its format is version {version} and this client reads {VERSION}; upgrade it")
        with contextlib.suppress(KeyError, DecodeError, UnicodeDecodeError):
            writer = messages.Writer.FromString(records[Kind.WRITER].payload)
            return SpoolHeader(writer, records[Kind.SERVER].payload.decode(), records[Kind.SERVER].number == 1)
        if had_segments and list_segments(self.path):
            raise UnreadableSpoolError("its header is damaged, so nothing says which run it belongs to")
        return None

    def read_progress(self) -> Any:
        """The IngestResponse that was last saved, or an empty one."""
        with contextlib.suppress(KeyError, DecodeError, UnicodeDecodeError):
            return messages.IngestResponse.FromString(read_file(self.path / "progress")[Kind.PROGRESS].payload)
        return messages.IngestResponse()

    def write_progress(self, progress: Any) -> None:
        write_file(self.path / "progress", Record(Kind.PROGRESS, 0, progress.SerializeToString()))

    def read_tally(self) -> Record | None:
        tally = read_file(self.path / "tally").get(Kind.TALLY)
        return tally if tally is not None and is_end(tally.payload) else None

    def write_tally(self, tally: Record | None) -> None:
        """It needs no more room on the disk. None blanks it."""
        overwrite_file(self.path / "tally", bytes(_TALLY_BYTES if tally is None else tally))

    def extent(self) -> tuple[int, int]:
        """A value that changes whenever a record is appended."""
        with contextlib.suppress(IndexError, FileNotFoundError):
            number, path = list_segments(self.path)[-1]
            return number, path.stat().st_size
        return 0, 0

    def release(self, durable_number: int) -> None:
        """Deletes another process's acknowledged segments, but never the last, which may still grow."""
        segments = list_segments(self.path)
        for (_, path), (next_number, _) in itertools.pairwise(segments):
            if next_number <= durable_number + 1:
                path.unlink(missing_ok=True)

    def sync(self) -> None:
        """Makes what has been written survive a loss of power."""
        segments = [path for _, path in list_segments(self.path)]
        for path in (
            self.path / "header",
            self.path / "tally",
            *segments,
            self.path,
            self.path.parent,
            self.path.parent.parent,
        ):
            with contextlib.suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def remove(self) -> None:
        for path in (*(path for _, path in list_segments(self.path)), *(self.path / name for name in _OWN_FILES)):
            path.unlink(missing_ok=True)
        self.unlock()  # On NFS a deleted file stays in its folder until it is closed.
        with contextlib.suppress(OSError):
            self.path.rmdir()
            self.path.parent.rmdir()
            if not any(map(is_named_by_id, (root := self.path.parent.parent).iterdir())):
                usage_path(root).unlink()

    def remove_if_abandoned(self) -> None:
        """For a folder with no header."""
        if is_named_by_id(self.path) and time.time() - self.path.stat().st_mtime > _ABANDONED_SECONDS:
            self.remove()

    def unlock(self) -> None:
        self.write_lock.release()
        self.send_lock.release()
