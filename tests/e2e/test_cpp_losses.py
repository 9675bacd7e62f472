"""What a C++ job cannot deliver is a gap, with its true cause and size."""

import json
import math
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import outfeed
from outfeed._base.api import messages
from tests.support.cpp_jobs import CppJob
from tests.support.harness import cli, wait_until
from tests.support.jobs import Job, no_server, spool_folders


def read(server, run):
    with outfeed.Client(server.address) as client:
        stored = [value for series in client.series(run, pattern="x") for value in client.history(run, "x").values]
        return client.run(run), stored


def log_durably(job, first, rows):
    job.rows(name="x", first=first, rows=rows)
    assert job.flush() == "OK"
    # What is still in the spool would be sent again.
    wait_until(lambda: spool_folders() and not list(spool_folders()[0].glob("*.seg")), "the spool to empty")


@pytest.mark.parametrize("noticed_by", ["flush", "close"])
@pytest.mark.parametrize(("fault", "cause", "kept"), [("wiped", "another store", 0), ("restored", "back in time", 30)])
def test_a_server_that_lost_its_data_is_told_how_much_and_gets_the_config_again(
    own_server, run_name, tmp_path, fault, cause, kept, noticed_by
):
    with CppJob(own_server.address, run_name, config='{"lr": 1}', tags=["big"]) as job:
        log_durably(job, 0, 30)
        own_server.stop()
        shutil.copytree(own_server.data, tmp_path / "backup")
        own_server.start()
        job.config(json='{"lr": 1}')
        log_durably(job, 30, 0)  # From here on it is connected again, and reads nothing from its spool.
        job.config(json='{"warmup": 7}')
        job.rule(json='{"rule": "non_finite_loss", "action": "off"}')
        log_durably(job, 30, 70)
        own_server.stop()
        shutil.rmtree(own_server.data)
        if fault == "restored":
            shutil.copytree(tmp_path / "backup", own_server.data)
        job.rows(name="x", first=100, rows=5)
        job.send(noticed_by)
        own_server.start()
        assert job.answer().startswith("DATA_LOSS")
        if noticed_by == "flush":
            job.log({"loss": math.nan})
            assert (job.flush(), job.stop_reason()) == ("OK", "")
        job.finish()
        assert any(cause in line and f"points: {100 - kept}," in line for line in job.warnings)
    run, stored = read(own_server, run_name)
    assert (run.config, run.tags, run.state) == ({"lr": 1, "warmup": 7}, ["big"], "finished")
    assert stored == [*range(kept), *range(100, 105)]
    assert [(gap.points, cause in gap.reason) for gap in run.gaps] == [(100 - kept, True)]


def test_sync_blames_the_server_for_what_it_had_acknowledged(own_server, run_name):
    with CppJob(own_server.address, run_name) as job:
        log_durably(job, 0, 100)
        own_server.stop()
        job.rows(name="x", first=100, rows=5)
        assert job.close(ms=0).startswith("DEADLINE_EXCEEDED")
    shutil.rmtree(own_server.data)
    own_server.start()
    assert "another store" in cli(None, "sync").stderr
    run, stored = read(own_server, run_name)
    assert stored == list(range(100, 105))
    assert [(gap.points, "another store" in gap.reason) for gap in run.gaps] == [(100, True)]


FILE_BYTES = 8192


def by_sync(server, run):
    assert "the spool could not be written" in cli(None, "sync").stderr


def by_python(server, run):
    assert outfeed.Run(run, server.address, side_job=True).close(60)


def check_unwritten(server, run_name, logged):
    run, stored = read(server, run_name)
    assert (run.state, spool_folders()) == ("finished", [])
    assert sum(gap.points for gap in run.gaps) == logged - len(stored) > 0
    assert any("could not be written" in gap.reason for gap in run.gaps)


@pytest.mark.parametrize("deliver", [by_sync, by_python])
def test_what_neither_the_spool_nor_the_server_took_is_a_gap(own_server, run_name, deliver):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_BYTES, FILE_BYTES))

    own_server.stop()
    with CppJob(own_server.address, run_name, preexec_fn=no_room, max_memory_bytes=1 << 20) as job:
        job.rows(name="x", rows=5)
        job.flush(ms=0)
        job.rows(name="x", first=5, rows=100_000)
        assert job.close(ms=0).startswith("DATA_LOSS")
        job.finish()
    own_server.start()
    deliver(own_server, run_name)
    check_unwritten(own_server, run_name, 100_005)


def test_sync_reads_the_python_clients_tally(own_server, run_name):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, ({FILE_BYTES}, {FILE_BYTES}))
        run = outfeed.Run(NAME, system_interval=None)
        for step in range(20_000):
            run.log({{"x": step}})
        run.close(0)
    """
    own_server.stop()
    with Job(source, own_server.address, run_name) as job:
        job.wait()
    own_server.start()
    by_sync(own_server, run_name)
    check_unwritten(own_server, run_name, 20_000)


def test_a_stream_that_is_aborted_is_opened_again_without_a_word(run_name, tmp_path):
    calls = []

    def ingest(requests, context):
        calls.append(next(requests))
        yield messages.IngestResponse(run_id="0123", notices=["a notice"])
        if len(calls) % 3:
            context.abort(grpc.StatusCode.ABORTED, "regrouped")
        for request in requests:
            if request.HasField("end"):
                yield messages.IngestResponse(ended=True)

    method = grpc.stream_stream_rpc_method_handler(
        ingest, messages.IngestRequest.FromString, messages.IngestResponse.SerializeToString
    )
    with ThreadPoolExecutor(2) as pool:
        gate = grpc.server(pool, [grpc.method_handlers_generic_handler("outfeed.v1.IngestService", {"Ingest": method})])
        address = f"127.0.0.1:{gate.add_insecure_port('127.0.0.1:0')}"
        gate.start()
        try:
            with CppJob(address, run_name) as job:
                assert job.close() == "OK"
                assert job.stderr == "outfeed: a notice\n"
            with no_server() as away, CppJob(away, run_name) as job:
                job.close(ms=0)
            result = cli(None, "sync", tmp_path / "spool", "--server", address, "--wait", "1ms", "--json")
        finally:
            gate.stop(None).wait()
    assert [(spool["state"], spool["notices"]) for spool in json.loads(result.stdout)] == [("delivered", ["a notice"])]
    assert (len(calls), result.stderr.count("a notice")) == (6, 1)
