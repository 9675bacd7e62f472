"""Retention and `delete` on a real server: what goes, and that its space comes back."""

import json
import threading

import numpy as np

import outfeed
from tests.support.harness import Server, cli, wait_until
from tests.support.load import Writer
from tests.support.operating import flip_bit, refused_start, storage, store_bytes


def configure(server, **retention):
    config = server.folder / "config.json"
    config.write_text(json.dumps({"retention": {"start_delay_seconds": 0, "min_age_days": 0, **retention}}))
    server.arguments = ["--config", config]
    return server


def names(server):
    with outfeed.Client(server.address) as client:
        return [run.name for run in client.runs()]


def test_oldest_runs_go_until_the_rest_fit(own_server):
    writers = {name: Writer(name, rows=20_000) for name in ("paper/oldest", "p/z", "p/running", "p/y", "p/x")}
    for name, writer in writers.items():
        writer.write(own_server, 4, end=name != "p/running")
    own_server.restart()
    each, listed = store_bytes(own_server) / 5, storage(own_server)
    assert all(0.9 * each < run["bytes"] < 1.1 * each for run in listed["runs"])

    configure(own_server, max_bytes=int(3.5 * each), keep_runs=["paper/*"]).restart()
    wait_until(lambda: store_bytes(own_server) < 3.5 * each, "the space to come back")
    assert names(own_server) == ["p/running", "p/x", "paper/oldest"]
    assert "by retention.max_bytes" in own_server.log.read_text()
    writers["p/x"].check(own_server)


def test_raw_tensors_go_before_any_run(own_server):
    tensor = np.random.default_rng(0).normal(size=250_000)
    tensor[7] = np.nan
    for name in ("p/older", "p/newer"):
        with outfeed.Run(name, own_server.address) as run:
            run.log_tensor("fc/output", tensor, step=1, role="activation")
            run.log({"loss": np.nan}, step=1)
    own_server.restart()
    before = store_bytes(own_server)

    configure(own_server, max_bytes=storage(own_server)["run_bytes"] - 1000).restart()
    wait_until(lambda: store_bytes(own_server) < before - 0.9 * tensor.nbytes, "the space to come back")
    with outfeed.Client(own_server.address) as client:
        assert not client.raw_tensors("p/older")
        assert client.why("p/older").name == "fc/output"
        assert client.tensor_stats("p/older")["fc/output"].nan_count == 1
        np.testing.assert_array_equal(client.raw_tensor("p/newer"), tensor)


def test_run_goes_once_it_is_old(tmp_path):
    with configure(Server(tmp_path), max_age_days=1 / 86_400, deleted_max_age_days=0) as server:
        Writer("p/running").write(server, 1)
        Writer("p/finished", rows=20_000).write(server, 5, end=True)
        wait_until(lambda: names(server) == ["p/running"], "the run to expire")
        wait_until(lambda: store_bytes(server) < 100_000, "the space to come back")


def test_purged_runs_space_comes_back_while_others_log(own_server):
    Writer("p/large", rows=20_000).write(own_server, 20, end=True)
    own_server.restart()
    before = store_bytes(own_server)
    stop, busy = threading.Event(), Writer("p/busy", rows=1)
    logging = threading.Thread(target=busy.stream, args=(own_server, stop, 0.05))
    logging.start()
    try:
        cli(own_server, "delete", "p/large", "--purge")
        wait_until(lambda: busy.acknowledged and store_bytes(own_server) < before / 10, "the space to come back")
    finally:
        stop.set()
        logging.join()
    busy.check(own_server)


def test_damaged_run_halts_neither_retention_nor_the_listing(own_server):
    for name, batches in (("p/damaged", 5), ("p/old", 1), ("p/new", 1)):
        Writer(name, rows=20_000).write(own_server, batches, end=True)
    own_server.restart().stop()
    table = max((own_server.data / "store").glob("*.sst"), key=lambda file: file.stat().st_size)
    flip_bit(table, table.stat().st_size // 2)
    own_server.start()
    damaged, *sound = storage(own_server)["runs"]
    assert (damaged["run"], damaged["bytes"], table.name in damaged["damage"]) == ("p/damaged", None, True)
    configure(own_server, max_bytes=int(1.5 * sound[0]["bytes"])).restart()
    wait_until(lambda: names(own_server) == ["p/damaged", "p/new"], "the old run to go")


def test_limit_of_zero_is_refused(tmp_path):
    server = configure(Server(tmp_path), max_age_days=0)
    assert "retention.max_age_days is 0" in refused_start(server.data, *server.arguments)
