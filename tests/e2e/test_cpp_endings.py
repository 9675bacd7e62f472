"""The endings and forks that only a C++ job has. tests/conformance has the rest."""

import pytest

from tests.support.cpp_jobs import CppJob, no_core_dump
from tests.support.harness import cli, wait_until
from tests.support.jobs import spool_folders


def values(client, run, name="x"):
    return client.history(run, name).values.tolist()


@pytest.mark.parametrize(
    ("options", "command", "arguments", "status", "state", "message"),
    [
        ({"static": 1}, "exit", {"status": 1}, 1, "failed", "status 1"),
        ({"catch": 1}, "throw", {}, 3, "failed", "an exception"),
        ({}, "close_around", {"unwinding": 1}, 0, "failed", "an exception"),
        ({}, "close_around", {"message": "bad batch"}, 0, "failed", "bad batch"),
    ],
)
def test_however_a_job_ends_its_points_arrive_and_the_run_says_how(
    server, client, run_name, options, command, arguments, status, state, message
):
    with CppJob(server.address, run_name, preexec_fn=no_core_dump, **options) as job:
        job.rows(name="x", rows=50)
        job.send(command, **arguments)
        job.finish(status)
    assert values(client, run_name) == list(range(50))
    [rank] = client.attempts(run_name)[0].ranks
    assert rank.state == state
    assert message in rank.message
    assert spool_folders() == []


def test_a_destroyed_run_has_finished_once_the_process_opens_another_or_goes_on(server, client, run_name):
    with CppJob(server.address, run_name) as job:
        job.scope(run=f"{run_name}-1", server=server.address)
        assert values(client, f"{run_name}-1", "scoped") == [1]
        job.scope(run=f"{run_name}-2", server=server.address)
        assert client.run(f"{run_name}-1").state == "finished"
        wait_until(lambda: client.run(f"{run_name}-2").state == "finished", "the end")


def test_an_exit_in_the_middle_of_logging_leaves_a_gap_of_what_it_cost(server, client, run_name):
    with CppJob(server.address, run_name) as job:
        job.rows(name="x", rows=50)
        assert job.flush() == "OK"
        job.send("exit_in_handler")
        job.finish(130)
    run = client.run(run_name)
    stored = values(client, run_name)
    assert (run.state, stored[:50]) == ("failed", list(range(50)))
    assert len(stored) + sum(gap.points for gap in run.gaps) == 51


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
