"""Each stated limit refuses by name, while a neighbour goes on logging and reading."""

import contextlib
import http.client
import itertools
import json
import ssl
import threading

import grpc
import pytest

from tests.support.harness import wait_until
from tests.support.secured import SecuredServer
from tests.support.wire import rows

MIB = 1 << 20
_numbers = itertools.count()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    limits = {"max_streams": 5, "max_streams_per_token": 3, "max_series_per_run": 100}
    (folder / "config.json").write_text(json.dumps({"limits": limits}))
    with SecuredServer(folder, "--config", folder / "config.json") as server:
        yield server


@pytest.fixture(autouse=True)
def neighbour(secured):
    """Checks, when called and after the test, that a stream opened before it still works and has lost nothing."""
    run, sent = f"neighbour/{next(_numbers)}", []
    with secured.wire(secured.token("write", "neighbour")) as wire:
        stream = wire.ingest(run)

        def check():
            sent.append(len(sent) + 1)
            stream.send(batch=rows(sent[-1], (0, {"loss": sent[-1]})))
            assert stream.wait_for(sent[-1]) == []
            assert list(wire.call("GetHistory", run=run, name="loss").points.values) == sent

        check()
        yield check
        check()
        stream.finish()
    wait_until(lambda: b"outfeed_open_streams 0" in secured.request("GET", "/metrics", token=secured.admin).body, "0")


@pytest.fixture
def wire(secured):
    with secured.wire(secured.token("write", "tests")) as connected:
        yield connected


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **fields)
    return f"{raised.value.code().name}: {raised.value.details()}"


def rejection(wire, run, **message):
    """Of the first batch. The stream goes on."""
    stream = wire.ingest(run)
    stream.send(**message)
    stream.send(batch=rows(2, (1, {"loss": 1})))
    [rejected] = stream.wait_for(2)
    assert wire.call("GetRun", run=run).gaps[0].reason == rejected.reason
    return rejected.reason


def test_message_size(secured, wire, run_name):
    too_large = bytes(64 * MIB + 1)
    assert str(64 * MIB) in refusal(wire.call, "Log", too_large)
    stream = wire.ingest(run_name)
    stream.send(too_large)
    assert str(64 * MIB) in refusal(stream.finish)
    # The refusal comes on the strength of the header, before any of the body is sent.
    reply = secured.request("POST", "/api/v1/Log", token=secured.admin, **{"Content-Length": str(len(too_large))})
    assert f"limit of {64 * MIB}" in reply.json()["message"]
    assert "limit of 16384" in secured.request("POST", "/api/session", iter([b" " * 10_000] * 2)).json()["message"]


def test_tensor_size(wire, run_name):
    stream = wire.ingest(run_name)
    for _ in range(257):
        stream.send(part={"number": 1, "total_bytes": 257 * MIB, "data": bytes(MIB)})
    [rejected] = stream.wait_for(1)
    assert f"limit of {256 * MIB}" in rejected.reason


def test_name_length(wire, run_name):
    wire.call("Log", run=run_name.ljust(512, "x"), values={"x" * 1024: 1})
    assert "512" in refusal(wire.call, "Log", run=run_name.ljust(513, "x"), values={"loss": 1})
    assert "1024" in rejection(wire, run_name, batch=rows(1, (0, {"x" * 1025: 1})))


def test_series_in_a_run(secured, wire, run_name):
    wire.call("Log", run=run_name, values={f"early/{n}": 1 for n in range(60)})
    logged = [(step, {"loss": step, f"loss_at_{step}": 1}) for step in range(50)]
    assert "limit of 100 series" in rejection(wire, run_name, batch=rows(1, *logged))
    assert wire.call("GetRun", run=run_name).gaps[0].points == 11
    assert len(wire.call("ListSeries", run=run_name).series) == 100
    assert "max_series_per_run" in refusal(wire.call, "Log", run=run_name, values={"loss": 1, "one more": 1})
    assert len(wire.call("GetHistory", run=run_name, name="loss").points.values) == 51


def test_config_size(wire, run_name):
    update = {"json": json.dumps({"notes": "x" * 4 * MIB, "lr": 1})}
    reason = rejection(wire, run_name, batch=rows(1, config_updates=[update]))
    assert str(4 * MIB) in reason and '"notes"' in reason
    assert wire.call("GetRun", run=run_name).run.config_json == '{"lr":1}'


def test_streams(secured, wire, run_name, neighbour):
    held = [wire.ingest(run_name, id=f"w{rank}", rank=rank) for rank in range(3)]
    message = refusal(wire.ingest, run_name, id="w3", rank=3)
    assert message.startswith("RESOURCE_EXHAUSTED")
    assert "limit of 3 streams open (max_streams_per_token)" in message
    with secured.wire(secured.admin) as other:
        held.append(other.ingest(run_name, id="w3", rank=3))
        assert "limit of 5 streams open (max_streams)" in refusal(other.ingest, run_name, id="w4", rank=4)
        neighbour()
        for stream in held:
            stream.finish()


def test_requests_that_are_slow_to_arrive_hold_back_only_their_own_connection(wire, neighbour):
    list_runs = wire.channel.stream_unary("/outfeed.v1.RunService/ListRuns")

    def held_back():
        try:
            list_runs(iter([b""]), timeout=0.5)
        except grpc.RpcError as error:
            return error.code() == grpc.StatusCode.DEADLINE_EXCEEDED

    release = threading.Event()
    try:
        calls = [list_runs.future((b"" for _ in [0] if release.wait()), timeout=120) for _ in range(20)]
        wait_until(held_back, "the connection's turns to be taken")
        neighbour()
    finally:
        release.set()
    assert [call.code() for call in calls] == [grpc.StatusCode.OK] * 20


def test_http_bodies_in_hand(secured):
    context = ssl.create_default_context(cafile=secured.authority)
    headers = {"Authorization": f"Bearer {secured.admin}", "Content-Length": str(64 * MIB)}
    large = "{}".ljust(2 * MIB)

    def refused_while_others_arrive():
        with contextlib.ExitStack() as stack:
            for _ in range(8):
                connection = http.client.HTTPSConnection(secured.http, timeout=60, context=context)
                stack.enter_context(contextlib.closing(connection)).request("POST", "/api/v1/Log", None, headers)
            secured.api(secured.admin, "ListRuns")
            return (
                f"limit of {512 * MIB}"
                in secured.request("POST", "/api/v1/Log", large, secured.admin).json()["message"]
            )

    wait_until(refused_while_others_arrive, "the refusal")
    wait_until(lambda: secured.request("POST", "/api/v1/Log", large, secured.admin).status == 400, "room again")


def test_query_size(secured, wire, run_name):
    wire.call("Log", run=run_name, values={"loss": 1})
    assert "limit of 10000" in refusal(wire.call, "GetCharts", runs=[run_name], names=["loss"], buckets=10_001)
    assert "1000000 in a call" in refusal(wire.call, "GetCharts", runs=[run_name] * 101, names=["loss"], buckets=10_000)
    assert "limit of 1024" in refusal(wire.call, "ListSeries", run=run_name, name_pattern="*" * 1025)
    assert f"limit of {4 * MIB}" in refusal(wire.call, "ListRuns", tags=["x" * 4 * MIB])
    request = {"run": run_name, "name": "x" * 4 * MIB}
    assert f"limit of {4 * MIB}" in secured.api(secured.admin, "GetHistory", status=400, **request)["message"]


def test_decode_work(wire):
    limits = wire.call("ListModels").limits
    classes = 1000
    frames = limits.max_search_size // (classes * limits.max_beam_width) + 1
    request = {
        "emissions": {"dtype": "D_TYPE_FLOAT16", "shape": [frames, classes], "data": bytes(2 * frames * classes)},
        "format": {"kind": "EMISSION_KIND_LOGITS", "blank": 0},
        "options": {"beam_width": limits.max_beam_width},
    }
    assert str(limits.max_search_size) in refusal(wire.call, "Decode", **request)
