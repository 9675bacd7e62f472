"""Small PyTorch models and a training loop, for the tests of outfeed.torch."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from outfeed._base.api import messages


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Linear(8, 2))


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.kept, self.skipped = nn.Linear(3, 3), nn.Sequential(nn.Linear(3, 2))

    def forward(self, x):
        return {"logits": self.skipped(self.kept(x)), "note": "no tensor", "absent": None}


class Nested(nn.Module):
    """Its modules return tuples and dicts."""

    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.head = nn.Linear(4, 4), nn.LSTM(4, 3), Head()

    def forward(self, x):
        return self.head(self.rnn(self.embed(x))[0])["logits"]


def train(model, batches, run=None, *, optimizer=None, accumulate=1, autocast=None, scaler=None, loss_of=None):
    """Steps count from 0."""
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.1)
    for index, batch in enumerate(batches):
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            output = model(batch).float()
        loss = output.square().mean() if loss_of is None else loss_of(output, index)
        (scaler.scale(loss) if scaler else loss).backward()
        if (index + 1) % accumulate == 0:
            if scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
            optimizer.zero_grad()
            if run is not None:
                run.log({"loss": loss}, index // accumulate, count=len(batch))


def assert_same_summary(found, expected):
    for field in ("shape", "dtype", "count", "min", "max", "zero_count", "nan_count", "inf_count"):
        assert getattr(found, field) == getattr(expected, field), (found.name, field)
    assert (found.mean, found.std) == pytest.approx((expected.mean, expected.std), rel=1e-9), found.name
    assert found.histogram.lows.tolist() == expected.histogram.lows.tolist(), found.name
    assert found.histogram.counts.tolist() == expected.histogram.counts.tolist(), found.name


def hard_tensors():
    random = torch.Generator().manual_seed(0)
    normal = torch.randn(300_000, generator=random)
    bits = torch.randint(-(2**63), 2**63 - 1, [4000], generator=random)
    floats = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
    yield from {f"any {dtype}": bits.view(dtype) for dtype in floats}.items()
    yield from {f"finite {dtype}": bits.view(dtype).nan_to_num(0, 1, -1) for dtype in floats[:4]}.items()
    yield from {str(dtype): bits.to(dtype) for dtype in (torch.int64, torch.int8, torch.uint8, torch.bool)}.items()
    yield "relu", normal.relu()
    yield "large", normal.repeat(8).relu().half()
    yield "offset", normal + 1e6
    yield "denormal", normal * 1e-40
    yield "constant", torch.full([1000], 0.1)
    yield "channels last", normal.view(10, 3, 100, 100).to(memory_format=torch.channels_last)
    yield "strided", normal.view(600, 500)[::3, 1::2].T
    yield "specials", torch.tensor([1, 2, math.nan, math.inf, -math.inf, -math.inf, -0.0])
    yield "all NaN", torch.full([3], math.nan)
    yield "scalar", torch.tensor(-3.0)
    yield "empty", torch.zeros(0, 4)


def assert_summaries_equal_the_servers(client, run, tensors, summarize):
    for name, tensor in tensors.items():
        run.log_tensor(name, tensor)
    assert run.flush(60)
    reply = client._connection.call("GetTensorStats", run=run.name, include_histograms=True)
    assert len(reply.tensors) == len(tensors)
    for stats in reply.tensors:
        ours, theirs = summarize(tensors[stats.name]).read(), stats.summary
        largest = np.nan_to_num(max(abs(theirs.min), abs(theirs.max)))
        assert ours.mean == pytest.approx(theirs.mean, rel=0, abs=1e-12 * largest, nan_ok=True), stats.name
        assert ours.std == pytest.approx(theirs.std, rel=1e-9, abs=0, nan_ok=True), stats.name
        assert np.array_equal([ours.min, ours.max], [theirs.min, theirs.max], equal_nan=True), stats.name
        exact = [messages.TensorSummary(), messages.TensorSummary()]
        for target, source in zip(exact, (ours, theirs), strict=True):
            target.CopyFrom(source)
            target.mean = target.std = target.min = target.max = 0
            target.histogram.SetInParent()
        assert exact[0] == exact[1], stats.name
