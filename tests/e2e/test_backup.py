"""`outfeed backup`, and `outfeed-server restore`."""

import concurrent.futures
import json
import os
import shutil
import stat
import threading

import grpc
import pytest

import outfeed
from tests.support.harness import Server, cli, wait_until
from tests.support.load import Writer
from tests.support.operating import flip_bit, offline, refused_start, store_bytes
from tests.support.wire import Wire


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    with Server(folder / "server") as server:
        Writer("backup/run").write(server, 3, end=True)
        assert "Backed up 1 run (" in cli(server, "backup", "made here", cwd=folder).stdout
    return folder / "made here"


@pytest.fixture
def backup(original, tmp_path):
    return shutil.copytree(original, tmp_path / "backup")


def test_backup_under_load_holds_all_that_was_acknowledged_before_it(own_server, tmp_path):
    Writer("backup/old", rows=20_000).write(own_server, 10, end=True)
    writers = [Writer("backup/live", 0, 10), Writer("backup/live", 1, 2000), Writer("backup/live", 70, tensors=True)]
    stop = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        streams = [pool.submit(writer.stream, own_server, stop, 0.01) for writer in writers]
        try:
            wait_until(lambda: all(writer.acknowledged > 30 for writer in writers), "the load")
            before = [writer.acknowledged for writer in writers]
            made = json.loads(cli(own_server, "--json", "backup", tmp_path / "backup").stdout)
            after = writers[1].acknowledged
            wait_until(lambda: writers[1].acknowledged > after + 5, "logging to go on")
        finally:
            stop.set()
        for stream in streams:
            stream.result()
    assert (made["run_count"], made["bytes"]) == (2, (tmp_path / "backup" / "entries").stat().st_size)
    assert "The backup is whole: 2 runs" in offline("verify", "--backup", tmp_path / "backup")

    restored = Server(tmp_path / "restored")
    assert "Restored 2 runs" in offline("restore", tmp_path / "backup", "--data", restored.data)
    assert "No damage found" in offline("verify", "--data", restored.data)
    with restored:
        assert Writer("backup/old", rows=20_000).check(restored) == 10
        for writer, acknowledged in zip(writers, before, strict=True):
            writer.acknowledged = writer.check(restored, at_least=acknowledged)
            writer.write(restored, 2).check(restored)


def test_backup_is_of_one_moment_however_slowly_it_is_fetched(own_server, tmp_path):
    first = Writer("backup/first", rows=20_000).write(own_server, 20)
    folder = tmp_path / "backup"
    folder.mkdir()
    with Wire(own_server.address) as wire, (folder / "entries").open("wb") as entries:
        token = wire.call("StartBackup").page_token
        first.write(own_server, 1, end=True)
        cli(own_server, "delete", "backup/first", "--purge")
        Writer("backup/second").write(own_server, 1)
        while token:
            page = wire.call("ContinueBackup", page_token=token)
            if page.next_page_token:
                assert wire.call("ContinueBackup", page_token=token) == page
            entries.write(page.data)
            last, token = token, page.next_page_token
        for stale, code in ((last, grpc.StatusCode.NOT_FOUND), (b"x", grpc.StatusCode.INVALID_ARGUMENT)):
            with pytest.raises(grpc.RpcError) as refusal:
                wire.call("ContinueBackup", page_token=stale)
            assert refusal.value.code() == code
    (folder / "backup.json").write_text(json.dumps({field.name: value for field, value in page.summary.ListFields()}))
    wait_until(lambda: store_bytes(own_server) < 500_000, "the space that the backup held")

    restored = Server(tmp_path / "restored")
    offline("restore", folder, "--data", restored.data)
    with restored, outfeed.Client(restored.address) as client:
        assert [run.name for run in client.runs()] == ["backup/first"]
        assert first.check(restored, at_least=20) == 20


def test_job_that_outlives_a_restore_goes_on_and_shows_its_gap(own_server, tmp_path):
    with outfeed.Run("backup/job", server=own_server.address) as run:
        for step in range(3):
            run.log({"loss": 1}, step=step)
            assert run.flush(timeout=60) == (step < 2)
            if step == 0:
                cli(own_server, "backup", tmp_path / "backup")
            if step == 1:
                own_server.stop()
                shutil.rmtree(own_server.data)
                offline("restore", tmp_path / "backup", "--data", own_server.data)
                own_server.start()
    with outfeed.Client(own_server.address) as client, Wire(own_server.address) as wire:
        assert list(client.history("backup/job", "loss").steps) == [0, 2]
        assert [gap.points for gap in wire.call("GetRun", run="backup/job").gaps] == [1]


def test_nothing_is_ever_replaced(server, backup, tmp_path):
    assert "is not empty" in cli(server, "backup", backup, status=1).stderr
    offline("restore", backup, "--data", tmp_path / "data")
    assert "has a store" in offline("restore", backup, "--data", tmp_path / "data", status=1)
    assert "has a store" in offline("restore", backup, "--data", server.data, status=1)


def test_only_its_owner_may_read_a_backup(original):
    assert {stat.S_IMODE(file.stat().st_mode) for file in original.iterdir()} == {0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_store_that_root_restores_belongs_to_the_owner_of_the_data_folder(backup, tmp_path):
    (data := tmp_path / "data").mkdir()
    os.chown(data, 1234, 5678)
    offline("restore", backup, "--data", data)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in data.rglob("*")} == {(1234, 5678)}


def test_interrupted_backup_is_not_restored_and_can_be_made_again(server, backup, tmp_path):
    (backup / "backup.json").rename(backup / "backup.unfinished")
    assert "not a finished backup" in offline("restore", backup, "--data", tmp_path / "data", status=1)
    cli(server, "backup", backup)
    offline("verify", "--backup", backup)


def test_server_does_not_start_empty_after_an_interrupted_restore(backup, tmp_path):
    offline("restore", backup, "--data", tmp_path / "data" / "unfinished")
    assert "did not finish" in refused_start(tmp_path / "data")
    offline("restore", backup, "--data", tmp_path / "data")
    assert "Runs: 1" in offline("verify", "--data", tmp_path / "data")


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda folder: flip_bit(folder / "entries", 5000), "does not match its checksum"),
        (lambda folder: (folder / "entries").write_bytes((folder / "entries").read_bytes()[:-1]), "and should have"),
        (lambda folder: (folder / "entries").unlink(), "No such file"),
        (lambda folder: (folder / "backup.json").write_text('{"format_version": 1, "by'), "cannot be read"),
        (lambda folder: (folder / "backup.json").write_text('{"format_version": 9, "new": 1}'), "format version 9"),
    ],
)
def test_damaged_backup_is_refused(backup, tmp_path, harm, complaint):
    harm(backup)
    assert complaint in offline("verify", "--backup", backup, status=1)
    assert complaint in offline("restore", backup, "--data", tmp_path / "data", status=1)
    assert not (tmp_path / "data").exists()
