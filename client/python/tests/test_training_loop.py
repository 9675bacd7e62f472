"""LogBuffer, the outfeed table, the loss and eval callbacks and padding, with no server and no framework."""

import importlib.util
import json
import math
import re
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import outfeed

# What the tools that these replace answer.
CASES = json.loads((Path(__file__).parent / "data" / "training-loop.json").read_text())


@pytest.mark.parametrize("operations", CASES["log_buffer"])
def test_log_buffer_answers_as_the_original(operations):
    buffer = outfeed.LogBuffer(rules={"Time": "mean"})  # The original knows the word in lower case only.
    for operation in operations:
        arguments = [operation[name] for name in ("values", "count", "n") if name in operation]
        getattr(buffer, operation["op"])(*arguments)
        assert buffer.ready == operation["then_ready"]
        assert [list(item) for item in buffer.output.items()] == operation["then_output"]


def test_log_buffer_rules_can_be_overridden_and_images_may_be_arrays():
    buffer = outfeed.LogBuffer(rules={"time_loss": "mean"})
    for value, count in ((2, 1), (4, 3)):
        buffer.update({"time_loss": value, "lr": value, "image": np.ones((2, 2))}, count)
    buffer.average(rules={"lr": "last"})
    assert buffer.output == OrderedDict(time_loss=3.5, lr=4)
    assert (buffer.val_history["lr"], buffer.n_history["image"]) == ([2, 4], [1, 3])
    buffer.average(rules={"lr": "skip"})
    assert buffer.output == {"time_loss": 3.5}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["sentiment_loss", "imagenet/top1", "runtime", "timestep_loss", "TIMEOUT"], 3),
        (["data_time", "Time", "step/times", "dataTime", "gpuTIME", "time2", "ETA_TIME", "image_time"], 4),
        (["input_image", "Images/0", "inputImage"], None),
    ],
)
def test_log_buffer_rules_go_by_whole_words(names, expected):
    buffer = outfeed.LogBuffer()
    for value in (2, 4):
        buffer.update(dict.fromkeys(names, value))
    buffer.average()
    assert buffer.output == ({} if expected is None else dict.fromkeys(names, expected))


def test_log_buffer_refuses_bad_input_and_keeps_nothing_of_it():
    buffer = outfeed.LogBuffer()
    with pytest.raises(ValueError, match=r"'logits' has no mean: its shape is \(3,\)"):
        buffer.update({"loss": 1, "logits": np.zeros(3)})
    with pytest.raises(ValueError, match="count is -1"):
        buffer.update({"loss": 1}, -1)
    with pytest.raises(TypeError, match="give a dict"):
        buffer.update([1])
    with pytest.raises(ValueError, match="n is -1"):
        buffer.average(-1)
    with pytest.raises(ValueError, match=r"rules\['loss'\] is 'median'"):
        buffer.average(rules={"loss": "median"})
    assert (buffer.val_history, buffer.ready) == ({}, False)


def test_log_buffer_mean_does_not_overflow():
    buffer = outfeed.LogBuffer()
    buffer.update({"x": 1.5e308}, 10)
    buffer.update({"x": 0.5e308}, 10)
    buffer.average()
    assert buffer.output["x"] == pytest.approx(1e308)


class ForeignQueue:
    def __init__(self, tensors):
        self.enqueued, self.dequeue = bool(tensors), lambda: tensors


@pytest.mark.parametrize("case", CASES["outfeed_table"])
def test_outfeed_table_is_the_original_byte_for_byte(case, capsys):
    tensors = {t["name"]: np.array([float(text) for text in t["values"]]).reshape(t["shape"]) for t in case["tensors"]}
    outfeed.OutfeedCallback(ForeignQueue(tensors), case["name"]).on_epoch_end(case["epoch"])
    assert capsys.readouterr().out == case["stdout"]


def test_outfeed_queue_filters_copies_and_drops_padding():
    queue, batch = outfeed.OutfeedQueue("dense"), np.arange(6.0).reshape(3, 2)
    assert not queue.enqueued
    queue.enqueue({"dense/out": batch, "dense/bias": batch[0], "conv": batch})
    batch += 10
    queue.enqueue({"dense/out": batch}, valid_rows=1)
    queue.enqueue({"dense/bias": batch[0]})
    with pytest.raises(ValueError, match=r"'dense/out' cannot be enqueued: valid_rows is 4"):
        queue.enqueue({"dense/out": batch}, valid_rows=4)
    found = {name: array.tolist() for name, array in queue.dequeue().items()}
    assert found == {"dense/out": [[0, 1], [2, 3], [4, 5], [10, 11]], "dense/bias": [[0, 1], [10, 11]]}
    assert not queue.enqueued


def test_outfeed_queue_keeps_the_latest_steps_of_any_shapes(capsys):
    queue = outfeed.OutfeedQueue(lambda name: name != "no", max_steps=2)
    for size in (1, 2, 3):
        queue.enqueue({"a\x1b[2J": np.ones((size, size)), "empty": np.zeros(0), "no": 1})
    outfeed.OutfeedCallback(queue).on_epoch_end(0)
    lines = capsys.readouterr().out.splitlines()
    assert lines[2:4] == ["key: a\\x1b[2J shape: (13,)", "key: empty shape: (2, 0)"]
    assert lines[-1].split() == ["1", "empty", "nan", "nan", "nan", "nan", "False", "False"]


def test_loss_callback_goes_by_the_global_step_and_prints_that_within_the_epoch(tmp_path, capsys):
    file = tmp_path / "new" / "loss.log"
    callback = outfeed.LossCallback(7, per_print_times=5, loss_file=file)
    for step in range(1, 16):
        callback.on_step_end(step, (np.float32(0.51), 0.49))
    expected = [f"epoch: {e}, step: {s}, wide_loss: 0.51, deep_loss: 0.49" for e, s in ((1, 5), (2, 3), (3, 1))]
    assert capsys.readouterr().out.splitlines() == file.read_text().splitlines() == expected


def test_loss_callback_may_print_never_or_verbosely(capsys):
    outfeed.LossCallback(7, 0).on_step_end(7, {"loss": 1.0})
    outfeed.LossCallback(7, 0, verbose=True).on_step_end(7, np.array([0.51, 0.49]))
    assert capsys.readouterr().out == "===loss=== 1 7 0.51 0.49\n"


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_non_finite_loss_ends_the_training_even_between_prints(bad):
    with pytest.raises(outfeed.NonFiniteLossError, match=f"epoch: 2, step: 1: deep_loss is {bad},"):
        outfeed.LossCallback(7, 100).on_step_end(8, (0.5, bad))


@pytest.mark.parametrize("bad", [-1, 1.0, "1", None, True])
def test_per_print_times_must_be_a_count(bad):
    with pytest.raises(ValueError, match="per_print_times is"):
        outfeed.LossCallback(7, bad)


def test_losses_must_match_their_names():
    with pytest.raises(ValueError, match="the step gave 1; pass names="):
        outfeed.LossCallback(7).on_step_end(1, 0.5)


def test_a_loss_file_that_cannot_be_written_warns_once(tmp_path, caplog):
    callback = outfeed.LossCallback(7, loss_file=tmp_path, names="loss")
    callback.on_step_end(1, 0.5)
    callback.on_step_end(2, 0.5)
    assert [str(tmp_path) in record.getMessage() for record in caplog.records] == [True]


def test_eval_callback_clears_then_evaluates(tmp_path, capsys):
    seen = ["stale"]
    callback = outfeed.EvalCallback(lambda: {"auc": np.float64(0.8012) + len(seen)}, seen, eval_file=tmp_path / "eval")
    assert callback.on_epoch_end(1) == {"auc": 0.8012}
    line = (
        r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d==== EvalCallBack model.eval\(\): dict_values\(\[0.8012\]\); eval_time: \ds\n"
    )
    assert re.fullmatch(line, printed := capsys.readouterr().out)
    assert (tmp_path / "eval").read_text() == printed


def convert(nest, function):
    return {key: convert(value, function) for key, value in nest.items()} if isinstance(nest, dict) else function(nest)


@pytest.mark.parametrize("library", [name for name in ("numpy", "torch") if importlib.util.find_spec(name)])
@pytest.mark.parametrize("case", CASES["padding"])
def test_padding_answers_as_the_original(case, library):
    tensor = importlib.import_module(library).asarray
    handler = outfeed.PartialBatchPaddingHandler([(None, 2)])
    handler.padded_batch_size = case["padded_batch_size"]
    for batch in case["batches"]:
        features = convert(batch["features"], tensor)
        assert handler.get_real_batch_size(features) == batch["real_size"]
        handler.padding_mask = handler.update_mask(handler.padding_mask, features)
        assert convert(handler.pad_batch(features), lambda padded: padded.tolist()) == batch["padded"]
    assert handler.padding_mask.tolist() == case["mask"]
    assert handler.apply_mask(tensor(case["predictions"])).tolist() == case["unmasked"]
    assert handler.apply_mask(case["predictions"]).tolist() == case["unmasked"]


def test_padding_keeps_types_and_shapes():
    @dataclass
    class Batch:
        text: np.ndarray
        absent: None

    pair = namedtuple("Pair", "x y")
    handler = outfeed.PartialBatchPaddingHandler([(None, 1), (None,)], padded_batch_size=2)
    one = np.ones((1, 1), np.float16)
    first, second = handler.pad_batch(pair([one], defaultdict(list, a=one)), Batch(np.array(["a"]), None))
    assert (first.x[0].tolist(), first.y["a"].dtype, first.y.default_factory) == ([[1], [0]], np.float16, list)
    assert (second.text.tolist(), second.absent) == (["a", ""], None)
    handler.padding_mask = handler.update_mask(handler.padding_mask, one)
    assert [output.shape for output in handler.apply_mask([np.ones((2, 1)), np.ones(2)])] == [(1, 1), (1,)]
    assert handler.apply_mask({"logits": np.ones((2, 1))})["logits"].shape == (1, 1)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("get_real_batch_size", [{"a": [1, 2]}], "holds no tensor"),
        ("pad_batch", [{"a": [np.float32(1)]}], "batch.a.0 is a scalar"),
        ("pad_batch", [np.ones(1), 3], "batch.1 is a int, not a tensor"),
        ("pad_batch", [np.ones(3)], "has 3 rows, but padded_batch_size is 2"),
        ("update_mask", [[], np.ones(3)], "has 3 rows, but padded_batch_size is 2"),
        ("apply_mask", [np.ones(2)], "has 2 rows, but padding_mask has 0"),
    ],
)
def test_padding_refuses(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(outfeed.PartialBatchPaddingHandler(padded_batch_size=2), method)(*arguments)
