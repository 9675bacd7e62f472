"""What a client has left in the spool, read by docs/spool.md alone, and what the server has."""

import struct
import zlib

from tests.support.jobs import points_of, spool_folders
from tests.support.wire import messages

_HEADER = struct.Struct("<4sIQIII")
_BATCH, _END = 4, 5


def segments():
    return [path for folder in spool_folders() for path in sorted(folder.glob("*.seg"))]


def records(data):
    """The (offset, type, payload) of each whole record."""
    found, offset = [], 0
    while offset + _HEADER.size <= len(data):
        marker, kind, _, length, payload_crc, crc = _HEADER.unpack_from(data, offset)
        payload = data[offset + _HEADER.size :][:length]
        if len(payload) < length:
            break
        assert (marker, payload_crc, crc) == (b"\xf5OFR", zlib.crc32(payload), zlib.crc32(data[offset : offset + 24]))
        found.append((offset, kind, payload))
        offset += _HEADER.size + length
    return found


def spooled_batches(folder=None):
    batches = []
    for path in sorted(folder.glob("*.seg")) if folder else segments():
        try:
            data = path.read_bytes()
        except FileNotFoundError:  # It has just been delivered.
            continue
        batches += [messages.Batch.FromString(payload) for _, kind, payload in records(data) if kind == _BATCH]
    return batches


def spooled_values(name="x"):
    return [value for found, _, value in points_of(spooled_batches()) if found == name]


def has_ended():
    return any(kind == _END for path in segments() for _, kind, _ in records(path.read_bytes()))


def values(client, run, name="x", **selection):
    return client.history(run, name, **selection).values.tolist()


def lost(client, run):
    """The points, tensors and evaluations in the run's gaps."""
    gaps = client.run(run).gaps
    return tuple(sum(getattr(gap, kind) for gap in gaps) for kind in ("points", "tensors", "evaluations"))
