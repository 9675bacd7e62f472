"""A forked child logs through its own spool, and harms neither its parent nor the run."""

import signal

import pytest

from tests.conformance.clients import sync
from tests.conformance.evidence import spooled_values, values
from tests.support.harness import wait_until
from tests.support.jobs import spool_folders


def test_forked_workers_log_and_end_in_every_way_and_nothing_is_doubled(start, server, client, run_name):
    job = start(server.address, run_name)
    for ending, status in {"_exit": 0, "exit": 0, "close": 0, "query": 0, "sigterm": signal.SIGTERM}.items():
        name = f"{run_name}-{ending}"
        assert job.close() == job.open(server.address, name) == "OK"
        job.log({"x": 0})
        assert job.flush() == "OK"
        busy_rows, *statuses = map(int, job.fork(children=4, rows=100, ending=ending).split())
        assert (statuses, job.flush()) == ([status] * 4, "OK"), ending
        assert [values(client, name, f"child{child}") for child in range(4)] == [list(range(100))] * 4
        assert client.run(name).state == "running"
        assert (job.close(), job.stderr) == ("OK", ""), ending
        assert values(client, name, "busy") == list(range(busy_rows))
        run = client.run(name)
        assert (run.state, run.attempt_count, run.gaps, spool_folders()) == ("finished", 1, [], []), ending


def test_a_child_that_logs_nothing_sees_a_stop(job, client, run_name):
    job.log({"x": 0})
    assert job.flush() == "OK"
    job.send("fork", children=1, rows=0, ending="stop")
    client.stop(run_name)
    assert job.answer().split()[1:] == ["0"]


@pytest.mark.parametrize("deliverer", ["sync", "next start"])
def test_a_child_that_outlives_its_parent_holds_only_its_own_spool(
    start, open_job, own_server, own_client, run_name, deliverer
):
    def deliver():
        if deliverer == "sync":
            return sync()
        return open_job(own_server.address, run_name, side_job=True).close()

    own_server.stop()
    job = start(own_server.address, run_name)
    job.log({"x": 1})
    job.fork(children=1, rows=10, ending="linger")
    wait_until(lambda: spooled_values() and len(spooled_values("child0")) == 10, "both spools")
    job.process.kill()
    job.process.wait()
    own_server.start()
    deliver()
    assert ([spool["state"] for spool in sync()], values(own_client, run_name)) == (["in use"], [1])
    job.kill()
    wait_until(lambda: deliver() and not spool_folders(), "the child's death")
    assert (values(own_client, run_name, "child0"), own_client.run(run_name).state) == (list(range(10)), "lost")
