"""All spools in one root share one limit, leave room on their disk, and are private."""

import fcntl
import os
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.conformance.clients import CLIENTS, FLOAT32, sync
from tests.conformance.evidence import lost, segments, spooled_batches, spooled_values, values
from tests.support.harness import wait_until
from tests.support.jobs import no_server, spool_folders, tensors_of

WIDTH = 200


def spooled_bytes():
    return sum(path.stat().st_size for path in segments())


def kept(client, run):
    return sum(series.count for series in client.series(run))


def test_ranks_children_and_restarts_share_the_limit_and_what_is_left_out_is_a_gap(
    open_in, own_server, own_client, run_name
):
    limit, logged = 600_000, 0
    own_server.stop()
    for _ in range(2):
        place = {"world_size": 2, "max_spool_bytes": limit, "side_job": True}  # So no start hides another's points.
        ranks = [open_in(language, own_server.address, run_name, rank=r, **place) for r, language in enumerate(CLIENTS)]
        for job in ranks:  # Each child alone would stay within the limit. None of them closes its run.
            job.send("fork", children=3, rows=30, width=WIDTH, ending="_exit")
        for job in ranks:
            logged += int(job.answer().split()[0]) + 3 * 30 * WIDTH + 100 * WIDTH
            job.rows(name="x", rows=100, width=WIDTH)
        for job in ranks:
            job.close(ms=0)
    assert limit / 2 < spooled_bytes() <= limit
    assert all("OUTFEED_MAX_SPOOL_BYTES" in job.stderr for job in ranks)
    own_server.start()
    sync()
    assert 0 < lost(own_client, run_name)[0] == logged - kept(own_client, run_name)
    assert list(Path(os.environ["OUTFEED_SPOOL_DIR"]).iterdir()) == []


def test_what_a_killed_job_had_dropped_or_could_not_spool_is_a_gap(start, own_server, own_client, run_name):
    def tallied():
        [folder] = spool_folders()
        return (folder / "tally").read_bytes()

    own_server.stop()
    job = start(own_server.address, run_name, max_memory_bytes=1 << 20)
    job.limit_files(8192)
    job.rows(name="x", rows=200, width=1000)  # Not one row fits a file.
    counted = b"\x08\xc0\x9a\x0c"  # A Tally of 200,000 points.
    wait_until(lambda: spool_folders() and counted in tallied(), "the tally")
    job.kill()
    own_server.start()
    sync()
    assert 0 < lost(own_client, run_name)[0] == 200_000 - kept(own_client, run_name)
    assert own_client.run(run_name).state == "lost"


def leave_a_spool(open_job, size):
    with no_server() as address:
        open_job(address, "tests/earlier").close(ms=0)
    [folder] = spool_folders()
    with (folder / f"{9:020}.seg").open("wb") as segment:
        segment.truncate(size)
    (folder.parent.parent / f"usage.{os.geteuid()}").unlink()


def test_a_root_that_is_full_costs_a_job_with_a_server_nothing(open_job, server, client, run_name):
    leave_a_spool(open_job, 4 << 30)
    job = open_job(server.address, run_name)
    job.rows(name="x", rows=100)
    job.fork(children=2, rows=20, ending="_exit")
    assert (job.close(), job.stderr) == ("OK", "")
    assert [len(values(client, run_name, name)) for name in ("x", "child0", "child1")] == [100, 20, 20]


def test_once_others_have_half_of_the_room_tensors_are_summarised(open_job, run_name, as_file):
    leave_a_spool(open_job, 2 << 30)
    with no_server() as address:
        job = open_job(address, run_name)
        [folder] = wait_until(lambda: [f for f in spool_folders() if not (f / f"{9:020}.seg").exists()], "the folder")
        for step in range(2):  # A batch is seen a moment before its writer knows what it has found.
            job.log({"x": step})
            wait_until(lambda: len(spooled_batches(folder)) > step, "the spool")  # noqa: B023
        job.tensor(name="w", file=as_file(np.ones(10_000, "f4")), dtype=FLOAT32, shape=[10_000])
        job.close(ms=0)
    assert [record.summary.count for _, record in tensors_of(spooled_batches(folder))] == [10_000]


def test_a_writer_that_is_stopped_with_the_lock_does_not_keep_others_from_spooling(open_job, run_name, tmp_path):
    (tmp_path / "spool").mkdir()
    with no_server() as address, (tmp_path / "spool" / f"usage.{os.geteuid()}").open("w") as usage:
        fcntl.flock(usage, fcntl.LOCK_EX)
        open_job(address, run_name).log({"x": 1})
        wait_until(spooled_values, "the spool")


def test_a_spool_leaves_half_of_a_small_disk(open_job, run_name, tmp_path):
    script = 'mount -t tmpfs -o size=2m small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as holder, no_server() as address:
        if (said := holder.stdout.readline()) != "mounted\n":
            pytest.skip(f"this user may not make a mount namespace: {said}")
        disk = Path(f"/proc/{holder.pid}/root{tmp_path}")
        job = open_job(address, run_name, spool_dir=disk / "spool")
        job.rows(name="x", rows=10)
        wait_until(lambda: list(disk.rglob("*.seg")), "the spool")
        job.rows(name="x", first=10, rows=1500, width=WIDTH)
        assert job.close(ms=0) == job.failure("DATA_LOSS")
        assert "half of the room" in job.stderr
        assert (free := os.statvfs(disk)).f_bavail >= free.f_blocks / 2 - 4


@pytest.mark.parametrize("row", ["   28496   50000   90000", "   28496       0   50000"], ids=["soft", "hard"])
def test_a_spool_leaves_half_of_a_quota(open_job, start, run_name, tmp_path, monkeypatch, row):
    # As quota-tools 4.06 answers for NFS, where it takes only a mount point. This leaves 21 MiB.
    (tmp_path / "quota").write_text(
        '#!/bin/sh\nfor last; do :; done\nmountpoint -q "$last" || exit 1\n'
        'echo "Disk quotas for user someone (uid 1000): "\n'
        'echo "     Filesystem  blocks   quota   limit   grace   files   quota   limit   grace"\n'
        f'echo "{row}              12       0       0"\n'
    )
    (tmp_path / "quota").chmod(0o755)
    leave_a_spool(open_job, 20 << 20)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with no_server() as address:
        job = start(address, run_name)
        job.rows(name="x", rows=10)
        wait_until(lambda: any(0 < path.stat().st_size < 1 << 20 for path in segments()), "the spool")
        job.rows(name="x", first=10, rows=1500, width=WIDTH)
        assert job.close(ms=0) == job.failure("DATA_LOSS")
    assert "half of the room" in job.stderr
    assert spooled_bytes() <= (41 << 20) / 2 + (64 << 10)


def test_no_other_user_can_read_a_spool_whatever_the_umask(start, own_server, run_name, tmp_path):
    before = os.umask(0)
    try:
        job = start(own_server.address, run_name)
    finally:
        os.umask(before)
    job.log({"x": 0})
    assert job.flush() == "OK"
    own_server.stop()
    job.fork(children=1, rows=1, ending="_exit")
    job.close(ms=0)
    paths = [tmp_path / "spool", *(tmp_path / "spool").rglob("*")]
    assert {"header", "progress", "tally", f"usage.{os.geteuid()}"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
