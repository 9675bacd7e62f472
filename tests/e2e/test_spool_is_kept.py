"""Neither client gives up its data on an answer that only looks final."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import outfeed
from outfeed._base.api import messages
from tests.support.cpp_jobs import CppJob
from tests.support.harness import wait_until
from tests.support.jobs import points_of, spooled_batches


@contextlib.contextmanager
def python_job(address, name):
    """Gives a function that logs a value, and one that closes the run and says whether all was delivered."""
    run = outfeed.Run(name, address)
    try:
        yield lambda value: run.log({"x": value}), run.close
    finally:
        run.close(0)


@contextlib.contextmanager
def cpp_job(address, name):
    with CppJob(address, name) as job:
        yield lambda value: job.log({"x": value}), lambda seconds: job.close(ms=1000 * seconds) == "OK"


@contextlib.contextmanager
def gateway(answer):
    """A server whose Ingest is `answer(number of the call, context)`. Gives its address and its calls."""
    calls = []

    def ingest(requests, context):
        calls.append(next(requests))
        yield from answer(len(calls), context)

    method = grpc.stream_stream_rpc_method_handler(
        ingest, response_serializer=messages.IngestResponse.SerializeToString
    )
    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(
            pool, [grpc.method_handlers_generic_handler("outfeed.v1.IngestService", {"Ingest": method})]
        )
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield address, calls
        finally:
            server.stop(None).wait()


@pytest.mark.parametrize("job", [python_job, cpp_job])
@pytest.mark.parametrize("code", [grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.UNIMPLEMENTED], ids=str)
def test_a_proxys_error_is_tried_again(run_name, job, code):
    def answer(call, context):
        if call > 1:
            context.abort(code, "no route")
        yield messages.IngestResponse(run_id="0123")

    with gateway(answer) as (address, calls), job(address, run_name) as (log, close):
        log(7)
        wait_until(lambda: len(calls) > 3, "more tries")
        assert not close(0)
    assert points_of(spooled_batches()) == [("x", 0, 7)]
