"""Whom a client talks to without TLS. Each test has a network of its own, so port 7411 is never the machine's."""

import contextlib
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile

import pytest

from tests.conformance.clients import CLIENTS
from tests.conformance.evidence import spooled_values
from tests.support.cpp_jobs import CppJob
from tests.support.harness import BIN, Server, wait_until
from tests.support.jobs import spool_folders
from tests.support.secured import SecuredServer

DEFAULT, REMOTE = "127.0.0.1:7411", "192.0.2.7"
USER, STRANGER = 4201, 4202
WARNING = f"nothing is sent to {DEFAULT}, since another user (uid {STRANGER}) holds that port"


@pytest.fixture(autouse=True)
def _own_network(monkeypatch):
    """For this thread and the processes that it starts. Its only interface is a loopback, which REMOTE is on too.

    No test may use gRPC in this process, whose threads would stay in that network.
    """
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with open("/proc/thread-self/ns/net") as before:  # noqa: PTH123
        try:
            os.unshare(os.CLONE_NEWNET)
        except PermissionError:
            pytest.skip("a network namespace and other users need root")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
                address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(REMOTE))
                fcntl.ioctl(control, 0x8916, address)  # SIOCSIFADDR
            yield
        finally:
            os.setns(before, os.CLONE_NEWNET)


@pytest.fixture
def home():
    """For a store that USER opens again. RocksDB looks for its files with access(), which goes by the user alone."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, USER, USER)
        yield folder


def as_user(uid):
    """It keeps root's way to files, since the programs and their libraries may be in root's home."""
    access = ("--inh-caps=+dac_override", "--ambient-caps=+dac_override")
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *access)


def users_job(language, *arguments, **options):
    class UsersJob(CLIENTS[language]):
        program = (*as_user(USER), *CLIENTS[language].program)
        __init__ = CppJob.__init__  # It sets no limits, which even root may be unable to do for another user.

    return UsersJob(*arguments, preexec_fn=None, **options)


def users_command(*words, status=0, program=BIN / "outfeed", **variables):
    command, variables = [*as_user(USER), program, *words], {**os.environ, **variables}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def stored(run, **variables):
    return [point["value"] for point in json.loads(users_command("history", run, "x", "--json", **variables).stdout)]


def server_of(uid, folder, *arguments):
    server = Server(folder, *arguments)
    server.address, server.program = DEFAULT, [*as_user(uid), *server.program]
    return server


@contextlib.contextmanager
def listener_that_hears_nothing(uid, host="127.0.0.1"):
    dual = {"family": socket.AF_INET6, "dualstack_ipv6": True} if host == "::" else {}
    with socket.create_server((host, 7411), **dual) as listener:
        os.fchown(listener.fileno(), uid, uid)
        yield
        assert select.select([listener], [], [], 0)[0] == [], "a client has connected"


def test_a_job_spools_while_another_user_holds_the_port_and_delivers_once_it_is_back(language, run_name, home):
    with server_of(USER, home) as server, users_job(language, None, run_name) as job:
        job.rows(name="x", rows=3)
        assert job.flush() == "OK"
        server.stop()
        with listener_that_hears_nothing(STRANGER):
            job.rows(name="x", first=3, rows=3)
            job.fork(children=1, rows=2, ending="_exit")
            wait_until(lambda: job.flush(ms=0) != "OK" and WARNING in job.stderr, "the warning")
            wait_until(lambda: 5 in spooled_values() and spooled_values("child0"), "the spool")
        server.start()
        assert (job.close(), job.stderr.count(WARNING)) == ("OK", 1)
        assert (stored(run_name), spool_folders()) == (list(range(6)), [])


def test_sync_keeps_such_a_spool_from_another_user_and_gives_it_to_root(language, run_name, tmp_path):
    with listener_that_hears_nothing(STRANGER, "0.0.0.0"):
        with users_job(language, None, run_name, token="plain") as job:
            job.rows(name="x", rows=3)
            wait_until(lambda: WARNING in job.stderr, "the warning")
            assert job.close(ms=0) == job.failure("DEADLINE_EXCEEDED")
        assert WARNING in users_command("sync", "--wait", "1ms", status=1).stderr
    with server_of(0, tmp_path / "server", "--insecure"):
        users_command("sync")
        assert stored(run_name) == [0, 1, 2]


def test_naming_the_address_trusts_another_users_server(language, run_name, tmp_path):
    with users_job(language, None, f"{run_name}-unnamed") as job:
        job.log({"x": 1})
        job.open(DEFAULT, run_name)
        job.log({"x": 2})
        job.close(ms=0)
        with server_of(STRANGER, tmp_path / "server", "--insecure"):
            spools = json.loads(users_command("sync", "--wait", "1ms", "--json", status=1).stdout)
            assert [spool["state"] for spool in spools] == ["failed", "delivered"]
            users_command("sync", OUTFEED_SERVER=DEFAULT)
            job.open(None, run_name, {"OUTFEED_SERVER": DEFAULT}, side_job=True)
            job.log({"x": 3}, step=1)
            assert job.close() == "OK"
            assert [stored(run, OUTFEED_SERVER=DEFAULT) for run in (f"{run_name}-unnamed", run_name)] == [[1], [2, 3]]


def test_no_query_or_decoding_goes_to_another_user_nor_does_a_run_that_was_pickled(tmp_path):
    source = """if True:
        import pickle, numpy, outfeed
        with outfeed.Run("tests/pickled") as run:
            saved = pickle.dumps(run)
            run.close(0)
        client, form, frames = outfeed.Client(), {"kind": "logits", "blank": 0}, numpy.ones((2, 2))
        for call in (client.runs, lambda: client.decode(frames, **form), lambda: client.decode_stream(**form)):
            try:
                call()
            except outfeed.UnavailableError as error:
                print(error)
        pickle.loads(saved).close(0.1)
    """
    with listener_that_hears_nothing(STRANGER, "::"):
        assert users_command("-c", source, program=sys.executable).stdout.count(WARNING) == 3
        for command in ("runs", "models"):
            assert WARNING in users_command(command, status=1).stderr


def test_a_token_crosses_the_network_in_clear_only_when_that_is_asked_for(start, run_name, tmp_path):
    address = f"{REMOTE}:7411"
    with listener_that_hears_nothing(0, REMOTE):
        job = start(address, run_name, token="plain")
        job.log({"x": 1})
        assert job.close() == job.failure("UNAUTHENTICATED")
        assert "OUTFEED_TLS_OPTIONAL=1" in job.stderr
        for words in (["sync"], ["--server", f"127.0.0.1:1,{address}", "runs"]):
            assert "OUTFEED_TLS_OPTIONAL=1" in users_command(*words, status=1, OUTFEED_TOKEN="plain").stderr
    server = SecuredServer(tmp_path / "server", "--no-tls")
    server.address = "0.0.0.0:7411"
    with server:
        job.open(address, run_name, {"OUTFEED_TLS_OPTIONAL": 1}, token=server.admin, side_job=True)
        job.log({"x": 2}, step=1)
        assert job.close() == "OK"
        assert stored(run_name, OUTFEED_TOKEN=server.admin) == [1, 2]  # Loopback needs no asking.
