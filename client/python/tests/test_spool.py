import os
import struct
import zlib

import pytest

from outfeed._base.api import messages
from outfeed._spool.folder import SpoolFolder, SpoolHeader, UnreadableSpoolError
from outfeed._spool.records import Kind, Record, SegmentReader, SegmentWriter, list_segments, write_file

RECORDS = [*(Record(Kind.BATCH, number, bytes([number]) * 10) for number in (1, 2, 3)), Record(Kind.END, 4, b"end")]
RECORD_BYTES = 38


def write(folder, records, segment_bytes=1 << 20):
    writer = SegmentWriter(folder, segment_bytes)
    for record in records:
        writer.append(record)
    writer.close()
    return writer


def read_all(folder):
    reader, records = SegmentReader(folder), []
    while record := reader.read(records[-1].number + 1 if records else 1):
        records.append(record)
        if record.kind == Kind.END:
            break
    return records


@pytest.fixture
def segment(tmp_path):
    write(tmp_path, RECORDS)
    return tmp_path / "00000000000000000001.seg"


@pytest.fixture
def folder(tmp_path):
    created = SpoolFolder(tmp_path / "root" / ("f" * 32) / ("a" * 32))
    created.create(SpoolHeader(messages.Writer(id="a", run="p/r"), "host:1"), sending=True)
    yield created
    created.unlock()


def test_a_record_is_laid_out_as_documented(segment):
    fields = b"\xf5\x4f\x46\x52" + struct.pack("<IQII", 4, 1, 10, zlib.crc32(b"\x01" * 10))
    assert segment.read_bytes()[:RECORD_BYTES] == fields + struct.pack("<I", zlib.crc32(fields)) + b"\x01" * 10


def test_a_tail_torn_at_any_byte_keeps_the_whole_records_and_reports_nothing(segment):
    data = segment.read_bytes()
    for size in range(len(data)):
        segment.write_bytes(data[:size])
        assert read_all(segment.parent) == RECORDS[: size // RECORD_BYTES]


def test_zeros_after_a_loss_of_power_are_a_torn_tail(segment):
    segment.write_bytes(segment.read_bytes()[: 2 * RECORD_BYTES] + bytes(4096))
    assert read_all(segment.parent) == RECORDS[:2]


def test_a_flipped_bit_anywhere_costs_only_its_own_record(segment):
    data = segment.read_bytes()
    for at in range(len(data)):
        segment.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        intact = [record for record in read_all(segment.parent) if record.kind != Kind.LOST]
        assert intact == [record for index, record in enumerate(RECORDS) if index != at // RECORD_BYTES]


@pytest.mark.parametrize("at", [3, 17, 30])
def test_damage_to_the_last_batch_is_reported(tmp_path, at):
    write(tmp_path, RECORDS[:1])
    [(_, path)] = list_segments(tmp_path)
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    assert read_all(tmp_path) == [Record(Kind.LOST, 1)]


def test_a_reader_follows_a_growing_spool_and_can_go_back(tmp_path):
    writer, reader = SegmentWriter(tmp_path, 2 * RECORD_BYTES), SegmentReader(tmp_path)
    for number in range(1, 8):
        assert reader.read(number) is None
        writer.append(record := Record(Kind.BATCH, number, bytes([number]) * 10))
        assert reader.read(number) == record
    writer.close()
    assert [reader.read(number).number for number in (2, 7, 1, 5)] == [2, 7, 1, 5]


def test_records_of_an_unknown_type_are_passed_over(tmp_path):
    write(tmp_path, [RECORDS[0], Record(99, 2, b"new"), *RECORDS[1:]])
    assert read_all(tmp_path) == RECORDS


def test_only_wholly_acknowledged_segments_are_deleted(tmp_path):
    writer = write(tmp_path, RECORDS, segment_bytes=2 * RECORD_BYTES)
    for release in (SpoolFolder(tmp_path).release, writer.release):
        release(1)
        assert read_all(tmp_path) == RECORDS
    for release in (SpoolFolder(tmp_path).release, writer.release):
        release(3)
        assert read_all(tmp_path) == RECORDS[2:]
    assert writer.size == sum(path.stat().st_size for _, path in list_segments(tmp_path))


def test_after_a_full_disk_the_record_goes_to_a_new_segment(tmp_path, monkeypatch):
    def half_then_full(descriptor, buffers):
        os.write(descriptor, b"".join(buffers)[:33])
        raise OSError(28, "No space left on device")

    writer = SegmentWriter(tmp_path, 1 << 20)
    writer.append(RECORDS[0])
    with monkeypatch.context() as patch:
        patch.setattr(os, "writev", half_then_full)
        for _ in range(2):
            with pytest.raises(OSError, match="No space"):
                writer.append(RECORDS[1])
    for record in RECORDS[1:]:
        writer.append(record)
    writer.close()
    assert read_all(tmp_path) == RECORDS


def test_a_folder_is_private_and_locked_until_it_is_released(folder):
    other = SpoolFolder(folder.path)
    assert folder.path.stat().st_mode & 0o777 == 0o700
    assert other.read_header() == SpoolHeader(messages.Writer(id="a", run="p/r"), "host:1")
    assert not other.send_lock.acquire()
    assert not other.write_lock.acquire()
    folder.unlock()
    assert other.send_lock.acquire()
    other.remove()
    assert list(folder.path.parent.parent.iterdir()) == []


def test_a_newer_format_is_refused_by_name(folder):
    write_file(folder.path / "header", Record(Kind.WRITER, 2, b""))
    with pytest.raises(UnreadableSpoolError, match="version 2 and this client reads 1"):
        folder.read_header()


def test_data_without_a_header_is_reported_and_a_damaged_progress_is_absent(folder):
    folder.write_progress(messages.IngestResponse(run_id="id"))
    write(folder.path, RECORDS)
    for name in ("header", "progress"):
        (folder.path / name).write_bytes((folder.path / name).read_bytes()[:-1] + b"?")
    assert folder.read_progress().run_id == ""
    with pytest.raises(UnreadableSpoolError, match="header is damaged"):
        folder.read_header()
