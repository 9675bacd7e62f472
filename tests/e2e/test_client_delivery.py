"""Every point arrives exactly once, whatever fails."""

import contextlib
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import outfeed
from outfeed._base.api import messages
from outfeed._spool.records import SegmentReader, list_segments
from tests.support.harness import cli, wait_until
from tests.support.jobs import SOAK, Job, points_of, spool_folders, spooled_batches, warnings_of
from tests.support.proxy import CuttingProxy


def values(server, name, series="x"):
    return outfeed.Client(server.address).history(name, series).values.tolist()


def leave_a_spool(server, name, batches):
    """Logs one point a batch while the server is down, and starts that again."""
    server.stop()
    run = outfeed.Run(name, server.address)
    for step in range(batches):
        run.log({"x": step})
        assert run._writer.queue.mark().wait(60)
    assert not run.close(0)
    server.start()
    [folder] = spool_folders()
    return folder


def next_start(server, name):
    assert outfeed.Run(name, server.address, side_job=True).close(60)


def sync(server, name):
    cli(None, "sync")


def test_through_an_outage_no_call_waits_and_every_point_arrives_once(own_server, run_name):
    source = f"""
        with outfeed.Run(NAME) as run:
            run.log({{"x": 0}})
            print(run.flush(60))
            input()
            steps, slowest, end = 1, 0, time.monotonic() + {60 if SOAK else 2}
            while (began := time.monotonic()) < end:
                run.log({{"x": steps}})
                steps, slowest = steps + 1, max(slowest, time.monotonic() - began)
                time.sleep(0.002)
            print(steps, slowest)
            input()
            print(run.flush(60))
            input()
    """
    with Job(source, own_server.address, run_name) as job:
        assert job.line() == "True"
        own_server.kill()
        job.resume()
        steps, slowest = job.line().split()
        own_server.start()
        job.resume()
        assert job.line() == "True"
        wait_until(lambda: not list_segments(spool_folders()[0]), "what is acknowledged to leave the spool")
        job.resume()
        job.wait()
        assert job.stderr.count("is unavailable") == 1
    assert float(slowest) < 1
    assert values(own_server, run_name) == list(range(int(steps)))


def test_a_frozen_server_holds_up_neither_logging_nor_closing_nor_exit(own_server, run_name):
    source = """
        run = outfeed.Run(NAME)
        run.log({"x": 0})
        print(run.flush(60))
        input()
        for step in range(1, 21):
            run.log({"x": step})
            run.log_tensor("t", np.ones(1 << 17), step)
        print(run.close(1))
    """
    with Job(source, own_server.address, run_name) as job:
        assert job.line() == "True"
        own_server.process.send_signal(signal.SIGSTOP)
        try:
            began = time.monotonic()
            job.resume()
            assert job.line() == "False"
            job.wait()
            assert time.monotonic() - began < 10  # gRPC alone would notice after 20 s.
        finally:
            own_server.process.send_signal(signal.SIGCONT)
    cli(None, "sync")
    assert values(own_server, run_name) == list(range(21))
    assert outfeed.Client(own_server.address).tensor_stats(run_name)["t"].count == 20 << 17


@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_every_point_arrives_once_through_cuts_and_kills(own_server, run_name, seed):
    # Each life of the job logs a series of its own, and prints how far that is surely in the spool or on the server.
    source = """
        run, name = outfeed.Run(NAME), os.environ["LIFE"]
        for step in range(10**9):
            run.log({name: step}, step)
            run.log_tensor(f"tensor {name}", np.full(100, step), step)
            time.sleep(0.001)
            if step % 100 == 99:
                assert run._writer.queue.mark().wait(60)
                run._writer.outbox.spool()
                print(step + 1)
    """
    chance, promised = random.Random(seed), {}
    with CuttingProxy(own_server.address, seed, mean_bytes=40_000) as proxy:
        for life in map(str, range(100)):
            with Job(source, proxy.address, run_name, LIFE=life) as job:
                for _ in range(chance.randint(4, 9)):
                    promised[life] = int(job.line())
                    if chance.random() < 0.15:
                        own_server.kill()
                        own_server.start()
                time.sleep(chance.random() / 10)
                job.kill()
            if len(promised) >= 3 and min(proxy.cuts["request"], proxy.cuts["acknowledgement"]) >= 3:
                break
        own_server.kill()
        own_server.start()
        proxy.heal()
        assert outfeed.Run(run_name, proxy.address, side_job=True).close(60)

    assert min(proxy.cuts["request"], proxy.cuts["acknowledgement"]) >= 3
    client = outfeed.Client(own_server.address)
    stats = client.tensor_stats(run_name)
    for life, count in promised.items():
        found = values(own_server, run_name, life)
        assert found == list(range(max(count, len(found))))
        tensors = stats[f"tensor {life}"]
        assert len(found) - 1 <= tensors.records == tensors.last_step + 1 <= len(found)
    assert client.run(run_name).gaps == []
    assert spool_folders() == []


@pytest.mark.parametrize("deliver", [next_start, sync])
def test_damage_becomes_a_gap_and_a_torn_tail_does_not(own_server, run_name, deliver):
    folder = leave_a_spool(own_server, run_name, batches=5)
    [(_, segment)] = list_segments(folder)
    data = bytearray(segment.read_bytes())
    payloads = [data.index(SegmentReader(folder).read(number).payload) for number in range(1, 6)]
    data[payloads[1] + 3] ^= 1
    segment.write_bytes(data[: payloads[4] + 3])
    deliver(own_server, run_name)
    assert values(own_server, run_name) == [0, 2, 3]
    details = outfeed.Client(own_server.address).run(run_name)
    assert [(gap.first_batch, gap.last_batch, gap.attempt) for gap in details.gaps] == [(2, 2, details.attempts[0].id)]
    assert details.state == "lost"


@pytest.mark.parametrize("deliver", [next_start, sync])
def test_a_replayed_spool_doubles_nothing_and_revives_no_deleted_run(own_server, run_name, tmp_path, deliver):
    family = leave_a_spool(own_server, run_name, batches=20).parent
    shutil.copytree(family, tmp_path / "copy")
    deliver(own_server, run_name)
    own_server.await_sealing()
    own_server.restart()

    shutil.copytree(tmp_path / "copy", family)
    deliver(own_server, run_name)
    assert values(own_server, run_name) == list(range(20))

    client = outfeed.Client(own_server.address)
    client.delete(run_name)
    shutil.copytree(tmp_path / "copy", family)
    deliver(own_server, run_name)
    assert [client.series(run) for run in client.runs()] == ([[]] if deliver is next_start else [])
    assert spool_folders() == []


def test_what_is_dropped_at_a_limit_shows_on_the_run(own_server, run_name):
    own_server.stop()
    with outfeed.Run(run_name, own_server.address, max_spool_bytes=50_000, max_memory_bytes=100_000) as run:
        for step in range(10_000):
            run.log({"x": step})
        own_server.start()
        assert not run.flush(None)
        assert run.flush(None)
        wait_until(lambda: not list_segments(spool_folders()[0]), "the spool to empty")
        run.log({"afterwards": 1})
    client = outfeed.Client(own_server.address)
    kept, gaps = len(client.history(run_name, "x")), client.run(run_name).gaps
    assert 0 < kept < 10_000 == kept + sum(gap.points for gap in gaps)
    assert "was full" in gaps[0].reason
    assert client.average(run_name)["afterwards"] == 1


def test_without_a_usable_spool_data_waits_in_memory(own_server, run_name, tmp_path, caplog):
    (tmp_path / "file").touch()
    own_server.stop()
    with outfeed.Run(run_name, own_server.address, spool_dir=tmp_path / "file" / "spool") as run:
        run.log({"x": 1})
        assert not run.flush(0.3)
        own_server.start()
        assert run.flush(60)
    assert values(own_server, run_name) == [1]
    [warning] = warnings_of(caplog)
    assert "cannot write the spool" in warning


def test_a_spool_that_is_deleted_under_the_job_leaves_a_gap_and_is_made_again(own_server, run_name):
    own_server.stop()
    with outfeed.Run(run_name, own_server.address) as run:
        run.log({"x": 1})
        wait_until(lambda: spool_folders() and spooled_batches(), "the point to be spooled")
        shutil.rmtree(os.environ["OUTFEED_SPOOL_DIR"])
        run.log({"x": 2})
        wait_until(lambda: spool_folders() and spooled_batches(), "the spool to be made again")
        own_server.start()
        assert not run.close(None)
    assert values(own_server, run_name) == [2]
    assert outfeed.Client(own_server.address).run(run_name).gap_count == 1


def test_a_refused_token_is_reported_once_and_the_data_is_kept(run_name, caplog):
    tokens = []

    class Refusing(grpc.GenericRpcHandler):
        def service(self, details):
            if details.method.endswith("/Ingest"):
                tokens.append(dict(details.invocation_metadata)["authorization"])
            return grpc.stream_stream_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is unknown")
            )

    with ThreadPoolExecutor(2) as pool:
        gate = grpc.server(pool, [Refusing()])
        address = f"127.0.0.1:{gate.add_insecure_port('127.0.0.1:0')}"
        gate.start()
        try:
            run = outfeed.Run(run_name, address, token="s3cret\n")
            for step in range(2):
                run.log({"x": step})
                assert not run.flush(None)
            assert not run.close(None)
            with pytest.raises(outfeed.PermissionDeniedError, match="the token is unknown"):
                outfeed.Client(address).runs()
        finally:
            gate.stop(None).wait()
    assert tokens == ["Bearer s3cret"]
    [warning] = warnings_of(caplog)
    assert "the token is unknown" in warning
    assert points_of(spooled_batches()) == [("x", 0, 0), ("x", 1, 1)]
    assert not any(b"s3cret" in path.read_bytes() for path in spool_folders()[0].iterdir())


def test_streams_that_the_server_aborts_give_no_warning_and_a_repeated_notice_gives_one(run_name, caplog):
    streams = []

    def ingest(requests, context):
        streams.append(next(requests))
        yield messages.IngestResponse(run_id="id", notices=["it is so"]).SerializeToString()
        if len(streams) < 6:
            context.abort(grpc.StatusCode.ABORTED, "regrouping")
        next(request for request in requests if messages.IngestRequest.FromString(request).HasField("end"))
        yield messages.IngestResponse(ended=True).SerializeToString()

    methods = {"Ingest": grpc.stream_stream_rpc_method_handler(ingest)}
    with ThreadPoolExecutor(2) as pool:
        gate = grpc.server(pool, [grpc.method_handlers_generic_handler("outfeed.v1.IngestService", methods)])
        address = f"127.0.0.1:{gate.add_insecure_port('127.0.0.1:0')}"
        gate.start()
        try:
            assert outfeed.Run(run_name, address).close(60)
        finally:
            gate.stop(None).wait()
    assert (len(streams), caplog.messages) == (6, [f"outfeed: {run_name}: it is so"])


if SOAK:

    def test_heartbeats_tell_an_idle_rank_from_a_silent_one(server, run_name):
        source = "run = outfeed.Run(NAME, system_interval=None)\nrun.log({'x': 1})\nprint(run.flush(60))\ninput()"
        with contextlib.ExitStack() as stack:
            ranks = [stack.enter_context(Job(source, server.address, run_name, RANK=r, WORLD_SIZE=2)) for r in (0, 1)]
            assert [rank.line() for rank in ranks] == ["True", "True"]
            ranks[1].process.send_signal(signal.SIGSTOP)
            time.sleep(80)
            [attempt] = outfeed.Client(server.address).attempts(run_name)
        assert [rank.state for rank in attempt.ranks] == ["running", "lost"]
