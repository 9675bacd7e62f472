"""Retention on MongoDB, applied by two servers at once, and what is deleted there."""

import json

import pytest

import outfeed
from tests.support.harness import Server, cli, wait_until
from tests.support.importing import import_log, points
from tests.support.load import Writer
from tests.support.operating import offline, storage

pytestmark = pytest.mark.xdist_group("cluster")


def test_two_servers_delete_the_oldest_runs_and_no_more(mongodb, empty_database, tmp_path):
    store = ("--store", mongodb.uri(empty_database))
    writers = [Writer(f"p/{name}", rows=5000) for name in "dcba"]
    with Server(tmp_path / "first", *store) as server:
        for writer in writers:
            writer.write(server, 2, end=True)
        wait_until(lambda: all(run["bytes"] > 60_000 for run in storage(server)["runs"]), "the seals")
        each = storage(server)["run_bytes"] / 4

    config = tmp_path / "config.json"
    policy = {"max_bytes": int(2.5 * each), "min_age_days": 0, "start_delay_seconds": 0}
    config.write_text(json.dumps({"retention": policy}))
    a, b = (Server(tmp_path / name, *store, "--config", config) for name in "ab")

    def stored_bytes():
        with mongodb.entry.connect() as database:
            return sum(len(entry["v"]) for entry in database[empty_database].entries.find())

    with a, b, outfeed.Client(b.address) as client:
        wait_until(lambda: stored_bytes() < 2.5 * each, "two runs to be purged")
        assert [run.name for run in client.runs()] == ["p/a", "p/b"]
        for writer in writers[2:]:
            writer.check(a)


def test_what_was_deleted_or_imported_before_a_copy_is_undone_after_it(mongodb, empty_database, own_server, tmp_path):
    Writer("p/a", rows=5000).write(own_server, 2, end=True)
    latest = Writer("p/a")
    latest.hello = {"id": "rerun", "resume_step": 0}
    latest.write(own_server, 1, end=True)
    for name in ("p/a~1", "p/a"):
        cli(own_server, "delete", name)
    for value in (1, 2):
        (tmp_path / "log.csv").write_text(f"step,loss\n1,{value}\n")
        import_log(own_server, tmp_path / "log.csv", "p/imported")
    own_server.stop()
    store = ("--store", mongodb.uri(empty_database))
    offline("copy-store", "--data", own_server.data, *store)

    with Server(tmp_path / "moved", *store) as server, outfeed.Client(server.address) as client:
        assert points(server, "p/imported") == {"loss": [(1, 2)]}
        client.undo_import("p/imported")
        assert points(server, "p/imported") == {"loss": [(1, 1)]}
        assert storage(server)["deleted_bytes"] > 60_000
        client.purge("p/a~1")
        client.undelete("p/a")
        latest.check(server)
        assert storage(server)["run_bytes"] < 30_000
