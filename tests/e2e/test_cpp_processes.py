"""The C++ client under launchers, restarts and forks."""

import contextlib
import json

import pytest

import outfeed
from tests.support.cpp_jobs import PROGRAMS, CppJob
from tests.support.harness import cli, wait_until
from tests.support.jobs import spool_folders, spooled_batches


def values(client, run, name, **selection):
    return client.history(run, name, **selection).values.tolist()


@pytest.mark.parametrize("ending", ["_exit", "exit", "close", "query"])
def test_four_forked_workers_log_and_exit_and_nothing_is_doubled(server, client, run_name, ending):
    with CppJob(server.address, run_name) as job:
        job.log({"x": 0})
        assert job.flush() == "OK"
        busy_rows, *statuses = map(int, job.fork(children=4, rows=100, ending=ending).split())
        assert statuses == [0] * 4
        assert job.flush() == "OK"
        for child in range(4):
            assert values(client, run_name, f"child{child}") == list(range(100))
        assert client.run(run_name).state == "running"
        job.finish()
        assert job.stderr == ""
    assert values(client, run_name, "busy") == list(range(busy_rows))
    run = client.run(run_name)
    assert (run.state, run.attempt_count, run.gaps, spool_folders()) == ("finished", 1, [], [])


def test_a_child_that_logs_nothing_sees_a_stop(server, client, run_name):
    with CppJob(server.address, run_name) as job:
        job.log({"x": 0})
        assert job.flush() == "OK"
        job.send("fork", children=1, rows=0, ending="stop")
        client.stop(run_name)
        assert job.answer().split()[1:] == ["0"]


def test_a_child_that_outlives_its_parent_holds_only_its_own_spool(own_server, run_name):
    own_server.stop()
    with CppJob(own_server.address, run_name) as job:
        job.fork(children=1, rows=10, ending="linger")
        wait_until(lambda: len(spool_folders()) == 2, "both spools")
        [child] = [folder for folder in spool_folders() if folder.name != folder.parent.name]
        wait_until(lambda: len(spooled_batches(child)) == 10, "the child's points")
        job.process.kill()
        job.process.wait()
        own_server.start()
        assert [spool["state"] for spool in json.loads(cli(None, "sync", "--json").stdout)] == ["delivered", "in use"]
    wait_until(lambda: cli(None, "sync") and not spool_folders(), "the child's death")
    assert values(outfeed.Client(own_server.address), run_name, "child0") == list(range(10))


@pytest.mark.parametrize("parent", ["open", "closed"])
def test_a_run_opened_after_a_fork_is_delivered_by_the_parent_or_by_sync(server, client, run_name, parent):
    with CppJob(server.address, run_name) as job:
        job.log({"x": 0})
        assert (job.flush() if parent == "open" else job.close()) == "OK"
        assert job.fork(children=1, rows=0, ending="reopen", run=f"{run_name}-2", server=server.address).endswith(" 0")
        job.finish()
        assert ("open the Run before forking" in job.stderr) == (parent == "closed")
    if parent == "closed":
        cli(None, "sync")
    assert values(client, f"{run_name}-2", "reopened") == [1]
    assert client.run(f"{run_name}-2").state == "finished"


@pytest.mark.parametrize("clock", [{}, {"LD_PRELOAD": PROGRAMS / "libclock_ahead.so"}], ids=["same", "hours behind"])
def test_a_restart_hides_stale_steps_whatever_its_clock(server, client, run_name, clock):
    for steps, offset, variables in ((range(5), 0, clock), (range(2, 4), 10, {})):
        with CppJob(server.address, run_name, variables) as job:
            for step in steps:
                job.log({"x": step + offset}, step=step)
            job.finish()
    assert values(client, run_name, "x") == [0, 1, 12, 13]
    assert values(client, run_name, "x", attempt=client.attempts(run_name)[0].id) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("sizes", [(4, 2), (2, 4)])
def test_a_restart_with_another_world_size_supersedes_every_rank(server, client, run_name, sizes):
    for restart, size in enumerate(sizes):
        for rank in range(size):
            torchrun = {
                "RANK": rank,
                "WORLD_SIZE": size,
                "TORCHELASTIC_RUN_ID": "j",
                "TORCHELASTIC_RESTART_COUNT": restart,
            }
            with CppJob(server.address, run_name, torchrun, resume_step=restart or None) as job:
                job.log({"x": restart})
                job.log({"x": restart})
                job.finish()
    assert [(each.id, each.world_size) for each in client.attempts(run_name)] == [("j", sizes[0]), ("j.1", sizes[1])]
    assert values(client, run_name, "x") == [0] * sizes[0] + [1] * 2 * sizes[1]


def test_ranks_are_averaged_by_their_counts_and_a_side_job_joins_none(server, client, run_name):
    for rank, value, count in ((0, 2, 1), (1, 4, 3)):
        with CppJob(server.address, run_name, rank=rank, world_size=2) as job:
            job.log({"x": value}, count=count)
            job.finish()
    with CppJob(server.address, run_name, side_job=1) as job:
        job.log({"y": 1})
        assert job.fail(message="no matter") == "OK"
    assert client.average(run_name) == {"x": 3.5, "y": 1}
    assert (client.run(run_name).state, len(client.attempts(run_name))) == ("finished", 1)


SLURM = {"SLURM_PROCID": 3, "SLURM_NTASKS": 16, "SLURM_STEP_NUM_TASKS": 8, "SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0}


@pytest.mark.parametrize(
    ("variables", "rank", "attempt"),
    [
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, "1/2", None),
        ({"PMI_RANK": 2, "PMI_SIZE": 3}, "2/3", None),
        (SLURM, "3/8", "slurm-77-0"),
        ({**SLURM, "SLURM_RESTART_COUNT": 2}, "3/8", "slurm-77-0-requeue2"),
        ({**SLURM, "SLURM_PTY_PORT": 1}, "3/8", None),
        ({**SLURM, "RANK": 9, "WORLD_SIZE": 32, "TORCHELASTIC_RUN_ID": "none"}, "9/32", "slurm-77-0"),
        ({**SLURM, "OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": "mpi@1"}, "1/2", "mpi@1"),
        ({"NODE_RANK": 0, "LOCAL_RANK": 1, "WORLD_SIZE": 2}, "1/2", None),
        ({"NODE_RANK": 2, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 4, "WORLD_SIZE": 12}, "9/12", None),
        ({"RANK": "-1", "WORLD_SIZE": 4}, "0/0", None),
        ({"RANK": 4, "WORLD_SIZE": 4}, "4/0", None),
    ],
)
def test_the_launcher_gives_the_rank_and_the_attempt(server, client, run_name, variables, rank, attempt):
    with CppJob(server.address, run_name, variables) as job:
        assert job.rank() == rank
        job.finish()
    [found] = client.attempts(run_name)
    assert found.id == attempt if attempt else not found.id.startswith("slurm")


@pytest.mark.parametrize("launcher", ["mpirun under sbatch", "torchrun with unequal restart counts"])
def test_the_nodes_of_one_launch_are_one_attempt_and_each_is_guarded(server, client, run_name, launcher):
    if launcher.startswith("mpirun"):
        nodes = [{"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 3, "SLURM_JOB_ID": 77} for rank in range(3)]
        for far in nodes[1:]:
            far.update(SLURM_STEP_ID=0, SLURM_STEP_NUM_TASKS=2)
    else:
        shared = {"WORLD_SIZE": 3, "TORCHELASTIC_RUN_ID": "j"}
        nodes = [{"RANK": rank, "TORCHELASTIC_RESTART_COUNT": int(rank == 1), **shared} for rank in range(3)]
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(CppJob(server.address, run_name, variables)) for variables in nodes]
        for rank, job in enumerate(jobs):
            job.log({"loss": rank})
            assert job.flush() == "OK"
        assert values(client, run_name, "loss") == [0, 1, 2]
        jobs[2].log({"loss": "nan"})
        for job in jobs:
            assert "on rank 2" in wait_until(job.stop_reason, "the stop")
        assert [len(job.warnings) for job in jobs] == [1, 0, 1]
    assert len(client.attempts(run_name)) == 1


def test_a_rerun_is_told_once_where_the_earlier_run_is(server, client, run_name):
    for value in (1, 2):
        with CppJob(server.address, run_name) as job:
            for _ in range(2):
                job.log({"x": value})
                assert job.flush() == "OK"
            job.finish()
            warnings = job.warnings
    assert [f"{run_name}~1" in warning for warning in warnings] == [True]
    assert (values(client, f"{run_name}~1", "x"), values(client, run_name, "x")) == ([1, 1], [2, 2])
