"""Every point that the C++ client logs arrives exactly once, whatever fails."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import outfeed
from tests.support.cpp_jobs import CppJob
from tests.support.harness import cli, wait_until
from tests.support.jobs import SOAK, Job, no_server, points_of, spool_folders, spooled_batches, tensors_of
from tests.support.proxy import CuttingProxy


def values(server, run, name="x"):
    with outfeed.Client(server.address) as client:
        return client.history(run, name).values.tolist()


def details(server, run):
    with outfeed.Client(server.address) as client:
        return client.run(run)


def spooled_points():
    return [point for folder in spool_folders() for point in points_of(spooled_batches(folder))]


def sync(*arguments, status=0):
    return json.loads(cli(None, "sync", "--json", *arguments, status=status).stdout)


def leave_a_spool(address, run, batches=3):
    """Logs one point a batch for a server that is not there."""
    with CppJob(address, run) as job:
        for step in range(batches):
            job.log({"x": step})
            job.flush(ms=0)
        assert job.close(ms=0).startswith("DEADLINE_EXCEEDED")
    return max(spool_folders(), key=lambda folder: (folder / "header").stat().st_mtime_ns)


@contextlib.contextmanager
def stopped(server):
    server.stop()
    yield server.address
    server.start()


def by_sync(server, run):
    sync()


def by_next_start(server, run):
    with CppJob(server.address, run, side_job=1) as job:
        assert job.close() == "OK"


def by_python(server, run):
    assert outfeed.Run(run, server.address, side_job=True).close(60)


def test_through_an_outage_logging_goes_on_and_every_point_arrives_once(own_server, run_name):
    rows = 60_000 if SOAK else 500
    with CppJob(own_server.address, run_name) as job:
        job.rows(name="x", rows=100)
        own_server.kill()
        job.rows(name="x", first=100, rows=rows, pause_us=1000)
        assert job.flush(ms=0).startswith("DEADLINE_EXCEEDED")
        own_server.start()
        assert job.flush() == "OK"
        wait_until(lambda: not list(spool_folders()[0].glob("*.seg")), "the spool to empty")
        job.finish()
        assert job.stderr.count("Logging goes on into the spool") in ([1] if SOAK else [0, 1])
    assert values(own_server, run_name) == list(range(100 + rows))
    assert spool_folders() == []


def test_a_frozen_server_holds_up_neither_logging_nor_closing(own_server, run_name):
    with CppJob(own_server.address, run_name) as job:
        job.rows(name="x", rows=1)
        assert job.flush() == "OK"
        own_server.process.send_signal(signal.SIGSTOP)
        try:
            job.rows(name="x", first=1, rows=15_000, width=100)  # More than the sockets hold.
            assert "waits in" in job.close(ms=100)
            job.finish()
        finally:
            own_server.process.send_signal(signal.SIGCONT)
    sync()
    assert values(own_server, run_name, "x/99") == list(range(1, 15_001))
    assert details(own_server, run_name).state == "finished"


@pytest.mark.parametrize("deliver", [by_sync, by_next_start, by_python])
def test_a_killed_job_loses_nothing_and_a_living_one_is_left_alone(own_server, run_name, deliver):
    with stopped(own_server) as address, CppJob(address, run_name) as job:
        job.rows(name="x", rows=100)
        wait_until(lambda: len(spooled_points()) == 100, "the spool")
        assert [spool["state"] for spool in sync()] == ["in use"]
    deliver(own_server, run_name)
    assert values(own_server, run_name) == list(range(100))
    assert (details(own_server, run_name).state, spool_folders()) == ("lost", [])


@pytest.mark.parametrize("deliver", [by_sync, by_next_start])
def test_the_python_clients_spool_is_delivered(own_server, run_name, deliver):
    source = """
        run = outfeed.Run(NAME, config={"lr": 1})
        for step in range(100):
            run.log({"x": step})
        run.log_tensor("w", np.ones(5))
        run.close(0)
    """
    with stopped(own_server) as address, Job(source, address, run_name) as job:
        job.wait()
    deliver(own_server, run_name)
    assert values(own_server, run_name) == list(range(100))
    run = details(own_server, run_name)
    assert (run.state, run.config, run.gaps, spool_folders()) == ("finished", {"lr": 1}, [], [])


@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_every_point_arrives_once_through_cuts_and_kills(own_server, run_name, seed):
    chance, logged = random.Random(seed), 0
    with CuttingProxy(own_server.address, seed, mean_bytes=6000) as proxy:
        while logged < 1500 or min(proxy.cuts["request"], proxy.cuts["acknowledgement"]) < 2:
            with CppJob(proxy.address, run_name, side_job=1) as job:
                for kills_server in chance.sample([True, False, False], 3):
                    rows = chance.randrange(100, 300)
                    job.send("rows", name="x", first=logged, rows=rows, width=4, pause_us=500)
                    logged += rows
                    if kills_server:
                        time.sleep(chance.uniform(0, 0.1))
                        own_server.kill()
                        own_server.start()
                    job.answer()
                time.sleep(1)  # The promise is for what was logged 250 ms before the kill.
        sync("--wait", "1m")
    for name in ("x", "x/1", "x/2", "x/3"):
        assert values(own_server, run_name, name) == list(range(logged))
    assert (details(own_server, run_name).gaps, spool_folders()) == ([], [])


def test_damage_becomes_a_gap_and_a_torn_tail_does_not(own_server, run_name):
    with stopped(own_server) as address:
        [segment] = leave_a_spool(address, run_name, batches=4).glob("*.seg")
    data = bytearray(segment.read_bytes())
    starts = [offset for offset in range(len(data)) if data.startswith(b"\xf5OFR", offset)]
    data[starts[2] - 1] ^= 1
    segment.write_bytes(data[: starts[4] - 1])
    [spool] = sync()
    assert (spool["state"], spool["losses"]) == ("delivered", ["the batch was damaged in the spool"])
    assert values(own_server, run_name) == [0, 2]
    assert [(gap.first_batch, gap.last_batch) for gap in details(own_server, run_name).gaps] == [(2, 2)]


@pytest.mark.parametrize("deliver", [by_sync, by_next_start])
def test_a_replayed_spool_doubles_nothing_and_revives_no_deleted_run(own_server, run_name, tmp_path, deliver):
    with stopped(own_server) as address:
        folder = leave_a_spool(address, run_name)
    shutil.copytree(folder, tmp_path / "copy")
    sync()
    own_server.await_sealing()
    own_server.restart()
    shutil.copytree(tmp_path / "copy", folder)
    deliver(own_server, run_name)
    assert (values(own_server, run_name), spool_folders()) == ([0, 1, 2], [])

    cli(own_server, "delete", run_name)
    shutil.copytree(tmp_path / "copy", folder)
    deliver(own_server, run_name)
    assert spool_folders() == []
    cli(own_server, "history", run_name, "x", status=1)


def test_a_job_whose_run_is_deleted_is_told_once_and_goes_on(server, run_name):
    with CppJob(server.address, run_name) as job:
        job.log({"x": 0})
        assert job.flush() == "OK"
        cli(server, "delete", run_name)
        for _ in range(2):
            job.log({"x": 1})
            assert job.flush().startswith("FAILED_PRECONDITION")
        job.finish()
        [warning] = job.warnings
    assert "deleted" in warning
    assert spool_folders() == []


def test_at_a_limit_raw_tensors_give_way_first_and_drops_are_counted(own_server, run_name, tmp_path):
    limit = 400_000
    np.ones(10_000, "f4").tofile(tmp_path / "w")
    with CppJob(own_server.address, run_name, max_spool_bytes=limit) as job:
        with stopped(own_server):
            job.tensor(name="w", file=tmp_path / "w", dtype=2, shape=[10_000], repeat=20)
            job.rows(name="x", rows=20_000)
            job.flush(ms=0)
            wait_until(lambda: spool_folders() and any(each.dropped.points for each in spooled_batches()), "drops")
            is_raw = [bool(record.tensor.data) for _, record in tensors_of(spooled_batches())]
            assert is_raw == [True] * 4 + [False] * 16
            assert sum(path.stat().st_size for path in spool_folders()[0].glob("*.seg")) <= limit
        assert job.flush().startswith("DATA_LOSS")
        job.log({"later": 1})
        assert job.close() == "OK"
        [warning] = job.warnings
    assert f"spool limit of {limit} bytes" in warning
    dropped = sum(gap.points for gap in details(own_server, run_name).gaps)
    assert 0 < dropped == 20_000 - len(values(own_server, run_name))
    assert outfeed.Client(own_server.address).tensor_stats(run_name)["w"].count == 200_000
    assert values(own_server, run_name, "later") == [1]


def test_a_backlog_far_larger_than_the_memory_limit_waits_on_disk(own_server, run_name):
    with CppJob(own_server.address, run_name, max_memory_bytes=1 << 20) as job:
        with stopped(own_server):
            for first in range(0, 4000, 200):
                job.rows(name="x", first=first, rows=200, width=100)
                job.flush(ms=0)
                wait_until(lambda: spool_folders() and len(spooled_batches()) > first // 200, "the spool")  # noqa: B023
        assert job.close() == "OK"
    assert values(own_server, run_name, "x/99") == list(range(4000))


@pytest.mark.parametrize("limit", ["max_memory_bytes", "max_spool_bytes"])
def test_a_job_that_outruns_the_server_slows_down_and_drops_nothing(server, run_name, limit):
    with CppJob(server.address, run_name, **{limit: 200_000}) as job:
        job.rows(name="x", rows=4000, width=100)
        assert job.close() == "OK"
        assert job.stderr == ""
    assert (values(server, run_name, "x/99"), details(server, run_name).gaps) == (list(range(4000)), [])


def test_at_a_limit_a_frozen_server_holds_the_job_up_only_once(own_server, run_name):
    with CppJob(own_server.address, run_name, max_spool_bytes=200_000) as job:
        assert job.flush() == "OK"
        own_server.process.send_signal(signal.SIGSTOP)
        try:
            job.rows(name="x", rows=4000, width=100)  # It would take hours if each call waited.
        finally:
            own_server.process.send_signal(signal.SIGCONT)
        assert job.close().startswith("DATA_LOSS")
    dropped = sum(gap.points for gap in details(own_server, run_name).gaps)
    assert 0 < dropped == 100 * (4000 - len(values(own_server, run_name)))


def small_files_only():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


@pytest.mark.parametrize("fault", ["no folder", "full"])
def test_without_a_usable_spool_data_waits_in_memory(own_server, run_name, tmp_path, fault):
    if fault == "no folder":
        (tmp_path / "spool").touch()
    own_server.stop()
    with CppJob(own_server.address, run_name, preexec_fn=small_files_only) as job:
        job.rows(name="x", rows=1000)
        wait_until(lambda: job.warnings, "the warning")
        own_server.start()
        assert job.close() == "OK"
        [warning] = job.warnings
    assert "the spool cannot be written" in warning
    assert values(own_server, run_name) == list(range(1000))


def test_closing_with_neither_server_nor_spool_says_that_data_is_lost(run_name, tmp_path):
    (tmp_path / "spool").touch()
    with no_server() as address, CppJob(address, run_name) as job:
        job.log({"x": 1})
        assert job.close(ms=0).startswith("DATA_LOSS")


def test_a_hung_disk_holds_up_neither_logging_nor_delivery_nor_exit(own_server, run_name):
    own_server.stop()
    with CppJob(own_server.address, run_name) as job:
        [folder] = wait_until(spool_folders, "the spool")
        os.mkfifo(folder / f"{1:020}.seg")  # Opening it waits for a reader that never comes.
        job.rows(name="x", rows=100, pause_us=2000)
        own_server.start()
        assert job.close() == "OK"
        job.finish()
    assert values(own_server, run_name) == list(range(100))


def test_a_spool_that_is_deleted_under_the_job_leaves_a_gap_and_is_made_again(own_server, run_name, tmp_path):
    own_server.stop()
    with CppJob(own_server.address, run_name) as job:
        job.log({"x": 0})
        wait_until(lambda: "no Outfeed server answers" in job.flush(ms=0), "the first failure")
        job.log({"x": 0})
        wait_until(lambda: len(spooled_points()) == 2, "the spool")
        shutil.rmtree(spool_folders()[0])
        job.log({"later": 1})
        wait_until(lambda: list(tmp_path.glob("spool/*/*/*.seg")), "a new spool")
        own_server.start()
        assert job.close().startswith("DATA_LOSS")
    assert (values(own_server, run_name, "later"), details(own_server, run_name).gap_count) == ([1], 1)


def test_a_refused_token_is_reported_once_and_the_data_is_kept(run_name):
    tokens = []

    class Refusing(grpc.GenericRpcHandler):
        def service(self, details):
            tokens.append(dict(details.invocation_metadata).get("authorization"))
            return grpc.stream_stream_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is unknown")
            )

    with ThreadPoolExecutor(2) as pool:
        gate = grpc.server(pool, [Refusing()])
        address = f"127.0.0.1:{gate.add_insecure_port('127.0.0.1:0')}"
        gate.start()
        try:
            with CppJob(address, run_name, {"OUTFEED_TOKEN": "s3cret\n"}) as job:
                for step in range(2):
                    job.log({"x": step})
                    assert job.flush().startswith("UNAUTHENTICATED")
                job.finish()
                [warning] = job.warnings
            assert "set OUTFEED_TOKEN" in sync(status=1)[0]["error"]
        finally:
            gate.stop(None).wait()
    assert tokens == ["Bearer s3cret", None]
    assert "the token is unknown" in warning
    assert spooled_points() == [("x", 0, 0), ("x", 1, 1)]
    assert not any(b"s3cret" in path.read_bytes() for path in spool_folders()[0].iterdir())


def test_sync_keeps_what_it_cannot_deliver_and_redirects_only_when_told(server, run_name, tmp_path):
    with no_server() as address:
        leave_a_spool(address, run_name)
        headless = leave_a_spool(address, f"{run_name}-2")
        (headless / "header").write_bytes(b"not a header")
        errors = [spool["error"] for spool in sync("--wait", "1ms", status=1)]
    assert "missing or damaged" in errors[0]
    assert f"no Outfeed server answers at {address}" in errors[1]
    shutil.rmtree(headless)

    assert [spool["state"] for spool in sync("--server", server.address)] == ["for another server"]
    assert sync(tmp_path / "spool", "--server", server.address, "--run", "other/run") == []
    [spool] = sync(tmp_path / "spool", "--server", server.address)
    assert (spool["state"], spool["batches"], values(server, run_name)) == ("delivered", 3, [0, 1, 2])
    assert "nothing to deliver" in cli(None, "sync").stderr
    assert "there is no folder" in cli(None, "sync", tmp_path / "missing", status=1).stderr


if SOAK:

    def test_heartbeats_tell_an_idle_rank_from_a_silent_one(server, run_name):
        with contextlib.ExitStack() as stack:
            ranks = [stack.enter_context(CppJob(server.address, run_name, rank=rank, world_size=2)) for rank in (0, 1)]
            for rank in ranks:
                rank.log({"x": 1})
                assert rank.flush() == "OK"
            ranks[1].process.send_signal(signal.SIGSTOP)
            time.sleep(80)
            [attempt] = details(server, run_name).attempts
        assert [rank.state for rank in attempt.ranks] == ["running", "lost"]
