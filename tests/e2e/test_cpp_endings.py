"""However a C++ job ends, its points arrive and its run says how."""

import json
import signal

import pytest

import outfeed
from tests.support.cpp_jobs import CppJob, no_core_dump
from tests.support.harness import cli, wait_until
from tests.support.jobs import spool_folders


def values(client, run, name="x"):
    return client.history(run, name).values.tolist()


def ending(client, run):
    [rank] = client.attempts(run)[0].ranks
    return rank.state, rank.message


@pytest.mark.parametrize(
    ("options", "command", "arguments", "status", "state", "message"),
    [
        ({}, "exit", {"status": 0}, 0, "finished", ""),
        ({}, "exit", {"status": 7}, 7, "failed", "status 7"),
        ({"static": 1}, "exit", {"status": 1}, 1, "failed", "status 1"),
        ({}, "return", {"status": 0}, 0, "finished", ""),
        ({}, "return", {"status": 1}, 1, "failed", "status 1"),
        ({}, "throw", {"message": "out of memory"}, -signal.SIGABRT, "failed", "uncaught exception: out of memory"),
        ({"catch": 1}, "throw", {}, 3, "failed", "an exception"),
        ({}, "close_around", {"unwinding": 1}, 0, "failed", "an exception"),
        ({}, "close_around", {"message": "bad batch"}, 0, "failed", "bad batch"),
        ({}, "fail", {"message": b"diverged \xff"}, 0, "failed", "diverged \ufffd"),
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


def test_the_rank_that_failed_first_is_the_cause_although_it_is_heard_last(own_server, run_name):
    own_server.stop()
    with CppJob(
        own_server.address,
        run_name,
        {"OUTFEED_SPOOL_DIR": own_server.folder / "far"},
        rank=2,
        world_size=3,
        attempt_id="a",
    ) as first:
        first.log({"x": 2})
        first.fail(message="out of memory", ms=0)
    own_server.start()
    for rank in (0, 1):
        with CppJob(own_server.address, run_name, rank=rank, world_size=3, attempt_id="a") as job:
            job.log({"x": rank})
            assert job.fail(message="NCCL error") == "OK"
    cli(None, "sync", own_server.folder / "far")
    shown = json.loads(cli(own_server, "show", run_name, "--json").stdout)
    assert (shown["failed_rank"], shown["failure"]) == (2, "out of memory")
    assert "First to fail  rank 2\nCause          out of memory\n" in cli(own_server, "show", run_name).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_loses_nothing_and_the_process_dies_of_it(server, client, run_name, number):
    with CppJob(server.address, run_name) as job:
        job.send("count")
        steps = [int(job.answer()) for _ in range(100)]
        job.process.send_signal(number)
        steps += map(int, job.process.stdout)
        job.finish(-number)
        assert job.stderr == ""
    cli(None, "sync")  # On a machine so busy that the job could not wait for the server.
    assert values(client, run_name) in (steps, [*steps, len(steps)])  # It may die between logging and printing.
    assert ending(client, run_name) == ("stopped", f"the process received {number.name}")


@pytest.mark.parametrize(("command", "answer"), [("hang", "hanging"), ("spin", "spinning")])
def test_a_job_that_is_stuck_dies_of_sigterm_and_a_second_one_loses_nothing(own_server, run_name, command, answer):
    own_server.stop()
    with CppJob(own_server.address, run_name, close_ms=200, max_spool_bytes=1 << 20) as job:
        job.rows(name="x", rows=50)
        assert getattr(job, command)() == answer
        for _ in range(2):
            job.process.terminate()
        job.finish(-signal.SIGTERM)
    own_server.start()
    cli(None, "sync")
    with outfeed.Client(own_server.address) as client:
        assert (values(client, run_name), client.run(run_name).state) == (list(range(50)), "stopped")


@pytest.mark.parametrize("installed", ["before", "after"])
@pytest.mark.parametrize(
    ("then", "status", "state"),
    [
        ("return", 0, "stopped"),
        ("chain", 0, "stopped"),
        ("exit", 143, "stopped"),
        ("raise", -signal.SIGTERM, "stopped"),
        ("_exit", 143, "lost"),
    ],
)
def test_the_jobs_own_handler_runs_and_has_the_say(server, client, run_name, installed, then, status, state):
    with CppJob(server.address, run_name, handler=then if installed == "before" else None) as job:
        if installed == "after":
            job.handler(then=then)
        job.rows(name="x", rows=1)
        assert job.flush() == "OK"
        wait_until(spool_folders, "the spool")
        job.rows(name="x", first=1, rows=49)
        job.process.terminate()
        assert job.answer() == "handled"
        if status == 0:
            job.log({"checkpoint": 1})
            assert job.close() == "OK"
            assert values(client, run_name, "checkpoint") == [1]
        job.finish(status)
    cli(None, "sync")
    assert (values(client, run_name), client.run(run_name).state) == (list(range(50)), state)


def test_sigterm_stays_ignored_if_it_was(server, client, run_name):
    with CppJob(server.address, run_name, handler="ignore") as job:
        job.process.terminate()
        job.log({"x": 1})
        job.finish()
    assert ending(client, run_name) == ("finished", "")


def test_a_forked_child_dies_of_sigterm_alone(server, client, run_name):
    with CppJob(server.address, run_name) as job:
        assert job.fork(children=1, rows=10, ending="sigterm").split()[1] == str(signal.SIGTERM.value)
        job.finish()
    assert (values(client, run_name, "child0"), client.run(run_name).state) == (list(range(10)), "finished")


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
