"""The server's log buffer, epoch summaries and AUC, against LogBuffer, numpy and scikit-learn."""

import contextlib
import math

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import outfeed

NAMES = ["loss", "lr", "data_time", "Time", "input_image", "image_time", "timestep_loss"]


@pytest.mark.parametrize("seed", range(8))
def test_the_servers_average_equals_the_log_buffers(server, client, run_name, seed):
    random = np.random.default_rng(seed)
    odd_values = [math.nan, math.inf, -math.inf, 1e300, 0.0]
    with outfeed.Run(run_name, server.address) as run:
        buffer, cleared = outfeed.LogBuffer(run=run), False
        for _ in range(10):
            for _ in range(random.choice([1, 5, 40, 600])):
                names = random.choice(NAMES, random.integers(1, 5), replace=False).tolist()
                values = {n: random.choice(odd_values) if random.random() < 0.004 else random.normal(3) for n in names}
                # Steps repeat and go backwards: a window is of the order of logging.
                buffer.update(values, random.integers(0, 64), step=random.integers(1000))
            assert run.flush(60)
            for last in (0, 1, random.integers(2, 30).item(), 500):
                rules = {str(name): str(random.choice(["mean", "last", "skip"])) for name in random.choice(NAMES, 2)}
                buffer.clear_output()
                buffer.average(last, rules=rules)
                found = client.average(run, last, rules=rules)
                assert found == pytest.approx(dict(buffer.output), rel=1e-12, nan_ok=True)
                assert cleared or list(found) == list(buffer.output)
            if random.random() < 0.3:
                points, cleared = sum(series.count for series in client.series(run)), True
                buffer.clear()
                client.clear_average(run)
                assert client.average(run) == {}
                assert sum(series.count for series in client.series(run)) == points


def test_the_log_buffer_takes_tensors_and_lets_go_of_their_graphs():
    buffer, loss = outfeed.LogBuffer(), torch.tensor(2.0, requires_grad=True) * 1
    buffer.update({"loss": loss, "half": loss.bfloat16()[None], "image": loss.expand(2, 2)}, torch.tensor(3))
    loss += 1
    buffer.update({"on_device": torch.ones((), device="meta")})  # Reading it would raise.
    buffer.average(rules={"on_device": "skip"})
    assert buffer.output == {"loss": 2, "half": 2}
    assert not buffer.val_history["image"][0].requires_grad


@contextlib.contextmanager
def ranks(server, name, count):
    with contextlib.ExitStack() as stack:
        options = {"world_size": count, "attempt_id": "one"}
        yield [stack.enter_context(outfeed.Run(name, server.address, rank=rank, **options)) for rank in range(count)]


@pytest.mark.parametrize("levels", [1, 2, 10, 10**9], ids="{} distinct scores".format)
def test_auc_over_ranks_and_padded_batches_agrees_with_scikit_learn(server, client, run_name, levels):
    random, expected = np.random.default_rng(levels), []
    with ranks(server, run_name, 3) as runs:
        for step in range(3):
            labels = random.random(1000 + step) < 0.3
            scores = np.floor((random.random(len(labels)) + 0.3 * labels) / 1.3 * levels) - levels // 2
            expected.append(roc_auc_score(labels, scores))
            handler = outfeed.PartialBatchPaddingHandler(padded_batch_size=128)
            cuts = np.cumsum(random.integers(1, 129, len(labels)))
            for index, rows in enumerate(np.split(np.arange(len(labels)), cuts[cuts < len(labels)])):
                batch = scores[rows], labels[rows]
                real = {"mask": handler.update_mask([], batch)} if index % 2 else {"valid_rows": len(rows)}
                runs[random.integers(3)].log_predictions("auc", *handler.pad_batch(*batch), step, **real)
    history = client.history(run_name, "auc")
    assert (history.steps.tolist(), history.counts.tolist(), history.pending) == ([0, 1, 2], [1000, 1001, 1002], 0)
    assert history.values == pytest.approx(expected, rel=1e-12)


def test_an_epochs_summary_merges_steps_and_ranks_without_the_padding(server, client, run_name):
    data = np.random.default_rng(0).normal(5, 2, (2, 77, 6)).astype(np.float32)
    handler = outfeed.PartialBatchPaddingHandler(padded_batch_size=16)
    with ranks(server, run_name, 2) as runs:
        for epoch, rows in enumerate(data):
            for index, batch in enumerate(np.split(rows, range(16, 77, 16))):
                padded, mask = handler.pad_batch(batch), handler.update_mask([], batch)
                runs[index % 2].log_tensor("x", padded, 3 * epoch + index // 2, epoch=epoch, mask=mask)
    for epoch, rows in enumerate(data.astype(np.float64)):
        stats = client.tensor_stats(run_name, epoch=epoch)["x"]
        assert (stats.count, stats.zero_count, stats.min, stats.max) == (rows.size, 0, rows.min(), rows.max())
        assert (stats.mean, stats.std) == pytest.approx((rows.mean(), rows.std()), rel=1e-9)


def test_the_callbacks_stream_to_a_run(server, client, run_name):
    with outfeed.Run(run_name, server.address) as run:
        losses, queue = outfeed.LossCallback(2, 0, run=run), outfeed.OutfeedQueue()
        for step in (1, 2, 3):
            losses.on_step_end(step, (torch.tensor(0.5), step), count=4)
            queue.enqueue({"x": torch.full([2], step, dtype=torch.bfloat16)})
        outfeed.OutfeedCallback(queue, run=run).on_epoch_end(2)
        outfeed.EvalCallback(lambda: {"auc": 0.75}, run=run).on_epoch_end(2, count=9)
        with pytest.raises(outfeed.NonFiniteLossError):
            losses.on_step_end(4, (math.inf, 4))
    deep, auc = client.history(run_name, "deep_loss"), client.history(run_name, "eval/auc")
    assert (deep.steps.tolist(), deep.epochs.tolist(), deep.counts.tolist()) == (
        [1, 2, 3, 4],
        [1, 1, 2, 2],
        [4] * 3 + [1],
    )
    assert (auc.steps.tolist(), auc.values.tolist(), auc.counts.tolist()) == ([3], [0.75], [9])
    assert client.average(run_name)["wide_loss"] == math.inf
    stats = client.tensor_stats(run_name, step=3, epoch=2)["x"]
    assert (stats.shape, stats.mean) == ((3, 2), 2)
