"""The Python client's delivery of a spool. The input is each of its files in turn, as in spool_fuzz.cc."""

import contextlib
import inspect
import logging
import os
import struct
import sys
import tempfile
import zlib
from pathlib import Path

from outfeed._base.api import messages
from outfeed._base.warner import Warner
from outfeed._spool import folder as folders
from outfeed._spool import records
from outfeed._spool.folder import SpoolFolder, SpoolHeader, UnreadableSpoolError
from outfeed._transport import ingest, uploader
from outfeed._transport.uploader import SpoolDelivery

MARKER = b"\xf5OFR"
WRITER, SERVER, PROGRESS, BATCH, END, TALLY = range(1, 7)


def record(kind, number, payload):
    """By docs/spool.md."""
    fields = MARKER + struct.pack("<IQII", kind, number, len(payload), zlib.crc32(payload))
    return fields + struct.pack("<I", zlib.crc32(fields)) + payload


class Receiver:
    """Stands in for a connection to a server that has all up to `durable`, and that insists on the order."""

    translating_errors = contextlib.nullcontext

    def __init__(self, durable, most_requests):
        self.batches, self.skips, self.end = {}, [], None
        self._durable, self._most_requests = durable, most_requests

    def stream(self, _, requests):
        self._requests = requests
        return self

    def cancel(self):
        pass

    def __iter__(self):
        assert next(self._requests).HasField("hello")
        yield messages.IngestResponse(run_id="run", durable_number=self._durable)
        for turn, request in enumerate(self._requests):
            assert turn < self._most_requests and self.end is None, "the delivery does not end"
            if request.HasField("end"):
                self.end = request.end
            elif request.HasField("skip"):
                assert self._durable + 1 == request.skip.first_number <= request.skip.last_number
                self._durable = request.skip.last_number
                self.skips.append(request.skip)
            else:
                assert (request.part.number, request.part.total_bytes) == (self._durable + 1, len(request.part.data))
                self._durable += 1
                self.batches[self._durable] = request.part.data
            yield messages.IngestResponse(durable_number=self._durable, ended=self.end is not None)


def deliver(root, files, durable):
    """What a server is sent of a dead writer's spool with these files. A number stands for a segment's name."""
    folder = SpoolFolder(root / ("a" * 32) / ("a" * 32))
    folder.path.mkdir(parents=True)
    for name, data in {"header": b"", **files}.items():
        (folder.path / (name if isinstance(name, str) else f"{name:020}.seg")).write_bytes(data)
    with contextlib.suppress(UnreadableSpoolError):
        folder.read_header()
    # A gap may come before each record, and after each segment.
    receiver = Receiver(durable, 3 * sum(data.count(MARKER) + 1 for data in files.values()) + 4)
    SpoolDelivery(folder, SpoolHeader(messages.Writer(), "nowhere:1")).visit(receiver, Warner(""), even_if_alive=False)
    assert receiver.end is not None and not folder.path.exists(), "the delivery does not end"
    return receiver


def repaired(data):
    """Puts right each checksum but those that are 0, which stand for damage."""
    data, at = bytearray(data), -1
    while 0 <= (at := data.find(MARKER, at + 1)) <= len(data) - 28:
        length = int.from_bytes(data[at + 16 : at + 20], "little")
        for place, covered in ((at + 20, slice(at + 28, at + 28 + length)), (at + 24, slice(at, at + 24))):
            if any(data[place : place + 4]):
                struct.pack_into("<I", data, place, zlib.crc32(data[covered]))
    return bytes(data)


def seeds():
    end = messages.End(outcome=1, logged={"points": 3}).SerializeToString()
    header = record(WRITER, 1, messages.Writer(run="fuzz/spool").SerializeToString()) + record(SERVER, 0, b"host:1")
    progress = record(PROGRESS, 0, messages.IngestResponse(run_id="run", durable_number=2).SerializeToString())
    batches = b"".join(record(BATCH, number, b"batch") for number in (1, 2, 3))
    return [header, batches + record(END, 4, end), progress + batches, record(TALLY, 7, end) + batches]


def try_input(root, data):
    data = repaired(data)
    for durable in (0, 2):
        receiver = deliver(root, dict.fromkeys(("header", "progress", "tally", 1, 5), data), durable)
        for number, payload in receiver.batches.items():
            assert record(BATCH, number, payload) in data, "a batch was invented"


def main():
    import atheris  # Only ./run fuzz has it.

    if corpus := os.environ.get("OUTFEED_FUZZ_SEEDS"):
        for index, seed in enumerate(seeds()):
            Path(corpus, f"seed-{index}").write_bytes(seed)
    logging.disable()
    parts = (records, folders, ingest, uploader)
    classes = [member for part in parts for member in vars(part).values() if isinstance(member, type)]
    functions = {
        member for owner in (*parts, *classes) for member in vars(owner).values() if inspect.isfunction(member)
    }
    for function in functions:
        if function.__module__.startswith("outfeed."):
            atheris.instrument_func(function)
    root = Path(tempfile.mkdtemp())  # libFuzzer ends the process itself, and ./run fuzz removes the folder above.
    atheris.Setup(sys.argv, lambda data: try_input(root, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
