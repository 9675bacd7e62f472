"""The ingest protocol, spoken directly."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import outfeed
from outfeed._base.api import messages
from tests.support.wire import Wire, rows

FLOAT32 = 2


@pytest.fixture
def wire(server):
    with Wire(server.address) as opened:
        yield opened


@contextlib.contextmanager
def refused(code, cause):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code
    assert cause in caught.value.details()


def steps(wire, run, name="loss"):
    return list(wire.call("GetHistory", run=run, name=name).points.steps)


def test_a_reconnecting_writer_learns_where_it_was_and_repeats_are_ignored(wire, run_name):
    first = wire.ingest(run_name)
    for number in (1, 2):
        first.send(batch=rows(number, (number, {"loss": 1})))
    first.wait_for(2)
    second = wire.ingest(run_name)
    assert (second.greeting.durable_number, second.greeting.run_id) == (2, first.greeting.run_id)
    for stream in (second, first):
        for number in (1, 2, 3):
            stream.send(batch=rows(number, (number, {"loss": 1})))
        stream.send(end={})
        last = stream.finish()[-1]
        assert (last.durable_number, last.ended) == (3, True)
    assert steps(wire, run_name) == [1, 2, 3]


def test_a_number_left_out_ends_the_stream_after_acknowledging_what_came_before(wire, run_name):
    stream = wire.ingest(run_name)
    stream.send(batch=rows(1, (1, {"loss": 1})))
    stream.send(batch=rows(3, (3, {"loss": 1})))
    stream.wait_for(1)
    with refused("INVALID_ARGUMENT", "batch 3 came where 2 was due"):
        stream.finish()
    stream = wire.ingest(run_name)
    stream.send(skip={"first_number": 1, "last_number": 2, "reason": "the disk died"})
    stream.send(batch=rows(3, (3, {"loss": 1})))
    stream.finish()
    assert steps(wire, run_name) == [1, 3]
    [gap] = wire.call("GetRun", run=run_name).gaps
    assert (gap.first_number, gap.last_number, gap.reason) == (2, 2, "the disk died")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"tensor": {"dtype": FLOAT32, "shape": [2, 3], "data": bytes(20)}}, "20"),
        ({"tensor": {"dtype": 99, "shape": [1], "data": bytes(4)}}, "dtype"),
        ({"tensor": {"dtype": FLOAT32, "shape": [2**62, 2**62], "data": b""}}, "shape"),
        ({"tensor": {"dtype": FLOAT32, "shape": [2], "data": bytes(8)}, "mask": {"valid_rows": 3}}, "valid_rows"),
        ({"tensor": {"dtype": FLOAT32, "shape": [2]}, "summary": {"count": 2, "nan_count": 3}}, "summary"),
        ({"tensor": {"dtype": FLOAT32, "shape": [1], "data": bytes(4)}, "epoch": -2}, "epoch is -2"),
    ],
)
def test_a_bad_tensor_is_rejected_by_cause_and_the_rest_of_its_batch_is_kept(wire, run_name, record, cause):
    good = {"name_index": 2, "tensor": {"dtype": FLOAT32, "shape": [1], "data": bytes(4)}}
    stream = wire.ingest(run_name)
    stream.send(
        batch=rows(1, (1, {"loss": 1}), more_names=["bad", "good"], tensors=[{"name_index": 1, **record}, good])
    )
    stream.send(batch=rows(2, (2, {"loss": 1})))
    [rejection] = stream.wait_for(2)
    assert rejection.number == 1
    assert '"bad"' in rejection.reason
    assert cause in rejection.reason
    assert steps(wire, run_name) == [1, 2]
    assert [stats.name for stats in wire.call("GetTensorStats", run=run_name).tensors] == ["good"]
    [gap] = wire.call("GetRun", run=run_name).gaps
    assert (gap.tensors, gap.points, gap.reason) == (1, 0, rejection.reason)


def test_bad_scalars_and_unreadable_batches_become_gaps(wire, run_name):
    stream = wire.ingest(run_name)
    stream.send(batch=rows(1, (1, {"": 5, "loss": 1, "x" * 2000: 6}), (2, {"loss": 2})))
    uneven = rows(2, (3, {"loss": 1}))
    uneven.scalars.values.append(1)
    stream.send(batch=uneven)
    stream.send(part={"number": 3, "total_bytes": 5, "data": b"\x08\x03\x12\x01\xff"})
    stream.send(batch=rows(4, (4, {"loss": 4}), config_updates=[{"json": "[1]"}]))
    reasons = [rejection.reason for rejection in stream.wait_for(4)]
    for reason, cause in zip(reasons, ["name has 0 bytes", "2 values", "UTF-8", "JSON object"], strict=True):
        assert cause in reason
    assert list(wire.call("GetHistory", run=run_name, name="loss").points.values) == [1, 2, 4]
    assert [gap.points for gap in wire.call("GetRun", run=run_name).gaps] == [2, 2, 0, 0]


def test_a_kind_of_record_from_a_later_release_is_not_dropped_unseen(wire, run_name):
    batch = rows(1, (1, {"loss": 1}))
    batch.MergeFromString(b"\xfa\x07\x01x")  # Field 127.
    stream = wire.ingest(run_name)
    stream.send(batch=batch)
    [rejection] = stream.wait_for(1)
    assert "too old" in rejection.reason
    assert steps(wire, run_name) == [1]
    assert wire.call("GetRun", run=run_name).gap_count == 1


@pytest.mark.parametrize(("outcome", "ended"), [("OUTCOME_LOST", False), ("OUTCOME_FAILED", True)])
def test_a_writer_given_up_for_lost_is_not_told_that_it_has_ended(wire, run_name, outcome, ended):
    """A copy of its spool may have been delivered, and a writer that has ended discards what it holds."""
    stream = wire.ingest(run_name)
    stream.send(end={"outcome": outcome})
    assert stream.finish()[-1].ended
    assert wire.ingest(run_name).greeting.ended is ended


def test_a_batch_larger_than_a_stored_value_arrives_in_parts(wire, run_name):
    count = 600_000
    scalars = {"steps": range(count), "times_ms": [0] * count, "sizes": [1] * count, "name_indexes": [0] * count}
    values = np.random.default_rng(0).normal(size=count)
    encoded = messages.Batch(number=1, names=["loss"], scalars={**scalars, "values": values}).SerializeToString()
    assert len(encoded) > 4 << 20
    stream = wire.ingest(run_name)
    for start in range(0, len(encoded), 1 << 20):
        stream.send(part={"number": 1, "total_bytes": len(encoded), "data": encoded[start : start + (1 << 20)]})
    assert stream.wait_for(1) == []
    assert wire.call("GetAverage", run=run_name).averages[0].value == pytest.approx(values.mean(), rel=1e-9)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ([{"heartbeat": {}}], "Hello"),
        ([{"hello": {"writer": {"id": "w", "run": "no project"}}}], "project/name"),
        (["hello", "hello"], "Hello"),
        (["hello", {"batch": {"number": 0}}], "numbered 1, 2, 3"),
        (["hello", {"part": {"number": 1, "total_bytes": 9, "data": b"x"}}], "middle of a batch"),
        (["hello", {"part": {"number": 1, "total_bytes": 1, "data": b"xx"}}], "lacks 1"),
        (["hello", b"\xff\xff"], "not a valid IngestRequest"),
    ],
)
def test_a_broken_protocol_ends_only_that_stream(wire, run_name, sent, cause):
    stream = wire.ingest()
    for message in sent:
        if isinstance(message, bytes):
            stream.send(message)
        else:
            stream.send(**({"hello": {"writer": {"id": "w", "run": run_name}}} if message == "hello" else message))
    with refused("INVALID_ARGUMENT", cause):
        stream.finish()
    wire.call("Log", run=run_name, values={"loss": 1})


def test_write_is_safe_to_repeat(wire, run_name):
    request = {"hello": {"writer": {"id": "w", "run": run_name}}, "end": {"outcome": "OUTCOME_FAILED"}}
    for _ in range(2):
        state = wire.call("Write", batches=[rows(n, (n, {"loss": 1})) for n in (1, 2)], **request).state
        assert (state.durable_number, state.ended) == (2, True)
    assert steps(wire, run_name) == [1, 2]
    assert wire.call("GetRun", run=run_name).run.state == 3


def test_concurrent_log_calls_all_land_and_a_bad_one_stores_nothing(wire, run_name):
    with refused("INVALID_ARGUMENT", "shape"):
        wire.call("Log", run=run_name, values={"loss": 1}, tensors={"t": {"shape": [3], "values": [1, 2]}})
    with refused("NOT_FOUND", run_name):
        wire.call("GetRun", run=run_name)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda step: wire.call("Log", run=run_name, step=step, values={"loss": 1}), range(100)))
    assert steps(wire, run_name) == list(range(100))


def test_tail_pages_through_a_backlog_with_nothing_missed_or_repeated(wire, run_name):
    names = [f"n{i}" for i in range(10)]
    for rank in (0, 1):
        stream = wire.ingest(run_name, id=f"w{rank}", rank=rank)
        for number in range(1, 131):
            scalars = {"steps": range(number * 100, number * 100 + 100), "times_ms": [0] * 100, "sizes": [10] * 100}
            scalars |= {"name_indexes": list(range(10)) * 100, "values": list(range(10)) * 100}
            stream.send(batch={"number": number, "names": names, "scalars": scalars})
        if rank == 0:
            stream.send(end={})  # One writer's points are then sealed, and the other's perhaps not.
        stream.finish()
    seen, replies = [], [wire.call("Tail", run=run_name, from_start=True)]
    while replies[-1].more:
        replies.append(wire.call("Tail", run=run_name, cursor=replies[-1].cursor))
    for reply in replies:
        seen += zip(reply.points.ranks, reply.points.steps, reply.points.values, strict=True)
    assert len(replies) > 2
    assert sorted(seen) == [(rank, step, n) for rank in (0, 1) for step in range(100, 13_100) for n in range(10)]
    with refused("INVALID_ARGUMENT", "cursor"):
        wire.call("Tail", run=run_name, cursor=b"made up")


def test_after_sigkill_every_acknowledged_point_is_there_once(own_server, run_name):
    """Each writer resumes from what the server says, and so ends with each of its steps once."""
    chance = random.Random(7)
    acknowledged = [0, 0, 0]

    def write(wire, rank, enough):
        # Without a launch id, a rank that enrols at the same moment as another may be told to connect again.
        stream = wire.ingest(run_name, id=f"w{rank}", rank=rank, world_size=3, launch_id="one")
        sent = stream.greeting.durable_number
        assert sent >= acknowledged[rank]
        acknowledged[rank] = sent  # If the whole window was stored before the kill, no answer is on its way.
        goal = sent + chance.randint(20, 200)
        with contextlib.suppress(grpc.RpcError):
            while True:
                while sent < acknowledged[rank] + 30:
                    sent += 1
                    stream.send(batch=rows(sent, *((sent * 20 + i, {"loss": sent, "lr": i}) for i in range(20))))
                    if sent % 50 == 0:
                        stream.send(end={})  # Starts a seal, for the kill to interrupt.
                acknowledged[rank] = next(stream.responses).durable_number
                if acknowledged[rank] >= goal:
                    enough.set()
        assert enough.is_set(), stream.responses.details()

    for _ in range(6):
        enough = [threading.Event() for _ in acknowledged]
        with Wire(own_server.address) as wire, ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(write, wire, rank, event) for rank, event in enumerate(enough)]
            reached = all(event.wait(60) for event in enough)
            own_server.kill()
            for writer in writers:
                writer.result()
            assert reached
        own_server.start()
        with outfeed.Client(own_server.address) as client:
            for rank, number in enumerate(acknowledged):
                history = client.history(run_name, "loss", rank=rank)
                assert len(history.steps) >= number * 20
                assert np.array_equal(history.steps, np.arange(20, 20 + len(history.steps)))
                assert np.array_equal(history.values, history.steps // 20)


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_writer_with_no_curve_is_called_an_earlier_run_only_once_it_has_ended(own_server, run_name, has_ended):
    """It may be a rank that has yet to learn its place, and that is between two streams."""
    config = [{"json": '{"lr": 1}'}]
    with Wire(own_server.address) as wire:
        early = wire.ingest(run_name, id="early", world_size=1)
        early.send(batch=rows(1, (0, {"before": 0}), config_updates=config))
        if has_ended:
            early.send(end={})
        early.finish()
    with Wire(own_server.restart().address) as wire:
        batch = rows(1, (0, {"loss": 1}), (1, {"loss": 1}), config_updates=config)
        hello = {"writer": {"id": "placed", "run": run_name, "world_size": 2}}
        notices = wire.call("Write", hello=hello, batches=[batch]).state.notices
    assert ["does not resume" in notice for notice in notices] == [True] * has_ended
