"""Bad input, limits, deadlines and cancellation. Through all of them the server keeps serving."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import outfeed
from outfeed._base.api import messages
from outfeed._transport.connection import Connection
from tests.e2e.decoding import LOGITS, PROBS, peaky
from tests.support.harness import BIN, wait_until

GOOD = [[0.9, 0.1], [0.2, 0.8]]


@pytest.fixture
def client(server):
    with outfeed.Client(server.address) as connected:
        yield connected
        assert connected.decode(GOOD, **PROBS)[0].labels == [0]


@pytest.mark.parametrize(
    ("emissions", "settings", "cause"),
    [
        (GOOD, {"blank": 2}, "blank is 2"),
        (GOOD, {"blank": -3}, "blank is -3"),
        (GOOD, {"blank": None}, "blank"),
        (GOOD, {"blank": 2**40}, "blank is unusable"),
        (GOOD, {"blank": "last"}, "blank is unusable"),
        (GOOD, {"kind": None}, "kind"),
        (GOOD, {"kind": "softmax"}, "choose from 'logits', 'log_probs', 'probs'"),
        (GOOD, {"method": "viterbi"}, "choose from 'beam'"),
        (GOOD, {"beam_width": 0}, "beam_width"),
        (GOOD, {"top_paths": -1}, "top_paths"),
        (GOOD, {"beam_threshold": np.nan}, "beam_threshold"),
        (GOOD, {"vocabulary": "abcd"}, "vocabulary has 4"),
        (GOOD, {"vocabulary": {"a": 0, "b": 2}}, "no token has class 1"),
        (GOOD, {"vocabulary": ["\ud800"]}, "vocabulary is unusable"),
        (GOOD, {"hotwords": {"a": 1}}, "vocabulary"),
        (GOOD, {"hotwords": ["a"], "vocabulary": "a"}, "give each a weight"),
        ([[0.5, 0.5], [0.5, np.nan]], {}, r"frame 1, class 1\) is NaN"),
        ([[np.inf, 0.0]], {"kind": "logits"}, r"frame 0, class 0\) is \+Inf"),
        ([0.5, 0.5], {}, r"\[frames, classes\]"),
        (np.zeros((1, 2, 2)), {}, r"\[frames, classes\]"),
        (np.zeros((2, 0)), {}, "classes"),
        (np.zeros((2, 2), np.int64), {}, "int64"),
        ([[0.5, 0.5], [1.0]], {}, "emissions is unusable"),
        ("logits.npy", {}, "emissions is unusable"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, emissions, settings, cause):
    with pytest.raises(outfeed.InvalidArgumentError, match=cause):
        client.decode(emissions, **{**PROBS, **settings})


def test_unknown_names_are_refused(client):
    with pytest.raises(outfeed.NotFoundError, match="klingon"):
        client.decode(GOOD, model="klingon")
    with pytest.raises(TypeError, match="beam_size"):
        client.decode(GOOD, **PROBS, beam_size=3)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ({"dtype": 2, "shape": [2, 3], "data": bytes(20)}, "needs 24 bytes, but the data has 20"),
        ({"dtype": 99, "shape": [1, 1], "data": bytes(4)}, "unknown dtype 99"),
        ({"dtype": 2, "shape": [-2, -3], "data": bytes(24)}, "negative size"),
        ({"dtype": 2, "shape": [2**32, 2**32]}, "too large"),
    ],
)
def test_a_malformed_tensor_is_refused_by_every_method(client, server, tensor, cause):
    connection, form = Connection(server.address), messages.EmissionFormat(kind=1, blank=0)
    for method in ("Decode", "Score", "Align"):
        with pytest.raises(outfeed.InvalidArgumentError, match=cause):
            connection.call(method, emissions=tensor, format=form)
    with pytest.raises(outfeed.InvalidArgumentError, match=cause):
        connection.call("DecodeBatch", batch={"emissions": tensor}, format=form)
    connection.close()


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"lengths": [5] * 5}, "lengths has 5 entries, but the batch has 3 rows; is time_major right"),
        ({"lengths": [1.0, 0.5, 0.2]}, "whole numbers"),
        ({"mask": []}, "mask has 0 entries"),
        ({"valid_rows": 4}, "valid_rows is 4"),
        ({"valid_rows": 1, "mask": [1, 0, 0]}, "not both"),
    ],
)
def test_a_layout_must_fit_its_batch(client, layout, cause):
    with pytest.raises(outfeed.InvalidArgumentError, match=cause):
        client.decode_batch(peaky(3, 5, 4), **LOGITS, **layout)


@pytest.mark.parametrize(("labels", "cause"), [([1], "blank"), ([7], "7"), ("a", "vocabulary"), ([0, 0], "frames")])
def test_an_impossible_transcript_cannot_be_aligned(client, labels, cause):
    with pytest.raises(outfeed.InvalidArgumentError, match=cause):
        client.align(GOOD, labels, **PROBS)


def test_input_past_a_stated_limit_is_refused(client):
    limits = client.decode_limits()
    frames, classes, width = limits["max_frames"], limits["max_classes"], limits["max_beam_width"]

    def zeros(*shape):
        return np.zeros(shape, np.float16)

    calls = {
        "max_frames": lambda: client.decode(zeros(frames + 1, 2), **LOGITS),
        "max_classes": lambda: client.decode(zeros(1, classes + 1), **LOGITS),
        "max_beam_width": lambda: client.decode(zeros(1, 2), **LOGITS, beam_width=width + 1),
        "max_search_size": lambda: client.decode(zeros(frames, 3), **LOGITS, beam_width=width),
        "max_rows": lambda: client.decode_batch(zeros(limits["max_rows"] + 1, 1, 2), **LOGITS),
        "max_alignment_size": lambda: client.score(zeros(frames, 2), [1] * 1000, **LOGITS),
        "max_result_size": lambda: client.decode(zeros(frames, 2), **LOGITS, beam_width=100, top_paths=100),
        "max_hotword_bytes": lambda: client.decode(
            GOOD, **PROBS, vocabulary="a", hotwords={"a" * (limits["max_hotword_bytes"] + 1): 1}
        ),
    }
    for name, call in calls.items():
        with pytest.raises(outfeed.InvalidArgumentError, match=f"the limit is {limits[name]};"):
            call()


def test_an_error_ends_a_stream(client):
    with pytest.raises(outfeed.InvalidArgumentError, match="rescore"):
        client.decode_stream(**PROBS, rescore=True)
    with client.decode_stream(**PROBS) as stream:
        with pytest.raises(outfeed.InvalidArgumentError, match="frames, classes"):
            stream.feed([0.5, 0.5])  # Never sent, so the stream goes on.
        assert stream.feed(GOOD).frames == 2
        with pytest.raises(outfeed.InvalidArgumentError, match="3 classes"):
            stream.feed([[0.2, 0.3, 0.5]])
        with pytest.raises(outfeed.FailedPreconditionError, match="has ended"):
            stream.finish()


def test_a_stream_reports_a_server_that_died(own_server):
    with outfeed.Client(own_server.address) as client, client.decode_stream(**PROBS) as stream:
        own_server.kill()
        with pytest.raises(outfeed.UnavailableError):
            stream.feed(GOOD)


def cpu_ticks(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def wait_until_idle(server):
    def idle():
        before = cpu_ticks(server)
        time.sleep(0.3)
        return cpu_ticks(server) <= before + 1

    wait_until(idle, "the server to stop working", timeout=10)


def minutes_of_work():
    return np.random.default_rng(0).standard_normal((200_000, 9), dtype=np.float32) / 10


@pytest.mark.parametrize("call", ["decode", "decode_batch", "decode_stream"])
def test_a_deadline_stops_the_work(own_server, call):
    logits, settings = minutes_of_work(), {**LOGITS, "beam_width": 10_000, "timeout": 0.5}
    with outfeed.Client(own_server.address) as client:
        with pytest.raises(outfeed.DeadlineExceededError):
            if call == "decode_stream":
                client.decode_stream(**settings).feed(logits)
            else:
                getattr(client, call)(logits if call == "decode" else logits.reshape(4, -1, 9), **settings)
        wait_until_idle(own_server)
        assert client.decode(GOOD, **PROBS)[0].labels == [0]


@pytest.mark.parametrize("more", [[], ["--stream", "100000"]])
def test_a_caller_that_dies_stops_the_work(own_server, tmp_path, more):
    np.save(tmp_path / "long.npy", minutes_of_work())
    command = [BIN / "outfeed", "--server", own_server.address, "decode", tmp_path / "long.npy", *more]
    before = cpu_ticks(own_server)
    with subprocess.Popen([*command, "--kind", "logits", "--blank", "0", "--beam-width", "10000"]) as caller:
        try:
            wait_until(lambda: cpu_ticks(own_server) > before + 20, "the server to be at work")
        finally:
            caller.kill()
    wait_until_idle(own_server)
