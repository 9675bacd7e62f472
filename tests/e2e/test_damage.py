"""Damage to the store's files is named, never served or passed over, and salvage says what it cost."""

import random
import re
import shutil

import numpy as np
import pytest

import outfeed
from tests.support.harness import Server, cli
from tests.support.jobs import SOAK
from tests.support.load import Writer, values_at
from tests.support.operating import flip_bit, offline, refused_start
from tests.support.secured import SecuredServer
from tests.support.wire import Wire

# One run is sealed in a table file. The other is in the log, a batch to a write.
SEALED = Writer("damage/sealed", rows=5000)
SEALED_BATCHES = 12
LOGGED = Writer("damage/logged", rows=100)
LOGGED_BATCHES = 20


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sound")) as server:
        SEALED.write(server, SEALED_BATCHES, end=True)
        server.restart()
        # The stream stays open, so that the last write is an acknowledged batch and not the note of its closing.
        with Wire(server.address) as wire:
            LOGGED.send(wire.ingest(LOGGED.run, **LOGGED.hello), LOGGED_BATCHES)
            server.kill()
    return server.data


@pytest.fixture
def victim(sound, tmp_path):
    """A server that has not been started."""
    server = Server(tmp_path)
    shutil.copytree(sound, server.data)
    return server


def largest(server, pattern):
    return max((server.data / "store").glob(pattern), key=lambda file: file.stat().st_size)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def offset_in_log(log, batch):
    return log.read_bytes().index(values_at(0, [(batch - 1) * LOGGED.rows + 50]).tobytes())


def salvage(server):
    damaged = contents(server.data / "store")
    assert "the store is damaged" in offline("verify", "--data", server.data, status=1)
    report = offline("salvage", "--data", server.data)
    (aside,) = server.data.glob("damaged-*")
    assert contents(aside / "store") == damaged
    assert "No damage found" in offline("verify", "--data", server.data)
    return report


def gaps(server, writer):
    with Wire(server.address) as wire:
        return wire.call("GetRun", run=writer.run).gaps


def test_sound_store_is_left_alone(victim):
    before = contents(victim.data / "store")
    assert "Runs: 2. Sealed points and tensor summaries: 60000." in offline("verify", "--data", victim.data)
    assert "nothing was done" in offline("salvage", "--data", victim.data)
    assert contents(victim.data / "store") == before
    assert "holds no store" in offline("verify", "--data", victim.data / "typo", status=1)
    with victim:
        assert "in use by another" in offline("salvage", "--data", victim.data, status=1)


def test_flipped_bit_in_the_log_costs_one_batch(victim):
    log = largest(victim, "*.log")
    flip_bit(log, offset_in_log(log, batch=7))
    assert re.search("the store is damaged .*checksum mismatch.*outfeed-server salvage", refused_start(victim.data))

    report = salvage(victim)
    assert log.name in report
    assert '"damage/logged" lost batch 7, of rank 0.' in report
    assert "damage/sealed" not in report
    with victim:
        np.testing.assert_array_equal(LOGGED.steps(victim), np.r_[0:600, 700:2000])
        # The other gap is for whatever else of the run the damaged write may have held.
        assert sorted((gap.first_number, gap.last_number) for gap in gaps(victim, LOGGED)) == [(0, 0), (7, 7)]
        SEALED.check(victim)
        assert not gaps(victim, SEALED)


@pytest.mark.parametrize("place", [0, len("run/") + 3], ids=["prefix", "id"])
def test_flipped_bit_in_the_key_of_the_last_batch_still_names_its_run(victim, place):
    log = largest(victim, "*.log")
    key = log.read_bytes().rindex(b"run/", 0, offset_in_log(log, batch=LOGGED_BATCHES))
    flip_bit(log, key + place)
    assert '"damage/logged" lost' in salvage(victim)
    with victim:
        assert len(LOGGED.steps(victim)) == (LOGGED_BATCHES - 1) * LOGGED.rows
        assert gaps(victim, LOGGED)


def test_a_lost_config_is_owned_up_to_beside_losses_that_can_be_named(tmp_path):
    with Server(tmp_path) as server:
        with outfeed.Run(SEALED.run, server.address, config={"optimizer": "unmistakable"}, side_job=True):
            pass
        Writer(SEALED.run, rows=5000).write(server, 2, end=True)
        server.restart()
    for table in (server.data / "store").glob("*.sst"):
        if (offset := table.read_bytes().find(b"unmistakable")) >= 0:
            flip_bit(table, offset)
    report = salvage(server)
    assert re.search(r"lost \d+ points", report)
    assert "lost perhaps its last batches, config, tags" in report


@pytest.mark.parametrize("in_place", [True, False])
def test_a_server_that_has_lost_its_tokens_does_not_let_everyone_in(tmp_path, in_place):
    with SecuredServer(tmp_path / "first", "--no-tls") as server:
        server.restart()
    table = largest(server, "*.sst")
    flip_bit(table, table.read_bytes().index(b"PRIVATE KEY"))
    salvaged = Server(tmp_path / ("first" if in_place else "second"))
    output = [] if in_place else ["--output", salvaged.data]
    assert "Tokens may be lost" in offline("salvage", "--data", server.data, *output)
    assert "Add --secure" in refused_start(salvaged.data, "--no-tls")
    with SecuredServer(salvaged.folder) as again:
        again.api(None, "ListRuns", status=401)
        again.api(again.admin, "ListRuns")


def lengthen_the_last_write(log):
    """RocksDB takes a record that runs past the end of the file for one that a crash tore."""
    data, offset = log.read_bytes(), 0
    while (end := offset + 7 + int.from_bytes(data[offset + 4 : offset + 6], "little")) < len(data):
        offset = end if -end % 32768 >= 7 else end + -end % 32768
    flip_bit(log, offset + 5, bit=4)


@pytest.mark.parametrize(
    "harm",
    [lengthen_the_last_write, lambda log: log.write_bytes(log.read_bytes()[:-3000]), lambda log: log.unlink()],
    ids=["flipped length", "cut short", "deleted"],
)
def test_log_that_lost_its_end_is_not_taken_for_a_crash(victim, harm):
    harm(largest(victim, "*.log"))
    assert "the store is damaged" in refused_start(victim.data)
    assert re.search(r"the log ends before its last \d+ changes", salvage(victim))
    with victim:
        SEALED.check(victim)


def test_flipped_bit_in_a_table_costs_one_chunk(victim, tmp_path):
    table = largest(victim, "*.sst")
    flip_bit(table, table.stat().st_size // 4)
    with victim, outfeed.Client(victim.address) as client:
        with pytest.raises(outfeed.Error, match=f"the store is damaged .*{table.name}"):
            client.history(SEALED.run, SEALED.name)
        assert table.name in cli(victim, "backup", tmp_path / "backup", status=1).stderr
        LOGGED.check(victim)

    report = salvage(victim)
    ((count, first, last),) = re.findall(r'sealed" lost (\d+) points of "value/0", steps (\d+) to (\d+)', report)
    assert int(count) <= 4096
    with victim, outfeed.Client(victim.address) as client:
        kept = np.r_[0 : int(first), int(last) + 1 : SEALED_BATCHES * SEALED.rows]
        np.testing.assert_array_equal(SEALED.steps(victim), kept)
        assert [gap.points for gap in gaps(victim, SEALED)] == [int(count)]
        # The summaries have forgotten the lost points too.
        assert client.average(SEALED.run)[SEALED.name] == pytest.approx(values_at(0, kept).mean())
        assert sum(bucket.count for bucket in client.chart(SEALED.run, SEALED.name, buckets=3)) == len(kept)
        LOGGED.check(victim)
        resumed = Writer(SEALED.run, rows=SEALED.rows)
        resumed.acknowledged = SEALED_BATCHES
        assert len(resumed.write(victim, 1, end=True).steps(victim)) == len(kept) + SEALED.rows


@pytest.mark.parametrize("name", ["CURRENT", "MANIFEST-*"])
def test_lost_list_of_files_costs_nothing(victim, tmp_path, name):
    largest(victim, name).unlink()
    assert "the store is damaged" in refused_start(victim.data)
    elsewhere = Server(tmp_path / "elsewhere")
    assert "the list of files" in offline("salvage", "--data", victim.data, "--output", elsewhere.data)
    with elsewhere:
        SEALED.check(elsewhere)
        LOGGED.check(elsewhere)


def test_missing_table_is_named(victim):
    table = largest(victim, "*.sst")
    table.unlink()
    assert table.name in refused_start(victim.data)
    assert table.name in salvage(victim)
    with victim:
        LOGGED.check(victim)


@pytest.mark.parametrize("seed", range(150 if SOAK else 4))
def test_no_flipped_bit_costs_a_point_unannounced(victim, seed):
    chance = random.Random(seed)
    file = largest(victim, chance.choice(["*.sst", "*.sst", "*.log"]))
    # What holds a file together lies at its ends.
    flip_bit(file, chance.randrange(-12_000, 600), chance.randrange(8))
    report = offline("salvage", "--data", victim.data)
    with victim, outfeed.Client(victim.address) as client:
        names = {run.name for run in client.runs()}
        for writer in (SEALED, LOGGED):
            found = writer.run in names and writer.name in {series.name for series in client.series(writer.run)}
            steps = writer.steps(victim) if found else []
            assert len(set(steps)) == len(steps)
            if len(steps) < writer.acknowledged * writer.rows:
                assert "Damage: " in report
                assert writer.run not in names or (f'"{writer.run}" lost' in report and gaps(victim, writer))
