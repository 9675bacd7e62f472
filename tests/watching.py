"""Small PyTorch models and a training loop, for the tests of outfeed.torch."""

import pytest
import torch
from torch import nn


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
