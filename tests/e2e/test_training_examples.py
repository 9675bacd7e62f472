"""The examples that need only PyTorch."""

import re

import pytest

import outfeed
from tests.support.adapters import points, run_example


def test_the_pytorch_example_learns_and_is_watched(server, tmp_path):
    run_example(server, "frameworks.with_torch", tmp_path)
    with outfeed.Client(server.address) as client:
        assert client.average("examples/torch", last=10)["loss"] < 0.2
        assert client.history("examples/torch", "watch/grad_norm").steps.tolist() == [0, 4, 14, 24, 50, 100, 150]


def test_wide_and_deep_keeps_the_padding_out_of_everything(server, tmp_path):
    printed, run = run_example(server, "wide_and_deep", tmp_path), "examples/wide-and-deep"
    assert re.search(r"^epoch: 2, step: 20, wide_loss: 0\.\d+, deep_loss: 0\.\d+$", printed, re.MULTILINE)
    by_scikit_learn = [float(text) for text in re.findall(r"dict_values\(\[(.*)\]\)", printed)]
    with outfeed.Client(server.address) as client:
        assert client.history(run, "eval/auc").values == pytest.approx(by_scikit_learn, rel=1e-12)
        assert by_scikit_learn[-1] > 0.75
        assert points(client, run, "eval/auc")[::2] == ([40, 80, 120, 160], [1500] * 4)
        assert sum(points(client, run, "deep_loss", epoch=1)[2]) == 10_000
        assert client.tensor_stats(run, epoch=1)["logits"].count == 10_000
