"""Who a writer says that it is, and what becomes of ranks and restarts."""

import math
import signal
import time

import pytest

from tests.conformance.evidence import values
from tests.conformance.fake_server import FakeServer
from tests.support.cpp_jobs import PROGRAMS
from tests.support.harness import wait_until
from tests.support.jobs import SOAK, no_server, spool_folders

SLURM = {"SLURM_PROCID": 3, "SLURM_NTASKS": 16, "SLURM_STEP_NUM_TASKS": 8, "SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0}
TORCHRUN = {"RANK": 2, "WORLD_SIZE": 4, "TORCHELASTIC_RUN_ID": "j", "TORCHELASTIC_RESTART_COUNT": 5}


def points(client, run, name="x"):
    history = client.history(run, name)
    return list(zip(history.steps.tolist(), history.ranks.tolist(), history.values.tolist(), strict=True))


@pytest.mark.parametrize(
    ("variables", "options", "rank", "size", "launch", "restarts"),
    [
        ({}, {}, 0, 0, "", 0),
        (TORCHRUN, {}, 2, 4, "j", 5),
        (TORCHRUN, {"rank": 1, "world_size": 2, "attempt_id": "mine"}, 1, 2, "mine", 5),
        ({**TORCHRUN, "TORCHELASTIC_RUN_ID": "none"}, {}, 2, 4, "", 0),
        ({"TORCHELASTIC_RUN_ID": "a" + "é" * 200}, {}, 0, 0, "a" + "é" * 127, 0),
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, {}, 1, 2, "", 0),
        ({"PMI_RANK": 2, "PMI_SIZE": 3}, {}, 2, 3, "", 0),
        (SLURM, {}, 3, 8, "slurm-77-0", 0),
        ({**SLURM, "SLURM_RESTART_COUNT": 2}, {}, 3, 8, "slurm-77-0-requeue2", 0),
        ({**SLURM, "SLURM_PTY_PORT": 1}, {}, 3, 8, "", 0),
        ({**SLURM, "RANK": 9, "WORLD_SIZE": 32, "TORCHELASTIC_RUN_ID": "none"}, {}, 9, 32, "slurm-77-0", 0),
        ({**SLURM, "OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": "m@1"}, {}, 1, 2, "m@1", 0),
        ({"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 4}, {}, 0, 4, "", 0),
        ({"NODE_RANK": 0, "LOCAL_RANK": 1, "WORLD_SIZE": 2}, {}, 1, 2, "", 0),
        ({"NODE_RANK": 2, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 4, "WORLD_SIZE": 12}, {}, 9, 12, "", 0),
        ({"NODE_RANK": 2, "LOCAL_RANK": 1, "WORLD_SIZE": 12}, {}, 0, 0, "", 0),
        ({"RANK": "-1", "WORLD_SIZE": 4}, {}, 0, 0, "", 0),
        ({"RANK": 4, "WORLD_SIZE": 4}, {}, 4, 0, "", 0),
    ],
    ids=str,
)
def test_the_launcher_gives_the_rank_and_the_launch(open_job, variables, options, rank, size, launch, restarts):
    with FakeServer() as fake:
        job = open_job(fake.address, "a/b", variables, **options)
        assert (job.rank(), job.close()) == (f"{rank}/{size}", "OK")
    writer = fake.streams[0].hello.writer
    assert (writer.rank, writer.world_size, writer.launch_id, writer.restart_count) == (rank, size, launch, restarts)
    assert (writer.run, writer.pid, bool(writer.process_nonce)) == ("a/b", job.process.pid, not options)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("noproject", {}, "project/name"),
        ("/b", {}, "project/name"),
        ("a/", {}, "project/name"),
        ("a/\x1b", {}, "control characters"),
        (b"a/\xff", {}, "512 bytes"),
        ("a/" + "é" * 256, {}, "512 bytes"),
        ("a/b", {"rank": 2, "world_size": 2}, "rank"),
        ("a/b", {"rank": 1 << 20}, "1048575"),
        ("a/b", {"attempt_id": "é" * 128 + "a"}, "at most 256"),
    ],
    ids=range(9),
)
def test_a_name_or_option_that_the_server_would_refuse_fails_the_opening(open_job, name, options, cause):
    with no_server() as address:
        assert cause in open_job(address, name, answer="INVALID_ARGUMENT", **options).opened
    assert spool_folders() == []


def test_the_server_takes_the_longest_name_and_attempt_id_and_the_highest_rank(open_job, server, client, run_name):
    name = run_name.ljust(512, "n")
    assert open_job(server.address, name, attempt_id="é" * 128, rank=(1 << 20) - 1).close() == "OK"
    assert [attempt.id for attempt in client.attempts(name)] == ["é" * 128]
    client.delete(name)


@pytest.mark.parametrize("clock", [{}, {"LD_PRELOAD": PROGRAMS / "libclock_ahead.so"}], ids=["same", "hours behind"])
def test_a_restart_hides_stale_steps_whatever_its_clock(start, open_job, server, client, run_name, clock):
    first = start(server.address, run_name, clock)
    first.rows(name="x", rows=5)
    first.finish()
    second = open_job(server.address, run_name)
    for step in (2, 3):
        second.log({"x": 10 + step}, step=step)
    assert second.close() == "OK"
    assert (values(client, run_name), client.run(run_name).superseded_count) == ([0, 1, 12, 13], 3)
    earlier, later = client.attempts(run_name)
    assert earlier.started < later.started
    assert values(client, run_name, attempt=earlier) == [0, 1, 2, 3, 4]


def test_a_restart_with_another_world_size_supersedes_every_rank(start, server, client, run_name):
    processes = [start(server.address, f"{run_name}-idle", side_job=True) for _ in range(6)]
    for launch, before, after in [("none", 4, 2), ("none", 2, 4), ("j", 4, 2), ("j", 2, 4)]:
        name = f"{run_name}-{launch}-{before}"
        for restart, (ranks, steps) in enumerate([(processes[:before], range(4)), (processes[before:], [2])]):
            torchrun = {"WORLD_SIZE": len(ranks), "TORCHELASTIC_RUN_ID": launch, "TORCHELASTIC_RESTART_COUNT": restart}
            for rank, job in enumerate(ranks):
                assert job.close() == job.open(server.address, name, {"RANK": rank, **torchrun}) == "OK"
                for step in steps:
                    job.log({"loss": restart}, step=step)
            assert {job.close() for job in ranks} == {"OK"}
        attempts = client.attempts(name)
        assert [attempt.world_size for attempt in attempts] == [before, after], name
        assert ([attempt.id for attempt in attempts] == ["j", "j.1"]) == (launch == "j"), name
        kept = [(step, rank, 0) for step in (0, 1) for rank in range(before)]
        assert points(client, name, "loss") == kept + [(2, rank, 1) for rank in range(after)], name


def test_a_job_launched_again_under_the_same_torchrun_id_is_a_new_attempt_and_is_not_stopped(
    start, server, client, run_name
):
    for loss in (math.nan, 2):
        torchrun = {"WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": "fixed"}
        ranks = [start(server.address, run_name, {"RANK": rank, **torchrun}) for rank in range(2)]
        for job in ranks:
            for step in range(20 if math.isnan(loss) else 1):
                job.log({"loss": loss}, step=step)
            job.scope(run=run_name, server=server.address)  # A second writer in one process is no restart.
            assert job.flush() == "OK"
            assert wait_until(job.stop_reason, "the stop") if math.isnan(loss) else not job.stop_reason()
        for job in ranks:
            job.finish()
    assert [attempt.id for attempt in client.attempts(run_name)] == ["fixed", "fixed~2"]
    history = client.history(run_name, "loss")
    assert (history.ranks.tolist(), history.values.tolist(), client.why(run_name)) == ([0, 1], [2, 2], None)


def test_ranks_are_averaged_by_their_counts(open_job, server, client, run_name):
    for rank, value, count in ((0, 2, 1), (1, 4, 3)):
        job = open_job(server.address, run_name, rank=rank, world_size=2)
        job.log({"x": value}, count=count)
        assert job.close() == "OK"
    assert (client.average(run_name), client.average(run_name, rank=1)) == ({"x": 3.5}, {"x": 4})
    charts = client.charts(run_name, "x", split_by_rank=True)
    assert [(chart.rank, chart.buckets[0].mean) for chart in charts] == [(0, 2), (1, 4)]
    assert len(client.attempts(run_name)) == 1


def test_resume_step_hides_every_series_and_a_side_job_hides_nothing(open_job, server, client, run_name):
    job = open_job(server.address, run_name, attempt_id="first")
    for _ in range(5):
        job.log({"x": 1, "rare": 1})
    assert job.close() == "OK"
    job = open_job(server.address, run_name, attempt_id="second", resume_step=3)
    job.log({"x": 2})
    assert job.close() == "OK"
    job = open_job(server.address, run_name, side_job=True)
    job.log({"x": 3}, step=0)
    assert job.fail(message="no matter") == "OK"
    assert client.history(run_name, "rare").steps.tolist() == [0, 1, 2]
    assert sorted(points(client, run_name)) == [(0, 0, 1), (0, 0, 3), (1, 0, 1), (2, 0, 1), (3, 0, 2)]
    details = client.run(run_name)
    assert ([attempt.id for attempt in details.attempts], details.state) == (["first", "second"], "finished")


@pytest.mark.parametrize("launcher", ["mpirun under sbatch", "torchrun with unequal restart counts"])
def test_the_nodes_of_one_launch_are_one_attempt_and_each_is_guarded(start, server, client, run_name, launcher):
    if launcher.startswith("mpirun"):
        nodes = [{"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 3, "SLURM_JOB_ID": 77} for rank in range(3)]
        for far in nodes[1:]:
            far.update(SLURM_STEP_ID=0, SLURM_STEP_NUM_TASKS=2)
    else:
        shared = {"WORLD_SIZE": 3, "TORCHELASTIC_RUN_ID": "j"}
        nodes = [{"RANK": rank, "TORCHELASTIC_RESTART_COUNT": int(rank == 1), **shared} for rank in range(3)]
    jobs = [start(server.address, run_name, variables) for variables in nodes]
    for rank, job in enumerate(jobs):
        job.log({"loss": rank})
        assert job.flush() == "OK"
    assert values(client, run_name, "loss") == [0, 1, 2]
    for _ in range(20):
        jobs[2].log({"loss": math.nan})
    for job in jobs:
        assert "on rank 2" in wait_until(job.stop_reason, "the stop")
    assert [len(job.warnings) for job in jobs] == [1, 0, 1]
    assert len(client.attempts(run_name)) == 1


def test_a_rerun_is_told_once_where_the_earlier_run_is(open_job, server, client, run_name):
    for value in (1, 2):
        job = open_job(server.address, run_name, attempt_id=f"launch {value}")
        for _ in range(2):
            job.log({"x": value})
            assert job.flush() == "OK"
        assert job.close() == "OK"
    assert [f"{run_name}~1" in warning for warning in job.warnings] == [True]
    assert (values(client, f"{run_name}~1"), values(client, run_name)) == ([1, 1], [2, 2])


if SOAK:

    def test_heartbeats_tell_an_idle_rank_from_a_silent_one(start, server, client, run_name):
        ranks = [start(server.address, run_name, rank=rank, world_size=2) for rank in (0, 1)]
        for job in ranks:
            job.log({"x": 1})
            assert job.flush() == "OK"
        ranks[1].process.send_signal(signal.SIGSTOP)
        time.sleep(80)
        [attempt] = client.attempts(run_name)
        assert [rank.state for rank in attempt.ranks] == ["running", "lost"]
