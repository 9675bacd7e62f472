"""A disk that really is full: a small tmpfs in a mount namespace of its own."""

import contextlib
import errno
import json
import os
import subprocess
import urllib.request
from pathlib import Path

import grpc
import numpy as np
import pytest

import outfeed
from tests.support.harness import Server, cli, wait_until
from tests.support.jobs import Job
from tests.support.load import Writer
from tests.support.operating import offline, storage, store_bytes
from tests.support.wire import Wire

MIB = 1 << 20


@pytest.fixture
def disk(tmp_path):
    """The folder of a 32 MiB file system. It goes when its holder's input closes, however the test ends."""
    mount = tmp_path / "disk"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=32m small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if (said := holder.stdout.readline()) != "mounted\n":
            pytest.skip(f"this user may not make a mount namespace: {said}")
        yield Path(f"/proc/{holder.pid}/root{mount}")


@pytest.fixture
def cramped(disk, tmp_path):
    server = Server(tmp_path / "server")
    server.data = disk / "data"
    with server:
        yield server


def fill(path):
    """Takes every last byte, as another program might."""
    with path.open("ab", buffering=0) as file, pytest.raises(OSError) as failure:
        while True:
            file.write(bytes(MIB))
    assert failure.value.errno == errno.ENOSPC


def write_until_refused(server, writer):
    with pytest.raises(grpc.RpcError) as refusal:
        writer.write(server, 1000)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "disk is full" in refusal.value.details()


def make_a_write_fail(server, run):
    # Small records are let through, so these meet the disk itself.
    with Wire(server.address) as wire, pytest.raises(grpc.RpcError, match="No space left on device"):
        for letter in "abc":
            wire.call("StopRun", run=run, reason=letter * 4000)


def takes_batches(server):
    return storage(server)["refusal"] is None


def grow_large_run(server, size):
    """Its journal fills the disk again and again, and each time the server makes room by sealing it."""
    writer = Writer("disk/large", rows=20_000)
    while storage(server)["run_bytes"] < size:
        wait_until(lambda: takes_batches(server), "sealed batches to make room")
        with contextlib.suppress(grpc.RpcError):
            writer.write(server, 10, end=True)
    return writer


def test_store_that_outgrows_its_disk_goes_on_once_a_run_is_deleted(cramped, tmp_path):
    kept = Writer("disk/kept").write(cramped, 3, end=True)
    large = grow_large_run(cramped, 12 * MIB)
    write_until_refused(cramped, large)
    kept.check(cramped)
    large.check(cramped)
    assert "disk/large" in cli(cramped, "storage").stdout.splitlines()[1]
    cli(cramped, "backup", tmp_path / "backup")

    cli(cramped, "delete", "disk/large")
    wait_until(lambda: store_bytes(cramped) < MIB and takes_batches(cramped), "the space to come back")
    kept.write(cramped, 3).check(cramped)


def test_deleted_runs_give_way_oldest_first_before_any_batch_is_refused(cramped, disk):
    def deleted():
        return [run["name"] for run in json.loads(cli(cramped, "--json", "deleted").stdout)]

    for name in ("disk/older", "disk/newer"):
        Writer(name, rows=20_000).write(cramped, 10, end=True)
    cramped.restart()
    for name in ("disk/older", "disk/newer"):
        cli(cramped, "delete", name)
    # Three reserves are 24 MiB here, and batches are refused below 12.
    assert storage(cramped)["free_bytes"] > 24 * MIB and deleted() == ["disk/older", "disk/newer"]
    (disk / "checkpoint").write_bytes(bytes(storage(cramped)["free_bytes"] - 24 * MIB + MIB // 2))
    wait_until(lambda: "purged the deleted run" in cramped.log.read_text(), "a deleted run to go")
    assert "disk/older" in cramped.log.read_text().partition("purged the deleted run")[2].splitlines()[0]
    with (disk / "checkpoint").open("ab") as file:
        file.write(bytes(6 * MIB))
    wait_until(lambda: deleted() == [], "the other to go")
    Writer("disk/job").write(cramped, 3).check(cramped)
    assert "refuses writes" not in cramped.log.read_text()


def test_job_keeps_its_spool_while_another_program_fills_the_disk(cramped, disk, tmp_path):
    source = """
    with outfeed.Run(NAME) as run:
        for part in range(2):
            for step in range(1000 * part, 1000 * part + 1000):
                run.log({"loss": step / 3}, step=step)
            print(run.flush(timeout=[100, 1][part]))
            input()
        print(run.flush(timeout=100))
    """
    with Job(source, cramped.address, "disk/job") as job, outfeed.Client(cramped.address) as client:
        assert job.line() == "True"
        fill(disk / "checkpoint")
        job.resume()
        assert job.line() == "False"
        wait_until(lambda: "disk is full" in job.stderr, "the job to say why")
        assert list((tmp_path / "spool").rglob("*.seg"))
        assert len(client.history("disk/job", "loss").steps) == 1000
        assert "disk is full" in cli(cramped, "storage").stdout
        assert urllib.request.urlopen(f"http://{cramped.http}/readyz", timeout=60).status == 200

        (disk / "checkpoint").unlink()
        job.resume()
        assert job.line() == "True"
        job.wait()
        np.testing.assert_array_equal(client.history("disk/job", "loss").values, np.arange(2000) / 3)


def test_run_can_be_deleted_with_no_byte_free_even_after_a_crash(cramped, disk):
    kept = Writer("disk/kept").write(cramped, 3)
    grow_large_run(cramped, 7 * MIB)
    cramped.restart()
    wait_until(lambda: takes_batches(cramped), "room")
    kept.write(cramped, 30)
    wait_until(lambda: (cramped.data / "reserve").stat().st_size == 8 * MIB, "the reserve")
    fill(disk / "checkpoint")
    make_a_write_fail(cramped, "disk/kept")
    assert "No space left on device" in cli(cramped, "rename", "disk/kept", "disk/other", status=1).stderr
    kept.check(cramped)

    cramped.kill()
    fill(disk / "checkpoint")
    cramped.start()
    kept.check(cramped)
    write_until_refused(cramped, kept)
    cli(cramped, "delete", "disk/large")
    wait_until(lambda: takes_batches(cramped), "the space to come back")
    kept.write(cramped, 3).check(cramped)
    assert [run["name"] for run in json.loads(cli(cramped, "--json", "runs").stdout)] == ["disk/kept"]
    cramped.stop()
    assert "No damage found" in offline("verify", "--data", cramped.data)


def test_backup_that_does_not_fit_leaves_nothing(own_server, disk):
    Writer("disk/run", rows=20_000).write(own_server, 2)
    fill(disk / "checkpoint")
    assert "No space left on device" in cli(own_server, "backup", disk / "backup", status=1).stderr
    assert not list((disk / "backup").iterdir())


def test_log_that_shrank_during_a_failure_is_noticed_on_recovery(cramped, disk):
    Writer("disk/run", rows=100).write(cramped, 20)
    fill(disk / "checkpoint")
    make_a_write_fail(cramped, "disk/run")
    for log in (cramped.data / "store").glob("*.log"):
        os.truncate(log, log.stat().st_size // 2)
    (disk / "checkpoint").unlink()
    wait_until(lambda: "refuses writes: the store is damaged" in cramped.log.read_text(), "the damage to be named")
    assert "the store is damaged" in cli(cramped, "runs", status=1).stderr
