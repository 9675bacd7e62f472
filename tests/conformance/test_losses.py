"""Limits and accidents. Whatever a job logged and the server lacks is a gap, with its true size and cause."""

import math
import shutil
import signal

import numpy as np
import pytest

from tests.conformance.clients import CLIENTS, FLOAT32
from tests.conformance.evidence import has_ended, lost, segments, spooled_batches, spooled_values, values
from tests.support.harness import cli, wait_until
from tests.support.jobs import no_server, spool_folders, tensors_of


def log_durably(job, first, rows, **options):
    job.rows(name="x", first=first, rows=rows, **options)
    assert job.flush() == "OK"
    # What is still in the spool would be sent again.
    wait_until(lambda: spool_folders() and not segments(), "the spool to empty")


def test_at_a_limit_raw_tensors_give_way_first_and_drops_are_counted(
    open_job, own_server, own_client, run_name, as_file
):
    limit = 400_000
    own_server.stop()
    job = open_job(own_server.address, run_name, max_spool_bytes=limit)
    job.tensor(name="w", file=as_file(np.ones(10_000, "f4")), dtype=FLOAT32, shape=[10_000], repeat=20)
    job.rows(name="x", rows=100)
    wait_until(lambda: len(spooled_values()) == 100 and len(tensors_of(spooled_batches())) == 20, "the spool")
    assert [bool(record.tensor.data) for _, record in tensors_of(spooled_batches())] == [True] * 4 + [False] * 16
    job.rows(name="x", first=100, rows=19_900)
    wait_until(lambda: job.flush(ms=0) and any(batch.dropped.points for batch in spooled_batches()), "the drops")
    assert sum(path.stat().st_size for path in segments()) <= limit
    own_server.start()
    assert (job.flush(), job.flush()) == (job.failure("DATA_LOSS"), "OK")
    wait_until(lambda: not segments(), "the spool to empty")
    job.log({"later": 1})
    assert job.close() == "OK"
    cause = job.expects(cpp=f"spool limit of {limit} bytes", python="was full")
    assert [cause in warning for warning in job.warnings] == job.expects(cpp=[True], python=[False, True])
    assert all(cause in gap.reason for gap in own_client.run(run_name).gaps)
    assert 0 < lost(own_client, run_name)[0] == 20_000 - len(values(own_client, run_name))
    assert (own_client.tensor_stats(run_name)["w"].count, values(own_client, run_name, "later")) == (200_000, [1])


def test_a_backlog_far_larger_than_the_memory_limit_waits_on_disk(open_job, own_server, own_client, run_name):
    own_server.stop()
    job = open_job(own_server.address, run_name, max_memory_bytes=1 << 19)
    for first in range(0, 2000, 200):
        job.rows(name="x", first=first, rows=200, width=100)
        wait_until(lambda: sum(len(batch.scalars.steps) for batch in spooled_batches()) == first + 200, "the spool")  # noqa: B023
    own_server.start()
    assert job.close() == "OK"
    assert values(own_client, run_name, "x/99") == list(range(2000))


@pytest.mark.parametrize("limit", ["max_memory_bytes", "max_spool_bytes"])
def test_a_job_that_outruns_the_server_is_slowed_or_told_what_it_lost(open_job, server, client, run_name, limit):
    job = open_job(server.address, run_name, **{limit: 200_000})
    log_durably(job, 0, 1, width=100)
    job.rows(name="x", first=1, rows=1499, width=100)
    closed, dropped, kept = job.close(), lost(client, run_name)[0], values(client, run_name, "x/99")
    assert (dropped, kept) == (100 * (1500 - len(kept)), sorted(set(kept)))
    assert (closed == "OK") == (job.stderr == "") == (dropped == 0)
    assert dropped == 0 or job.expects(cpp=False, python=True)  # No call in Python may wait for the server.


def test_at_a_limit_a_frozen_server_holds_the_job_up_once_at_most(open_job, own_server, own_client, run_name):
    job = open_job(own_server.address, run_name, max_spool_bytes=200_000)
    log_durably(job, 0, 1, width=100)
    own_server.process.send_signal(signal.SIGSTOP)
    try:
        job.rows(name="x", first=1, rows=1499, width=100)  # It would take hours if each call waited.
    finally:
        own_server.process.send_signal(signal.SIGCONT)
    assert job.close() == job.failure("DATA_LOSS")
    assert 0 < lost(own_client, run_name)[0] == 100 * (1500 - len(values(own_client, run_name)))


@pytest.mark.parametrize("noticed_by", ["flush", "close"])
@pytest.mark.parametrize(("fault", "cause", "kept"), [("wiped", "another store", 0), ("restored", "back in time", 30)])
def test_a_server_that_lost_its_data_is_told_how_much_and_gets_the_config_again(
    open_job, own_server, own_client, run_name, tmp_path, fault, cause, kept, noticed_by
):
    job = open_job(own_server.address, run_name, config='{"lr": 1, "seed": 7}', tags=["big"])
    log_durably(job, 0, 30)
    own_server.stop()
    shutil.copytree(own_server.data, tmp_path / "backup")
    own_server.start()
    job.config(json='{"lr": 2}')
    log_durably(job, 30, 0)  # From here on it is connected again, and reads nothing from its spool.
    job.config(json='{"warmup": 7}')
    job.rule(json='{"rule": "non_finite_loss", "action": "off"}')
    job.rows(name="x", first=30, rows=69)
    log_durably(job, 99, 1, elements=2)
    own_server.stop()
    shutil.rmtree(own_server.data)
    if fault == "restored":
        shutil.copytree(tmp_path / "backup", own_server.data)
    job.rows(name="x", first=100, rows=5)
    job.send(noticed_by)
    if noticed_by == "close":  # It ends before the server is back.
        wait_until(has_ended, "the End")
    own_server.start()
    assert job.code() == job.failure("DATA_LOSS")
    if noticed_by == "flush":
        for _ in range(20):
            job.log({"loss": math.nan})
        assert (job.flush(), job.stop_reason(), job.close()) == ("OK", "", "OK")
    size = job.expects(cpp=f"points: {100 - kept},", python="")
    assert any(cause in line and size in line for line in job.warnings)
    run = own_client.run(run_name)
    assert (run.config, run.tags, run.state) == ({"lr": 2, "seed": 7, "warmup": 7}, ["big"], "finished")
    assert any((rule["rule"], rule["action"]) == ("non_finite_loss", "off") for rule in own_client.rules(run_name))
    assert values(own_client, run_name) == [*range(kept), *range(100, 105)]
    assert [(gap.points, gap.tensors, cause in gap.reason) for gap in run.gaps] == [(100 - kept, 1, True)]


def test_sync_blames_the_server_for_what_it_had_acknowledged(open_job, own_server, own_client, run_name):
    def knows_of_the_outage():
        job.send("flush", ms=0)
        return "no Outfeed server answers" in job.answer() or job.outage_warnings

    job = open_job(own_server.address, run_name, config='{"lr": 1}', tags=["big"])
    log_durably(job, 0, 100)
    own_server.stop()
    job.rows(name="x", first=100, rows=5)
    wait_until(knows_of_the_outage, "the job to notice")
    assert job.close(ms=0) == job.failure("DEADLINE_EXCEEDED")
    shutil.rmtree(own_server.data)
    own_server.start()
    assert "another store" in cli(None, "sync").stderr
    assert values(own_client, run_name) == list(range(100, 105))
    assert [(gap.points, "another store" in gap.reason) for gap in own_client.run(run_name).gaps] == [(100, True)]
    assert (own_client.run(run_name).config, own_client.run(run_name).tags) == ({"lr": 1}, ["big"])


def test_a_spool_that_is_deleted_under_the_job_leaves_a_gap_and_is_made_again(
    open_job, own_server, own_client, run_name, tmp_path
):
    own_server.stop()
    job = open_job(own_server.address, run_name)
    for step in range(4):  # Until it knows that the server is away, a client may keep a copy in memory.
        job.log({"x": step})
        wait_until(lambda: step in spooled_values(), "the spool")  # noqa: B023
    shutil.rmtree(tmp_path / "spool")
    job.log({"later": 1})
    wait_until(lambda: spooled_values("later"), "a new spool")
    own_server.start()
    assert job.close() == job.failure("DATA_LOSS")
    assert (values(own_client, run_name, "later"), own_client.run(run_name).gap_count) == ([1], 1)


def test_closing_with_neither_server_nor_spool_says_that_data_is_lost(open_job, run_name, tmp_path):
    (tmp_path / "spool").touch()
    with no_server() as address:
        job = open_job(address, run_name)
        job.log({"x": 1})
        assert job.close(ms=0) == job.failure("DATA_LOSS")
    assert job.expects(cpp="The rest is lost", python="neither the server nor the spool") in job.stderr


def test_what_neither_the_spool_nor_the_server_took_is_a_gap(own_server, own_client, run_name, deliver):
    runs = [f"{run_name}-{language}" for language in CLIENTS]
    own_server.stop()
    for index, (client, run) in enumerate(zip(CLIENTS.values(), runs, strict=True), 1):
        with client(own_server.address, run, max_memory_bytes=1 << 20) as job:
            job.limit_files(8192)
            job.rows(name="x", rows=5)
            wait_until(lambda: len(spooled_values()) >= 5 * index, "the spool")  # noqa: B023
            job.rows(name="x", first=5, rows=1, elements=2000)
            job.rows(name="x", first=6, rows=30_000)
            assert job.fail(message="boom", ms=0).startswith(job.failure("DATA_LOSS"))
            job.finish()
    own_server.start()
    for spool in deliver(own_server, runs) or ():
        assert ["could not be written" in loss for loss in spool["losses"]] == [True]
    for run in runs:
        kept = values(own_client, run)
        assert (kept[:5], lost(own_client, run)) == ([0, 1, 2, 3, 4], (30_006 - len(kept), 1, 0))
        assert any("could not be written, and the server was away" in gap.reason for gap in own_client.run(run).gaps)
        assert [(attempt.state, attempt.failure) for attempt in own_client.attempts(run)] == [("failed", "boom")]
    assert spool_folders() == []
