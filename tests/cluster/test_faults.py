"""Two servers over a sharded cluster lose and double nothing, whatever fails while jobs log."""

import functools
import os
import random
import struct
import threading

import numpy as np
import pytest

import outfeed
from tests.cluster.load import Load, get, is_ready, open_streams, patiently
from tests.cluster.valve import Valve
from tests.support.harness import Server, wait_until
from tests.support.jobs import SOAK
from tests.support.wire import Wire, rows

pytestmark = pytest.mark.xdist_group("cluster")

# So that a server soon gives up on a database that has fallen silent.
IMPATIENT = "?socketTimeoutMS=2000&connectTimeoutMS=1000&serverSelectionTimeoutMS=1000"


def on_each(*servers):
    return lambda _: all(open_streams(server) > 0 for server in servers)


def test_killing_a_server(pair, run_name):
    a, b = pair
    with Load(run_name, pair, on_each(a, b)) as load:
        load.go_on()
        a.kill()
        load.go_on()
        # Now every writer is on the second, and must come back.
        a.start()
        b.kill()
        load.go_on()
        load.finish(a, b.start())


def test_killing_a_shards_primary(mongodb, pair, run_name):
    shard = mongodb.shards[0]

    def writes_to_the_shard(load):
        with outfeed.Client(pair[0].address) as client, shard.primary().connect() as database:
            ids = "|".join(client.run(job.name).id for job in load.jobs)
            return database.outfeed.entries.find_one({"p": {"$regex": f"^run/({ids})/"}}) is not None

    with Load(run_name, pair, lambda load: writes_to_the_shard(load) and on_each(*pair)(load)) as load:
        load.go_on()
        primary = shard.primary()
        primary.kill()
        try:
            load.go_on()
            assert shard.primary() is not primary
        finally:
            primary.start()
        load.finish(*pair)


def test_cutting_a_server_off_from_the_database(mongodb, tmp_path, run_name):
    with (
        Valve(mongodb.entry.address) as valve,
        Server(tmp_path / "a", "--store", mongodb.uri()) as a,
        Server(tmp_path / "b", "--store", f"mongodb://{valve.address}/outfeed{IMPATIENT}") as b,
        Load(run_name, (a, b), on_each(a, b)) as load,
        outfeed.Run(run_name, server=b.address) as only_on_b,
    ):
        only_on_b.log({"x": 0}, step=0)
        assert only_on_b.flush(timeout=120)
        load.go_on()

        valve.shut()
        only_on_b.log({"x": 1}, step=1)
        wait_until(lambda: not is_ready(b), "the server to notice")
        assert get(b, "/healthz")[0] == 200
        assert "\noutfeed_mongodb_reachable 0" in get(b, "/metrics")[1]
        with outfeed.Client(b.address) as client, pytest.raises(outfeed.UnavailableError, match="database"):
            client.runs()
        load.go_on()
        assert not only_on_b.flush(timeout=0.5)
        with outfeed.Client(f"{b.address},{a.address}") as client:
            assert client.history(run_name, "x").steps.tolist() == [0]

        valve.open()
        wait_until(lambda: is_ready(b), "the server to recover")
        assert only_on_b.flush(timeout=120)
        load.go_on()
        load.finish(a, b)
        with outfeed.Client(a.address) as client:
            assert client.history(run_name, "x").steps.tolist() == [0, 1]


def test_what_a_killed_server_left_undone_is_done_by_the_other(mongodb, pair, run_name):
    a, b = pair
    # Noise in a wide beam, which keeps one core busy for seconds.
    a.program = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *a.program]
    a.restart()
    logits = np.random.default_rng(0).normal(size=(16, 2000, 27)).astype(np.float16)
    form = {"kind": "logits", "blank": 0, "vocabulary": "-abcdefghijklmnopqrstuvwxyz", "beam_width": 96}
    with outfeed.Client(b.address) as client, mongodb.entry.connect() as database:
        with outfeed.Run(run_name, server=a.address) as run:
            for step in range(4):
                run.log_ctc("eval", logits, ["abc"] * 16, step=step, **form)
            assert run.flush(timeout=120)
            # Its last batch is in the journal, and nobody is left to ask for a seal.
            run.log({"x": 1}, step=0)
            assert run.flush(timeout=120)
            a.kill()
            run.close(timeout=0)
        shard = f"run/{client.run(run_name).id}/0"

        def count(tag):
            return database.outfeed.entries.count_documents({"p": shard, "_id": {"$regex": f"\t{ord(tag):x}"}})

        assert count("j") > 0 and client.history(run_name, "eval/cer").pending > 0
        wait_until(lambda: count("j") + count("e") == 0, "the other server to take over", timeout=180)
        rates = client.history(run_name, "eval/cer")
        assert (rates.steps.tolist(), rates.counts.tolist(), rates.pending) == ([0, 1, 2, 3], [48] * 4, 0)
        assert client.history(run_name, "x").values.tolist() == [1]


def test_a_writers_old_stream_may_go_on_after_it_has_moved(pair, run_name):
    batches = [rows(number, (number, {"x": number})) for number in range(1, 41)]
    with Wire(pair[0].address) as first, Wire(pair[1].address) as second, outfeed.Client(pair[0].address) as client:
        old = first.ingest(run_name)
        for batch in batches[:10]:
            old.send(batch=batch)
        old.wait_for(10)
        new = second.ingest(run_name)
        assert new.greeting.durable_number == 10
        for batch in batches[10:]:
            new.send(batch=batch)
            if batch.number <= 25:
                old.send(batch=batch)
        new.send(end={})  # Which has the journal sealed.
        new.finish()
        for batch in batches[25:]:
            old.send(batch=batch)
        old.wait_for(40)
        old.finish()
        assert client.history(run_name, "x").values.tolist() == list(range(1, 41))


def test_a_log_call_that_timed_out_and_lands_late_displaces_no_later_one(mongodb, tmp_path, run_name):
    first, second = 1.23456789, 9.87654321
    second_is_on_its_way = threading.Event()

    def stored():
        with mongodb.entry.connect() as database:
            journal = database.outfeed.entries.find({"_id": {"$regex": f"^run/{run_id}/0\t{ord('j'):x}"}})
            return b"".join(entry["v"] for entry in journal)

    def reorder(data):
        if b"insert" in data and struct.pack("d", first) in data:
            second_is_on_its_way.wait(120)
        elif b"insert" in data and struct.pack("d", second) in data:
            second_is_on_its_way.set()
            wait_until(lambda: struct.pack("d", first) in stored(), "the first to land")

    with (
        Valve(mongodb.entry.address, reorder) as valve,
        Server(tmp_path, "--store", f"mongodb://{valve.address}/outfeed{IMPATIENT}&retryWrites=false") as server,
        outfeed.Client(server.address) as client,
    ):
        log = functools.partial(client._connection.call, "Log", run=run_name)
        with pytest.raises(outfeed.UnavailableError, match="insert"):
            log(step=1, values={"x": first})
        run_id = patiently(lambda: client.run(run_name)).id
        log(step=2, values={"x": second})
        assert patiently(lambda: client.history(run_name, "x")).values.tolist() == [first, second]


@pytest.mark.skipif(not SOAK, reason="takes minutes; set OUTFEED_SOAK=1")
@pytest.mark.timeout(1200)
def test_random_faults_one_after_another(mongodb, tmp_path, run_name):
    chance = random.Random(1)
    with (
        Valve(mongodb.entry.address) as valve,
        Server(tmp_path / "a", "--store", mongodb.uri()) as a,
        Server(tmp_path / "b", "--store", f"mongodb://{valve.address}/outfeed") as b,
        Load(run_name, (a, b), on_each(a, b)) as load,
    ):
        for fault in chance.sample(["a", "b", "primary", "valve", "router", "shard"] * 2, 12):
            whole = {"router": mongodb.entry, "shard": mongodb.shards[1].members[0]}
            victim = {"a": a, "b": b, "primary": mongodb.shards[0].primary(), **whole}.get(fault)
            victim.kill() if victim else valve.shut()
            # With a router or a whole shard away nothing can be flushed, so the jobs only spool.
            load.log_for(300) if fault in whole else load.go_on(chance.randrange(30, 300))
            victim.start() if victim else valve.open()
            wait_until(lambda: is_ready(a) and is_ready(b), "both servers to be ready", timeout=120)
            load.go_on()
        load.finish(a, b)
