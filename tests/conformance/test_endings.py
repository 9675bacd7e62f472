"""However a job ends, its points arrive, its run says how, and it ends as it would without a run."""

import json
import signal

import pytest

from tests.conformance.clients import sync
from tests.conformance.evidence import values
from tests.support.harness import cli, wait_until
from tests.support.jobs import spool_folders


def ending(client, run):
    [rank] = client.attempts(run)[0].ranks
    return rank.state, rank.message


@pytest.mark.parametrize(
    ("command", "arguments", "state", "cpp", "python"),
    [
        ("return", {"status": 0}, "finished", (0, ""), (0, "")),
        ("exit", {"status": 0}, "finished", (0, ""), (0, "")),
        ("exit", {"status": 7}, "failed", (7, "the process exited with status 7"), (7, "SystemExit: 7")),
        ("return", {"status": 1}, "failed", (1, "the process exited with status 1"), (1, "SystemExit: 1")),
        ("throw", {"message": "oom"}, "failed", (-signal.SIGABRT, "uncaught exception: oom"), (1, "RuntimeError: oom")),
        ("fail", {"message": b"diverged \xff"}, "failed", (0, "diverged \ufffd"), (0, r"diverged \udcff")),
    ],
    ids=["return 0", "exit 0", "exit 7", "return 1", "exception", "fail"],
)
def test_a_jobs_points_arrive_and_its_run_says_how_it_ended(
    start, server, client, run_name, command, arguments, state, cpp, python
):
    job = start(server.address, run_name)
    status, message = job.expects(cpp=cpp, python=python)
    job.rows(name="x", rows=50)
    job.send(command, **arguments)
    job.finish(status)
    assert "outfeed:" not in job.stderr
    assert (values(client, run_name), ending(client, run_name)) == (list(range(50)), (state, message))
    assert spool_folders() == []


def test_the_rank_that_failed_first_is_the_cause_although_it_is_heard_last(open_job, own_server, run_name, tmp_path):
    launch = {"world_size": 3, "attempt_id": "a"}
    own_server.stop()
    job = open_job(own_server.address, run_name, spool_dir=tmp_path / "far", rank=2, **launch)
    job.log({"x": 2})
    job.fail(message="out of memory", ms=0)
    own_server.start()
    for rank in (0, 1):
        job = open_job(own_server.address, run_name, rank=rank, **launch)
        job.log({"x": rank})
        assert job.fail(message="NCCL error") == "OK"
    sync(tmp_path / "far")
    shown = json.loads(cli(own_server, "show", run_name, "--json").stdout)
    assert (shown["failed_rank"], shown["failure"]) == (2, "out of memory")
    assert "First to fail  rank 2\nCause          out of memory\n" in cli(own_server, "show", run_name).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_loses_nothing_and_the_process_dies_of_it(start, server, client, run_name, number):
    job = start(server.address, run_name)
    job.send("count")
    steps = [int(job.answer()) for _ in range(100)]
    job.process.send_signal(number)
    steps += map(int, job.process.stdout)
    job.finish(-number)
    in_python = "KeyboardInterrupt" if number == signal.SIGINT else "SIGTERM"
    assert job.warnings[-1:] == job.expects(cpp=[], python=[in_python] * (number == signal.SIGINT))
    sync()  # On a machine so busy that the job could not wait for the server.
    assert values(client, run_name) in (steps, [*steps, len(steps)])  # It may die between logging and printing.
    message = job.expects(cpp=f"the process received {number.name}", python=in_python)
    assert ending(client, run_name) == ("stopped", message)


def test_stuck_jobs_without_a_server_die_of_sigterm_and_a_second_one_loses_nothing(
    start, own_server, own_client, run_name
):
    own_server.stop()
    jobs = {}
    for command in ("hang", "spin"):
        job = jobs[command] = start(own_server.address, f"{run_name}-{command}", close_ms=200, max_spool_bytes=1 << 20)
        job.rows(name="x", rows=50)
        assert getattr(job, command)() in ("hanging", "spinning")
        for _ in range(2):
            job.process.terminate()
    for job in jobs.values():
        job.finish(-signal.SIGTERM)
    own_server.start()
    sync()
    for run in (f"{run_name}-{command}" for command in jobs):
        assert (values(own_client, run), own_client.run(run).state) == (list(range(50)), "stopped")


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
def test_the_jobs_own_handler_runs_and_has_the_say(start, server, client, run_name, installed, then, status, state):
    job = start(server.address, run_name, handler=then if installed == "before" else None)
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
    sync()
    assert (values(client, run_name), client.run(run_name).state, job.stderr) == (list(range(50)), state, "")


def test_sigterm_stays_ignored_if_it_was(start, server, client, run_name):
    job = start(server.address, run_name, handler="ignore")
    job.process.terminate()
    job.log({"x": 1})
    job.finish()
    assert (ending(client, run_name), values(client, run_name), job.stderr) == (("finished", ""), [1], "")
