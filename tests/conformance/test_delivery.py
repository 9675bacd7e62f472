"""Every point arrives exactly once, whatever fails."""

import contextlib
import os
import random
import shutil
import signal
import time

import pytest

import outfeed
from tests.conformance.clients import CLIENTS, sync
from tests.conformance.evidence import records, segments, spooled_batches, spooled_values, values
from tests.support.harness import cli, wait_until
from tests.support.jobs import SOAK, no_server, spool_folders
from tests.support.proxy import CuttingProxy


def leave_spools(open_in, server, run_name, batches):
    """Each client logs one point a batch, and a tensor, while the server is down. Gives the names of their runs."""
    server.stop()
    for language in CLIENTS:
        job = open_in(language, server.address, f"{run_name}-{language}", config='{"lr": 1}')
        for step in range(batches):
            before = len(spooled_values())
            job.rows(name="x", first=step, rows=1, elements=None if step else 5)
            wait_until(lambda: len(spooled_values()) > before, "the spool")  # noqa: B023
        assert job.close(ms=0) == job.failure("DEADLINE_EXCEEDED")
    server.start()
    return [f"{run_name}-{language}" for language in CLIENTS]


def test_through_an_outage_logging_goes_on_and_every_point_arrives_once(open_job, own_server, own_client, run_name):
    rows = 60_000 if SOAK else 500
    job = open_job(own_server.address, run_name)
    job.rows(name="x", rows=100)
    own_server.kill()
    job.rows(name="x", first=100, rows=rows, pause_us=1000)
    assert job.flush(ms=0) == job.failure("DEADLINE_EXCEEDED")
    if SOAK or job.expects(python=True, cpp=False):  # C++ says nothing for 3 s.
        wait_until(lambda: job.outage_warnings, "the warning")
    own_server.start()
    assert job.flush() == "OK"
    wait_until(lambda: not segments(), "what is acknowledged to leave the spool")
    assert (job.close(), job.warnings, job.outage_warnings <= 1) == ("OK", [], True)
    assert (values(own_client, run_name), spool_folders()) == (list(range(100 + rows)), [])


def test_a_frozen_server_holds_up_neither_logging_nor_closing_nor_exit(start, own_server, own_client, run_name):
    job = start(own_server.address, run_name)
    assert job.flush() == "OK"
    job.rows(name="x", rows=1)
    assert job.flush() == "OK"
    own_server.process.send_signal(signal.SIGSTOP)
    try:
        began = time.monotonic()
        job.rows(name="x", first=1, rows=20, elements=1 << 17)  # More than the sockets hold.
        assert job.close(ms=100) == job.failure("DEADLINE_EXCEEDED")
        job.finish()
        assert time.monotonic() - began < 15  # gRPC alone would notice after 20 s.
    finally:
        own_server.process.send_signal(signal.SIGCONT)
    assert "outfeed sync" in job.stderr
    sync()
    assert (values(own_client, run_name), own_client.run(run_name).state) == (list(range(21)), "finished")
    assert own_client.tensor_stats(run_name)["x/tensor"].count == 20 << 17


@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_every_point_arrives_once_through_cuts_and_kills(start, own_server, own_client, run_name, seed):
    def is_safe(name, count):
        with contextlib.suppress(outfeed.Error):
            return count - 1 in spooled_values(name) or len(values(own_client, run_name, name)) >= count
        return False

    chance, promised = random.Random(seed), {}
    with CuttingProxy(own_server.address, seed, mean_bytes=40_000) as proxy:
        while len(promised) < 3 or min(proxy.cuts["request"], proxy.cuts["acknowledgement"]) < 3:
            name = f"life {len(promised)}"
            job, promised[name] = start(proxy.address, run_name, side_job=True), 0
            for kills_server in chance.sample([True, False, False], 3):
                rows = chance.randrange(100, 300)
                job.send("rows", name=name, first=promised[name], rows=rows, elements=100, pause_us=500)
                promised[name] += rows
                if kills_server:
                    time.sleep(chance.uniform(0, 0.1))
                    own_server.kill()
                    own_server.start()
                job.answer()
            wait_until(lambda: is_safe(name, promised[name]), "the spool or the server")  # noqa: B023
            job.send("rows", name=name, first=promised[name], rows=10**6, elements=100, pause_us=500)
            time.sleep(chance.uniform(0, 0.1))
            job.kill()
        own_server.kill()
        own_server.start()
        sync("--wait", "1m")
    stats = own_client.tensor_stats(run_name)
    for name, count in promised.items():
        found, tensors = values(own_client, run_name, name), stats[f"{name}/tensor"]
        assert found == list(range(max(count, len(found))))
        assert len(found) - 1 <= tensors.records == tensors.last_step + 1 <= len(found)
    assert (own_client.run(run_name).gaps, spool_folders()) == ([], [])


def test_a_killed_job_loses_nothing_and_a_living_one_is_left_alone(own_server, own_client, run_name, deliver):
    runs = [f"{run_name}-{language}" for language in CLIENTS]
    own_server.stop()
    with contextlib.ExitStack() as stack:
        for client, run in zip(CLIENTS.values(), runs, strict=True):
            stack.enter_context(client(own_server.address, run)).rows(name="x", rows=100)
        wait_until(lambda: len(spooled_values()) == 100 * len(runs), "the spools")
        assert [spool["state"] for spool in sync()] == ["in use"] * len(runs)
    own_server.start()
    deliver(own_server, runs)
    for run in runs:
        assert (values(own_client, run), own_client.run(run).state) == (list(range(100)), "lost")
    assert spool_folders() == []


def test_the_next_start_delivers_only_spools_of_its_own_run_and_server(open_job, own_server, own_client, run_name):
    own_server.stop()
    with no_server() as elsewhere:
        for index, place in enumerate([(elsewhere, run_name), (own_server.address, "other/run")]):
            open_job(*place).log({"x": index})
        job = open_job(own_server.address, run_name)
        job.log({"x": 2}, step=0)
        job.close(ms=0)
    own_server.start()
    job = open_job(own_server.address, run_name, attempt_id="next")
    job.log({"x": 3}, step=1)
    assert job.close() == "OK"
    assert (values(own_client, run_name), sorted(spooled_values())) == ([2, 3], [0, 1])


def test_sync_keeps_what_it_cannot_deliver_and_redirects_only_when_told(open_job, server, client, run_name, tmp_path):
    with no_server() as address:
        open_job(address, "without/header").close(ms=0)
        [headless] = spool_folders()
        (headless / "header").write_bytes(b"not a header")
        job = open_job(address, run_name)
        job.rows(name="x", rows=3)
        job.close(ms=0)
        errors = [spool["error"] for spool in sync("--wait", "1ms", status=1)]
    assert "missing or damaged" in errors[0]
    assert f"no Outfeed server answers at {address}" in errors[1]
    shutil.rmtree(headless)

    batches = len(spooled_batches())
    assert [spool["state"] for spool in sync("--server", server.address)] == ["for another server"]
    assert sync(tmp_path / "spool", "--server", server.address, "--run", "other/run") == []
    [spool] = sync(tmp_path / "spool", "--server", server.address)
    assert (spool["state"], spool["batches"], values(client, run_name)) == ("delivered", batches, [0, 1, 2])
    assert "nothing to deliver" in cli(None, "sync").stderr
    assert "there is no folder" in cli(None, "sync", tmp_path / "missing", status=1).stderr


def test_damage_becomes_a_gap_and_a_torn_tail_does_not(open_in, own_server, own_client, run_name, deliver):
    runs = leave_spools(open_in, own_server, run_name, batches=5)
    damaged = []
    for segment in segments():
        data = bytearray(segment.read_bytes())
        *batches, _ = [offset for offset, _, _ in records(bytes(data))]
        data[batches[-3] - 1] ^= 1  # The last byte of the batch of step 1.
        damaged.append(len(batches) - 3)
        segment.write_bytes(data[: batches[-1] + 30])
    said = deliver(own_server, runs)
    if said:
        assert [spool["losses"] for spool in said] == [["the batch was damaged in the spool"]] * len(runs)
    for run in runs:
        details = own_client.run(run)
        [gap] = details.gaps
        assert (values(own_client, run), details.state) == ([0, 2, 3], "lost")
        assert (gap.last_batch, gap.attempt) == (gap.first_batch, details.attempts[0].id)
        damaged.remove(gap.first_batch)


def test_a_replayed_spool_doubles_nothing_and_revives_no_deleted_run(
    open_in, own_server, own_client, run_name, tmp_path, deliver
):
    def replay():
        shutil.copytree(tmp_path / "copy", tmp_path / "spool", dirs_exist_ok=True)
        deliver(own_server, runs)
        assert spool_folders() == []

    runs = leave_spools(open_in, own_server, run_name, batches=3)
    shutil.copytree(tmp_path / "spool", tmp_path / "copy")
    replay()
    own_server.await_sealing()
    own_server.restart()
    replay()
    for run in runs:
        details = own_client.run(run)
        assert (details.state, details.config, details.gaps) == ("finished", {"lr": 1}, [])
        assert (values(own_client, run), own_client.tensor_stats(run)["x/tensor"].count) == ([0, 1, 2], 5)
        own_client.delete(run)
    replay()
    assert not any(map(own_client.series, own_client.runs()))


@pytest.mark.parametrize("fault", ["no folder", "full"])
def test_without_a_usable_spool_data_waits_in_memory(start, own_server, own_client, run_name, tmp_path, fault):
    if fault == "no folder":
        (tmp_path / "spool").touch()
    own_server.stop()
    job = start(own_server.address, run_name)
    job.limit_files(2000)
    job.rows(name="x", rows=1000)
    wait_until(lambda: job.warnings, "the warning")
    own_server.start()
    assert job.close() == "OK"
    assert ["OUTFEED_SPOOL_DIR" in warning for warning in job.warnings] == [True]
    assert values(own_client, run_name) == list(range(1000))


def test_a_hung_disk_holds_up_neither_logging_nor_delivery_nor_exit(start, own_server, own_client, run_name):
    own_server.stop()
    job = start(own_server.address, run_name)
    [folder] = wait_until(spool_folders, "the spool")
    os.mkfifo(folder / f"{1:020}.seg")  # Opening it waits for a reader that never comes.
    job.rows(name="x", rows=100, pause_us=2000)
    own_server.start()
    assert job.close() == "OK"
    job.finish()
    assert values(own_client, run_name) == list(range(100))
