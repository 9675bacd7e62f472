"""Clients that are given several addresses, or a DNS name with several. tests/cluster has real faults under load."""

import contextlib
import gc
import itertools
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import outfeed
from tests.support.cpp_jobs import CppJob
from tests.support.harness import Server, cli, wait_until
from tests.support.jobs import SOAK, spool_folders

# Where a client begins is left to chance, so each case is tried often enough to begin everywhere.
TRIES = 6


@pytest.fixture
def dead():
    """Two addresses at which connections are refused."""
    with socket.socket() as first, socket.socket() as second:
        for held in (first, second):
            held.bind(("127.0.0.1", 0))
        yield [f"127.0.0.1:{held.getsockname()[1]}" for held in (first, second)]


@contextlib.contextmanager
def stand_in(address="127.0.0.1:0", ready=False):
    """A server that fails every call as one without its database does. Gives its address, and the calls it has had."""
    calls = []

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            if details.method.endswith("Health/Check"):
                return grpc.unary_unary_rpc_method_handler(lambda *_: b"\x08\x01" if ready else b"\x08\x02")
            calls.append(details.method.rpartition("/")[2])
            return grpc.stream_stream_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.UNAVAILABLE, "its database is away")
            )

    server = grpc.server(ThreadPoolExecutor(2), [Handler()])
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield f"127.0.0.1:{port}", calls
    finally:
        server.stop(0).wait()


def exercise(servers, run_name):
    """Logs and queries through each client."""

    for step in range(TRIES):
        run = outfeed.Run(f"{run_name}-{step}", server=servers)
        run.log({"python": step})
        with CppJob(servers, run.name, preexec_fn=None, side_job=True) as job:
            job.log({"cpp": step})
            assert job.close(ms=60_000) == "OK"
        assert run.close(timeout=60)
        with outfeed.Client(servers) as client:
            assert client.history(run.name, "cpp").values.tolist() == [step]
        assert len(json.loads(cli(None, "--server", servers, "history", run.name, "python", "--json").stdout)) == 1


def test_dead_and_unready_servers_of_a_list_are_passed_over(server, dead, run_name):
    with stand_in() as (unready, calls):
        exercise(f"{dead[0]}, {unready},{server.address}", run_name)
    assert calls == []


def test_a_server_that_fails_though_it_says_it_is_ready_is_left(server, run_name):
    with stand_in(ready=True) as (failing, calls):
        exercise(f"{failing},{server.address}", run_name)
    assert calls


def test_a_server_that_freezes_is_left_long_before_it_would_be_if_it_were_alone(server, own_server, run_name):
    """The two have a store each, so what counts is only that the clients arrive at the other."""
    servers = f"{own_server.address},{server.address}"

    def starts_on_own_server(start):
        """Tries until one does."""
        for attempt in itertools.count():
            started = start(name := f"{run_name}-{start.__name__}{attempt}")
            if name in cli(own_server, "runs").stdout:
                return started, name

    def python(name):
        run = stack.enter_context(outfeed.Run(name, server=servers))
        run.log({"x": 0})
        assert run.flush(timeout=60)
        return run

    def cpp(name):
        job = stack.enter_context(CppJob(servers, name, preexec_fn=None))
        job.log({"x": 0})
        assert job.flush(ms=60_000) == "OK"
        return job

    with contextlib.ExitStack() as stack:
        (run, first), (job, second) = map(starts_on_own_server, (python, cpp))
        own_server.process.send_signal(signal.SIGSTOP)
        stack.callback(own_server.kill)
        run.log({"x": 1})
        job.log({"x": 1})
        # A server that is alone gets 40 seconds.
        wait_until(
            lambda: {first, second} <= set(cli(server, "runs").stdout.split()), "both clients to move", timeout=35
        )


def test_a_call_that_may_have_taken_effect_is_not_repeated():
    with stand_in(ready=True) as (first, calls), stand_in(ready=True) as (second, more_calls):
        with outfeed.Client(f"{first},{second}") as client, pytest.raises(outfeed.UnavailableError, match="is away"):
            client.rename("a/b", "a/c")
        assert "is away" in cli(None, "--server", f"{first},{second}", "rename", "a/b", "a/c", status=1).stderr
    assert calls + more_calls == ["RenameRun"] * 2


def test_with_no_server_ready_the_error_says_why(dead):
    with stand_in() as (unready, _):
        for servers, cause in ((f"{dead[0]},{unready}", "its database is away"), (",".join(dead), ",".join(dead))):
            with outfeed.Client(servers) as client, pytest.raises(outfeed.UnavailableError, match=cause):
                client.runs()
            assert cause in cli(None, "--server", servers, "runs", status=1).stderr


def test_a_name_with_two_addresses_leads_to_the_ready_server(tmp_path, run_name):
    """gRPC resolves localhost to both ::1 and 127.0.0.1."""
    with socket.socket(socket.AF_INET6) as probe:
        try:
            probe.bind(("::1", 0))
        except OSError:
            pytest.skip("there is no IPv6 loopback")
    with Server(tmp_path) as server:
        port = server.address.split(":")[1]
        name = f"localhost:{port}"
        with stand_in(f"[::1]:{port}") as (_, calls):
            exercise(name, run_name)
            server.kill()
            with outfeed.Client(name) as client, pytest.raises(outfeed.UnavailableError, match="is away"):
                client.runs()
            assert "is away" in cli(None, "--server", name, "runs", status=1).stderr
        assert "GetHistory" not in calls


@pytest.mark.parametrize("uploader", ["python", "cpp", "sync"])
def test_a_spool_belongs_to_any_list_that_shares_an_address_with_its_own(server, dead, run_name, uploader):
    for value, servers in enumerate([",".join(dead), dead[1]]):
        run = outfeed.Run(run_name, server=servers, side_job=True)
        run.log({"x": value})
        assert not run.close(timeout=0.2)
    assert len(spool_folders()) == 2
    changed = f"{server.address},{dead[0]}"
    if uploader == "python":
        with outfeed.Run(run_name, server=changed) as run:
            assert run.flush(timeout=60)
    elif uploader == "cpp":
        with CppJob(changed, run_name, preexec_fn=None) as job:
            assert job.close(ms=60_000) == "OK"
    else:
        cli(None, "--server", changed, "sync")
    with outfeed.Client(server.address) as client:
        assert client.history(run_name, "x").values.tolist() == [0]
    assert len(spool_folders()) == 1


def test_failed_calls_leave_nothing_for_the_collector_to_finalise_on_the_jobs_thread(dead, run_name):
    with stand_in(ready=True) as (failing, calls):
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            run = outfeed.Run(run_name, server=f"{dead[0]},{failing}")
            wait_until(lambda: len(calls) >= 3, "a few failures")
            gc.collect()
            finalised = [type(item) for item in gc.garbage if hasattr(type(item), "__del__")]
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
        run.close(timeout=0)
    assert [kind for kind in finalised if kind.__module__ == "grpc._channel"] == []


FORKING_JOB = """
import os, sys, time, outfeed, outfeed._transport.ingest
outfeed._transport.ingest.Backoff.next_delay = lambda _: 0.002
run = outfeed.Run("tests/forking", server=sys.argv[1])
run.log({"x": 1})
for _ in range(1500):
    if (child := os.fork()) == 0:
        time.sleep(0.003)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
run.close(timeout=0)
"""


@pytest.mark.skipif(not SOAK, reason="forks 1,500 times; set OUTFEED_SOAK=1")
def test_children_forked_while_the_job_dials_do_not_crash(dead):
    subprocess.run([sys.executable, "-c", FORKING_JOB, ",".join(dead)], check=True, timeout=280)
