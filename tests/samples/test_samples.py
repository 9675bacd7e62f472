"""Every build must read what earlier ones wrote. A failure here calls for a fix, never for a new sample."""

import tarfile
from pathlib import Path

import grpc
import numpy as np
import pytest

import outfeed
from outfeed._connection import Connection
from outfeed._courier import ForeignSpool
from outfeed._spool import SpoolFolder
from outfeed._warner import Warner
from tests.harness import Server, cli
from tests.operating import offline
from tests.samples import contents
from tests.wire import Wire, rows


def unpack(name, folder):
    with tarfile.open(Path(__file__).parent / "1" / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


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


@pytest.mark.parametrize("sample", ["store", "backup"])
def test_store_of_version_1(sample, tmp_path):
    server = Server(tmp_path)
    if sample == "store":
        unpack("store", server.data)
    else:
        offline("restore", unpack("backup", tmp_path), "--data", server.data)
    assert "No damage found. Runs: 4." in offline("verify", "--data", server.data)
    with server, outfeed.Client(server.address) as client, Wire(server.address) as wire:
        runs = {run.name: run for run in client.runs()}
        assert list(runs) == ["sample/diverged", "sample/killed", "sample/long", "sample/mixed"]
        assert runs["sample/mixed"].config == contents.CONFIG
        assert_long_run(client)
        assert_mixed_run(client)
        assert_diverged_run(client)

        killed = wire.call("GetRun", run="sample/killed")
        assert (killed.run.stop.reason, [gap.points for gap in killed.gaps]) == ("enough", [5])
        batches = [rows(2, (1, {"loss": 9})), rows(3, (2, {"loss": 0.125}))]
        wire.call("Write", hello={"writer": {"id": "writer", "run": "sample/killed"}}, batches=batches)
        assert list(client.history("sample/killed", "loss").values) == [0.5, 0.25, 0.125]
        with pytest.raises(grpc.RpcError, match="was deleted"):
            wire.ingest("sample/deleted", start_time_us=1)


@pytest.mark.parametrize("reader", ["command", "python"])
def test_spools_of_version_1(reader, own_server, tmp_path):
    spool = unpack("spool", tmp_path)
    if reader == "command":
        cli(own_server, "sync", spool)
    else:
        for path in spool.glob("*/*"):
            folder = SpoolFolder(path)
            ForeignSpool(folder, folder.read_header()).visit(
                Connection(own_server.address, None), Warner("sample"), even_if_alive=False
            )
    assert not list(spool.iterdir())
    with outfeed.Client(own_server.address) as client:
        runs = {run.name: run for run in client.runs()}
        assert {name: run.state for name, run in runs.items()} == {"sample/cpp": "lost", "sample/python": "finished"}
        assert runs["sample/python"].config == contents.CONFIG
        for name in runs:
            assert_odd_values(client, name)
            stats = client.tensor_stats(name)["weights"]
            assert (tuple(stats.shape), stats.min, stats.max) == ((2, 3), -2, 3)
