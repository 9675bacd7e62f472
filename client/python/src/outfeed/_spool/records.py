"""The spool's records and segments, as docs/spool.md specifies them."""

from __future__ import annotations

import contextlib
import enum
import os
import re
import struct
import zlib
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MARKER = b"\xf5OFR"
_FIELDS = struct.Struct("<4sIQII")
_HEADER_BYTES = _FIELDS.size + 4
_MAX_NUMBER = 2**63  # No writer gets so far, and the numbers that follow must fit a message.
_SEARCH_BYTES = 1 << 16
_SEGMENT_NAME = re.compile(r"[0-9]{20}\.seg")


class Kind(enum.IntEnum):
    LOST = -1  # Never stored: it stands for a batch that cannot be read.
    WRITER = 1
    SERVER = 2
    PROGRESS = 3
    BATCH = 4
    END = 5
    TALLY = 6
    USAGE = 7


class Record(NamedTuple):
    kind: int
    number: int
    payload: bytes = b""

    def header(self) -> bytes:
        fields = _FIELDS.pack(_MARKER, self.kind, self.number, len(self.payload), zlib.crc32(self.payload))
        return fields + zlib.crc32(fields).to_bytes(4, "little")

    def __bytes__(self) -> bytes:
        return self.header() + self.payload

    def size(self) -> int:
        return _HEADER_BYTES + len(self.payload)


class _Header(NamedTuple):
    kind: int
    number: int
    length: int
    crc: int


def _parse_header(data: bytes) -> _Header | None:
    fields, crc = data[: _FIELDS.size], data[_FIELDS.size :]
    if len(data) != _HEADER_BYTES or data[:4] != _MARKER or zlib.crc32(fields) != int.from_bytes(crc, "little"):
        return None
    header = _Header(*_FIELDS.unpack(fields)[1:])
    return header if header.number < _MAX_NUMBER else None


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def overwrite_file(path: Path, data: bytes) -> None:
    """Writes over its start, which takes no new room on the disk."""
    with open(path, "r+b", opener=_open_privately) as file:
        file.write(data)


def write_file(path: Path, *records: Record) -> None:
    """Replaces a small file atomically."""
    temporary = path.with_suffix(".tmp")
    with open(temporary, "wb", opener=_open_privately) as file:
        file.write(b"".join(map(bytes, records)))
    temporary.replace(path)


def read_file(path: Path) -> dict[int, Record]:
    """The records of a small file by kind, up to any damage. A missing file has none."""
    records: dict[int, Record] = {}
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while (header := _parse_header(file.read(_HEADER_BYTES))) and file.tell() + header.length <= size:
            payload = file.read(header.length)
            if zlib.crc32(payload) != header.crc:
                break
            records[header.kind] = Record(header.kind, header.number, payload)
    return records


def list_segments(folder: Path) -> list[tuple[int, Path]]:
    """Each segment with the number of its first record, in order."""
    try:
        named = [(int(path.stem), path) for path in folder.iterdir() if _SEGMENT_NAME.fullmatch(path.name)]
    except FileNotFoundError:
        return []
    return sorted(segment for segment in named if segment[0] < _MAX_NUMBER)


@dataclass
class _Segment:
    path: Path
    last_number: int
    size: int = 0


class SegmentWriter:
    """Appends records to a folder's segments. For one thread at a time, though any may read `size`."""

    def __init__(self, folder: Path, segment_bytes: int) -> None:
        self.size = 0
        self._folder = folder
        self._segment_bytes = segment_bytes
        self._segments: deque[_Segment] = deque()
        self._descriptor: int | None = None

    def append(self, record: Record) -> None:
        if self._descriptor is None:
            self._begin_segment(record.number)
        assert self._descriptor is not None
        segment = self._segments[-1]
        try:
            header = record.header()
            written = os.writev(self._descriptor, [header, record.payload])
            while written < len(header) + len(record.payload):
                written += os.write(self._descriptor, (header + record.payload)[written:])
        except BaseException:
            self.close()  # What was written of it stays behind as a torn tail.
            raise
        segment.last_number = record.number
        segment.size += written
        self.size += written
        if segment.size >= self._segment_bytes:
            self.close()

    def release(self, durable_number: int) -> None:
        """Deletes the segments that are wholly acknowledged."""
        while self._segments and self._segments[0].last_number <= durable_number:
            if len(self._segments) == 1:
                self.close()
            self._segments[0].path.unlink(missing_ok=True)
            self.size -= self._segments.popleft().size

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _begin_segment(self, number: int) -> None:
        path = self._folder / f"{number:020}.seg"
        # If it exists, it holds only a failed attempt at this same record.
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        if not self._segments or self._segments[-1].path != path:
            self._segments.append(_Segment(path, number))


class SegmentReader:
    """Finds records by number in segments that may be growing, torn or damaged. It is quickest going forward."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segment: tuple[int, Path] | None = None
        self._offset = 0
        self._passed = 0  # The number of the last batch before the offset.
        self._garbage = False  # Whether unreadable bytes follow that batch.

    def read(self, number: int, until: tuple[int, int] | None = None) -> Record | None:
        """The first batch that has at least this number, or else the End, or else None.

        It stops soon after `until`, a segment's number and an offset in it.
        """
        if self._segment is None or number <= self._passed:
            self._seek(number)
        while self._segment is not None and (until is None or (self._segment[0], self._offset) <= until):
            if record := self._scan(self._segment[1], number):
                return record
            later = [segment for segment in list_segments(self._folder) if segment > self._segment]
            if not later:
                last_lost = self._passed + self._garbage  # A segment's name alone shows that batches came before it.
                return Record(Kind.LOST, last_lost) if number <= last_lost else None
            # The segment may have grown before the next was begun.
            if record := self._scan(self._segment[1], number):
                return record
            self._enter(later[0])
        return None

    def _seek(self, number: int) -> None:
        self._segment = None
        for segment in list_segments(self._folder):
            if self._segment is None or segment[0] <= number:
                self._enter(segment)

    def _enter(self, segment: tuple[int, Path]) -> None:
        self._segment, self._offset, self._passed, self._garbage = segment, 0, segment[0] - 1, False

    def _scan(self, path: Path, number: int) -> Record | None:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while (header := self._next_header(file, size)) and self._offset + _HEADER_BYTES + header.length <= size:
                wanted = header.kind == Kind.END or (header.kind == Kind.BATCH and header.number >= number)
                payload = file.read(header.length) if wanted else b""
                intact = wanted and zlib.crc32(payload) == header.crc
                if intact and header.kind == Kind.END:  # It is read again until it is acknowledged.
                    return Record(header.kind, header.number, payload)
                self._offset += _HEADER_BYTES + header.length
                if header.kind in (Kind.BATCH, Kind.END):
                    self._passed, self._garbage = header.number - (header.kind == Kind.END), False
                    if intact:
                        return Record(header.kind, header.number, payload)
                    if self._passed >= number:
                        return Record(Kind.LOST, self._passed)
        return None

    def _next_header(self, file: BinaryIO, size: int) -> _Header | None:
        """Moves the offset to the next good header, and leaves the file at its payload."""
        if self._offset + _HEADER_BYTES > size:
            return None
        file.seek(self._offset)
        if header := _parse_header(file.read(_HEADER_BYTES)):
            return header
        for start in range(self._offset, size, _SEARCH_BYTES):
            file.seek(start)
            block, at = (
                file.read(_SEARCH_BYTES + _HEADER_BYTES),
                -1,
            )  # Blocks overlap, so each header lies whole in one.
            self._garbage |= any(block)
            while 0 <= (at := block.find(_MARKER, at + 1)) < _SEARCH_BYTES:
                if header := _parse_header(block[at : at + _HEADER_BYTES]):
                    self._offset = start + at
                    file.seek(self._offset + _HEADER_BYTES)
                    return header
        return None
