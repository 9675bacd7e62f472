"""Starting servers on MongoDB, and moving a store there."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import grpc
import numpy as np
import pytest

import outfeed
from tests.cluster.load import Job, get, is_ready
from tests.cluster.valve import Valve
from tests.support.harness import BIN, ROOT, Server, cli, wait_until
from tests.support.jobs import SOAK
from tests.support.secured import SecuredServer, environment
from tests.support.wire import Wire
from tools.mongodb import LocalMongoDb

pytestmark = pytest.mark.xdist_group("cluster")

PASSWORD = "hunter@two/three"


def outfeed_server(*arguments, status=0, **options):
    done = subprocess.run([BIN / "outfeed-server", *arguments], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_servers_that_start_together_shard_the_collection_and_write_durably(mongodb, tmp_path, empty_database):
    # The URI asks for less than the guarantees need.
    uri = mongodb.uri(empty_database) + "?w=0&readConcernLevel=local&readPreference=secondary"
    servers = [Server(tmp_path / name, "--store", uri) for name in "ab"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Server.start, servers))
    members = [shard.primary().connect() for shard in mongodb.shards]
    try:
        for member in members:
            member[empty_database].command("profile", 2)
        with outfeed.Run("tests/durable", server=servers[0].address) as run:
            run.log({"x": 1})
        assert cli(servers[1], "runs").stdout.count("tests/durable") == 1
        commands = [seen["command"] for m in members for seen in m[empty_database].system.profile.find()]
    finally:
        for server in servers:
            server.stop()
        for member in members:
            member.close()
    inserts, finds = ([seen for seen in commands if seen.get(verb) == "entries"] for verb in ("insert", "find"))
    assert {(insert["writeConcern"]["w"], insert["writeConcern"]["j"]) for insert in inserts} == {("majority", True)}
    assert {find["readConcern"]["level"] for find in finds} == {"majority"}
    with mongodb.entry.connect() as database:
        assert database.config.collections.find_one({"_id": f"{empty_database}.entries"})["key"] == {"p": "hashed"}
    assert not any(server.data.exists() for server in servers)


def test_a_server_that_starts_before_its_database_waits_for_it(mongodb, tmp_path):
    with Valve(mongodb.entry.address) as valve, socket.socket() as reserved, ThreadPoolExecutor(1) as pool:
        valve.shut()
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        server = Server(tmp_path, "--store", f"mongodb://{valve.address}/outfeed?serverSelectionTimeoutMS=200")
        server.http = f"127.0.0.1:{reserved.getsockname()[1]}"
        starting = pool.submit(server.start)
        try:
            wait_until(lambda: server.log.exists() and "will keep trying" in server.log.read_text(), "a first try")
            assert (get(server, "/healthz")[0], get(server, "/readyz")[0]) == (200, 503)
            valve.open()
            assert is_ready(starting.result())
        finally:
            server.stop()


def test_the_password_is_used_and_never_shown(mongodb, tmp_path, monkeypatch, run_name):
    with mongodb.entry.connect() as database:
        database.admin.command("createUser", "recorder", pwd=PASSWORD, roles=[])
    right = f"mongodb://recorder:{quote(PASSWORD, safe='')}@{mongodb.entry.address}/outfeed?authSource=admin"
    (tmp_path / "uri").write_text(right + "\r\n")
    ports = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]

    shown = outfeed_server("--store", right.replace("three", "four"), *ports, status=1)
    assert "Authentication failed" in shown and mongodb.entry.address in shown
    with Server(tmp_path / "a", "--store-file", tmp_path / "uri") as a:
        monkeypatch.setenv("OUTFEED_STORE", right)
        with Server(tmp_path / "b") as b, outfeed.Run(run_name, server=b.address) as run:
            assert run.flush(timeout=120)
            assert run_name in cli(a, "runs").stdout
            shown += get(b, "/metrics")[1]
    assert f"mongodb://{mongodb.entry.address}/outfeed" in a.log.read_text()
    assert "hunter" not in shown + a.log.read_text() + b.log.read_text()


def test_copy_store_moves_runs_and_their_writers_to_the_cluster(mongodb, own_server, tmp_path, empty_database):
    done = Job("moved/done", own_server.address)
    for _ in range(50):
        done.step()
    assert done.close(120)
    wide = np.random.default_rng(0).normal(size=20_000)
    with outfeed.Run("moved/live", server=own_server.address, config={"lr": 0.1}) as live:
        for step, value in enumerate(wide):
            live.log({"x": value}, step=step)
        assert live.flush(timeout=120)
        copy = ["copy-store", "--data", own_server.data, "--store", mongodb.uri(empty_database)]
        assert "in use" in outfeed_server(*copy, status=1)
        own_server.kill()
        live.log({"x": 0.5})

        moved = Server(tmp_path / "moved", "--store", mongodb.uri(empty_database))
        moved.address = own_server.address
        with moved, outfeed.Client(moved.address) as client:
            wait_until(lambda: 'code="UNAVAILABLE",method="Ingest"' in moved.scrape(), "the job to be told to wait")
            assert "Copied 2 runs" in outfeed_server(*copy)
            assert live.close(timeout=120)
            done.check(client)
            assert client.history("moved/live", "x").values.tolist() == [*wide, 0.5]
            assert (client.run("moved/live").config, client.run("moved/live").gap_count) == ({"lr": 0.1}, 0)
    assert "nothing was copied" in outfeed_server(*copy, status=1)


def test_a_running_server_refuses_all_work_once_a_later_release_raises_the_format(mongodb, tmp_path, empty_database):
    with Server(tmp_path, "--store", mongodb.uri(empty_database)) as server, mongodb.entry.connect() as database:
        assert is_ready(server)
        entry = {"_id": f"catalog\t{b'f'.hex()}", "p": "catalog"}
        assert database[empty_database].entries.update_one(entry, {"$set": {"v": b"99"}}).matched_count == 1
        wait_until(lambda: "format version 99" in get(server, "/readyz")[1], "the server to notice")
        with Wire(server.address) as wire:
            for method, fields in (("ListRuns", {}), ("Log", {"run": "p/run", "values": {"x": 1}})):
                with pytest.raises(grpc.RpcError, match="format version 99"):
                    wire.call(method, **fields)
        assert database[empty_database].entries.count_documents({"p": {"$ne": "catalog"}}) == 0


def test_a_log_call_with_an_id_can_be_repeated_on_another_server(pair, run_name):
    for server in pair:
        with Wire(server.address) as wire:
            wire.call("Log", run=run_name, values={"x": 1}, request_id="once")
    with outfeed.Client(pair[0].address) as client:
        assert client.history(run_name, "x").values.tolist() == [1]


@pytest.mark.skipif(not SOAK, reason="starts a second cluster; set OUTFEED_SOAK=1")
def test_run_cluster_serves_until_interrupted_and_leaves_nothing(tmp_path, run_name):
    command = [sys.executable, "-m", "tools.cluster", "--port", "0"]
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            servers = next(line for line in cluster.stdout if "OUTFEED_SERVER=" in line).split("=")[1].strip()
            first, second = servers.split(",")
            with outfeed.Run(run_name, server=first) as run:
                run.log({"x": 1})
            assert run_name in cli(None, "--server", second, "runs").stdout
        finally:
            cluster.send_signal(signal.SIGINT)
        assert cluster.wait(60) == 0
    assert not list(tmp_path.glob("outfeed-cluster-*"))


def test_one_token_opens_every_server_of_a_store(mongodb, tmp_path, empty_database, run_name):
    store = ["--store", mongodb.uri(empty_database)]
    with (
        SecuredServer(tmp_path / "a", *store) as a,
        SecuredServer(tmp_path / "b", *store) as b,
        SecuredServer(tmp_path / "decoder", *store, "--decode-only") as decoder,
    ):
        token = a.token("write", "tests")
        with outfeed.Run(run_name, b.address, token=token) as run:
            run.log({"x": 1})
        with outfeed.Client(f"{a.address},{b.address}", token=token) as client:
            assert client.history(run_name, "x").values.tolist() == [1]
        with outfeed.Client(decoder.address, token=token) as client:
            assert client.decode(np.eye(2), kind="probs", blank=0)[0].labels == [1]
        decoder.api(None, "ListModels", status=401)
        backup = cli(b, "backup", tmp_path / "backup", status=1, env=environment(a.admin))
        assert "MongoDB" in backup.stderr
        assert run_name in cli(b, "storage", env=environment(a.admin)).stdout


@pytest.mark.skipif(not SOAK, reason="starts a second cluster; set OUTFEED_SOAK=1")
def test_the_documented_roles_are_needed_and_suffice(tmp_path):
    (key := tmp_path / "key").write_text("sharedbythemembers")
    key.chmod(0o600)
    with LocalMongoDb(tmp_path, shards=(1,), arguments=["--keyFile", key]) as mongodb:
        mongodb.entry.command({"createUser": "root", "pwd": "root", "roles": ["root"]})
        usual = {"role": "readWrite", "db": "outfeed"}
        with mongodb.entry.connect(username="root", password="root") as database:
            for user, roles in (("idle", []), ("usual", [usual]), ("first", [usual, "enableSharding"])):
                database.admin.command("createUser", user, pwd="secret", roles=roles)

        def store(user):
            return ["--store", f"mongodb://{user}:secret@{mongodb.entry.address}/outfeed?authSource=admin"]

        ports = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        assert "refused the server" in outfeed_server("--store", mongodb.uri(), *ports, status=1)
        assert "not authorized" in outfeed_server(*store("idle"), *ports, status=1)
        assert "enableSharding" in outfeed_server(*store("usual"), *ports, status=1)
        for user in ("first", "usual"):
            with Server(tmp_path / user, *store(user)) as server, outfeed.Client(server.address) as client:
                job = Job(f"tests/{user}", server.address)
                job.step()
                assert job.close(120)
                job.check(client)
            assert "error" not in server.log.read_text()
