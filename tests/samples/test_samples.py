"""Every build must read what earlier ones wrote. A failure here calls for a fix, never for a new sample."""

import pickle
import ssl
import tarfile
from pathlib import Path

import grpc
import numpy as np
import pytest

import outfeed
from outfeed._base.warner import Warner
from outfeed._spool.folder import SpoolFolder
from outfeed._transport.connection import Connection
from outfeed._transport.uploader import SpoolDelivery
from tests.samples import contents
from tests.support.harness import Server, cli, wait_until
from tests.support.operating import offline
from tests.support.secured import SecuredServer
from tests.support.wire import Wire, rows

VERSION_1 = Path(__file__).parent / "1"
X509_V_FLAG_NO_CHECK_TIME = 0x200000  # OpenSSL's, for which `ssl` has no name.
RUNS = ["cut-cpp", "cut-python", "diverged", "family", "killed", "large", "long", "mixed", "waiting"]


def unpack(name, folder, version=1):
    with tarfile.open(VERSION_1.with_name(str(version)) / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def deliver(reader, server, spool):
    if reader == "command":
        cli(server, "sync", spool)
    else:
        for path in spool.glob("*/*"):
            folder = SpoolFolder(path)
            SpoolDelivery(folder, folder.read_header()).visit(
                Connection(server.address, None), Warner("sample"), even_if_alive=False
            )
    assert not list(spool.iterdir())


def assert_odd_values(client, run):
    assert client.history(run, "odd").values.tobytes() == np.array(contents.ODD_VALUES).tobytes()


def assert_long_run(client):
    expected = np.r_[contents.ramp(range(contents.STEPS - 2)), -1]
    np.testing.assert_array_equal(client.history("sample/long", "ramp").values, expected)
    assert [attempt.id for attempt in client.attempts("sample/long")] == ["first", "second"]
    assert len(client.history("sample/long", "ramp", attempt="first").steps) == contents.STEPS
    # These come from the summaries.
    assert client.average("sample/long")["ramp"] == pytest.approx(expected.mean(), rel=1e-12)
    for bucket in client.chart("sample/long", "ramp", buckets=5):
        part = expected[bucket.first_step : bucket.last_step + 1]
        assert (bucket.count, bucket.min, bucket.max) == (len(part), part.min(), part.max())


def assert_mixed_run(client):
    assert_odd_values(client, "sample/mixed")
    odd = client.history("sample/mixed", "odd")
    assert (list(odd.epochs), list(odd.counts), set(odd.ranks)) == ([0, 0, 1, 1, 2, 2], [1, 2, 3, 4, 5, 6], {70})
    everything = np.array([contents.weights(step) for step in range(contents.TENSOR_STEPS)], "f8")
    stats = client.tensor_stats("sample/mixed")["weights"]
    assert (tuple(stats.shape), stats.count, stats.min, stats.max) == ((2, 3), 120, -40, 60)
    assert (stats.mean, stats.std) == pytest.approx((everything.mean(), everything.std()))
    assert stats.quantile(0.9) == pytest.approx(np.quantile(everything, 0.9, method="lower"), rel=0.02)
    assert client.tensor_stats("sample/mixed", step=3)["weights"].max == 12
    assert list(client.history("sample/mixed", "auc").values) == [0.75]
    assert list(client.history("sample/mixed", "eval/cer").values) == [0.5]


def assert_diverged_run(client):
    why = client.why("sample/diverged")
    assert (why.name, why.step) == ("fc/output", 1)
    assert [(alert.name, alert.step) for alert in client.alerts("sample/diverged")] == [("loss", 1), ("fc/output", 1)]
    np.testing.assert_array_equal(client.raw_tensor("sample/diverged"), contents.DIVERGED)


def assert_family_run(client, wire):
    run = "sample/family"
    history, details = client.history(run, "x"), client.run(run)
    assert (list(history.values), list(history.attempts)) == ([1, 2, 4], ["launch", "launch", ""])
    assert (details.state, [len(attempt.ranks) for attempt in details.attempts]) == ("finished", [1])
    assert (client.average(run)["x"], client.average(run, include_cleared=True)["x"]) == (3, pytest.approx(7 / 3))
    assert wire.call("ClaimImport", **contents.CLAIM).renewed

    thresholds = {rule["names"][0]: rule["above"] for rule in client.rules(run) if rule["rule"] == "threshold"}
    assert thresholds == {name: contents.THRESHOLDS[name] for name in ("attempt", "by_hand")}
    # The rules of side jobs are not listed, but apply.
    wire.call("Log", run=run, values={"side_job": contents.THRESHOLDS["side_job"] + 1})
    assert [(alert.rule, alert.name) for alert in client.alerts(run)] == [("threshold", "side_job")]


def assert_killed_run(client, wire):
    killed = client.run("sample/killed")
    assert killed.stop_reason == "enough"
    assert [(gap.first_batch, gap.last_batch, gap.points) for gap in killed.gaps] == [(2, 2, 5), (3, 5, 0)]
    batches = [rows(5, (1, {"loss": 9})), rows(6, (2, {"loss": 0.125}))]
    wire.call("Write", hello={"writer": {"id": "writer", "run": "sample/killed"}}, batches=batches)
    assert list(client.history("sample/killed", "loss").values) == [0.5, 0.25, 0.125]


def assert_evaluations(client, wire):
    large = client.history("sample/large", "auc")
    assert (list(large.values), list(large.counts)) == ([pytest.approx(2 / 3)], [600_000])
    wait_until(lambda: not wire.call("GetRun", run="sample/waiting").pending_evaluations, "the waiting emissions")
    assert list(client.history("sample/waiting", "eval/cer").values) == [1 / 500]


def assert_reruns(client):
    latest, earlier = client.runs(pattern="sample/rerun*")
    assert (latest.config, latest.tags, client.average(latest)) == ({"lr": 4}, [], {"loss": 4, "norm": 5})
    assert (earlier.config, earlier.tags, earlier.stop_reason) == ({"lr": 2}, ["best"], "enough")
    assert list(client.history(earlier, "loss").values) == [1, 1, 2, 2, 2]
    assert [attempt.config["lr"] for attempt in client.attempts(latest)] == [1, 2, 4]
    assert "threshold" in [rule["rule"] for rule in client.rules(earlier)]


@pytest.mark.parametrize(("version", "sample"), [(1, "store"), (1, "backup"), (2, "store")])
def test_store_of_every_version(version, sample, tmp_path):
    server = Server(tmp_path)
    added = ["rerun", "rerun~2"] if version > 1 else []
    if sample == "store":
        unpack("store", server.data, version)
    else:
        offline("restore", unpack("backup", tmp_path), "--data", server.data)
    assert f"No damage found. Runs: {len(RUNS) + bool(added)}." in offline("verify", "--data", server.data)
    with server, outfeed.Client(server.address) as client, Wire(server.address) as wire:
        runs = {run.name: run for run in client.runs()}
        assert list(runs) == [f"sample/{name}" for name in sorted(RUNS + added)]
        if added:
            assert_reruns(client)
        assert runs["sample/mixed"].config == contents.CONFIG
        assert_long_run(client)
        assert_mixed_run(client)
        assert_diverged_run(client)
        assert_family_run(client, wire)
        assert_killed_run(client, wire)
        assert_evaluations(client, wire)
        with pytest.raises(grpc.RpcError, match="was deleted"):
            wire.ingest("sample/deleted", start_time_us=1)


def test_a_run_of_version_1_can_be_resumed_and_rerun(tmp_path):
    server = Server(tmp_path)
    unpack("store", server.data)
    with server, outfeed.Client(server.address) as client:
        for config, steps in (({"lr": 1}, [6, 7]), ({"seed": 2}, [0, 1])):
            with outfeed.Run("sample/mixed", server.address, config=config, rank=70) as run:
                for step in steps:
                    run.log({"loss": 1}, step=step)
        latest, earlier = client.runs(pattern="sample/mixed*")
        assert (latest.config, latest.tags) == ({"seed": 2}, [])
        assert (earlier.config, earlier.tags) == ({**contents.CONFIG, "lr": 1}, ["golden"])
        assert [attempt.config for attempt in client.attempts(earlier)] == [contents.CONFIG, {"lr": 1}]
        assert_odd_values(client, earlier)


@pytest.mark.parametrize("sample", ["store", "backup"])
def test_secured_store_of_version_1_asks_for_its_tokens_without_a_flag(sample, tmp_path):
    folder = unpack("secured", tmp_path)
    server = SecuredServer(tmp_path / "server")
    server.arguments.remove("--secure")
    if sample == "store":
        server.data.mkdir()
        (folder / "store").rename(server.data / "store")
    else:
        offline("restore", folder / "backup", "--data", server.data, "--keep-tokens")
    token = (folder / "throwaway-token").read_text()
    # It trusts only the sample's authority, whatever the date.
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    context.verify_flags |= X509_V_FLAG_NO_CHECK_TIME

    def call(method, token, body="{}"):
        return server.request("POST", f"/api/v1/{method}", body, token, context)

    with server:
        assert call("ListRuns", None).status == 401
        assert [run["name"] for run in call("ListRuns", token).json()["runs"]] == ["sample/shown"]
        assert call("StopRun", token, '{"run": "sample/shown"}').status == 403


@pytest.mark.parametrize("reader", ["command", "python"])
def test_spools_of_version_1(reader, own_server, tmp_path):
    deliver(reader, own_server, unpack("spool", tmp_path))
    with outfeed.Client(own_server.address) as client:
        runs = {run.name: run for run in client.runs()}
        assert {name: run.state for name, run in runs.items()} == {"sample/cpp": "lost", "sample/python": "finished"}
        assert runs["sample/python"].config == contents.CONFIG
        for name in runs:
            assert_odd_values(client, name)
            stats = client.tensor_stats(name)["weights"]
            assert (tuple(stats.shape), stats.min, stats.max) == ((2, 3), -2, 3)


@pytest.mark.parametrize("reader", ["command", "python"])
def test_partly_delivered_spools_of_version_1(reader, tmp_path):
    server = Server(tmp_path)
    unpack("store", server.data)
    spool = unpack("interrupted", tmp_path)
    with server, outfeed.Client(server.address) as client:
        folders = [SpoolFolder(path.parent) for path in spool.glob("*/*/progress")]
        known = {folder.read_header().writer.run: folder.read_progress().run_id for folder in folders}
        assert known == {run.name: run.id for run in client.runs(pattern="sample/cut-*")}
        assert [list(client.history(name, "x").values) for name in known] == [[0], [0]]
        deliver(reader, server, spool)
        # The Python job's last value is its child's.
        for name, values, state in (("sample/cut-python", [0, 1, 2], "finished"), ("sample/cut-cpp", [0, 1], "lost")):
            details = client.run(name)
            assert list(client.history(name, "x").values) == values
            assert (details.state, details.attempt_count, details.gaps) == (state, 1, [])


def test_pickled_run_of_version_1(server, client, tmp_path):
    marked = (VERSION_1 / "run.pickle").read_bytes()
    pickled = marked.replace(contents.SERVER_MARK, server.address.encode())
    with pickle.loads(pickled.replace(contents.SPOOL_MARK, bytes(tmp_path))) as run:
        assert (run.name, run.rank, run.world_size) == ("sample/pickled", 3, 4)
        run.log({"x": 1})
        assert run.flush(60)
    history = client.history("sample/pickled", "x")
    assert (list(history.steps), list(history.ranks), list(history.attempts)) == ([42], [3], ["launch"])
