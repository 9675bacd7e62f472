"""outfeed.torch.watch under torch.compile's default backend, which needs a C++ compiler."""

import math

import pytest
import torch

import outfeed.torch
from tests.support.watching import mlp, train


@pytest.mark.timeout(1200)  # With an empty cache it compiles C++ for minutes, and longer on busy cores.
def test_inductor_keeps_every_observation_and_the_results(client, run_name):
    torch.manual_seed(0)
    model, twin, batches = mlp(), mlp(), torch.randn(6, 8, 4)
    twin.load_state_dict(model.state_dict())
    hidden = twin[0](batches[0]).detach()
    with outfeed.Run(run_name) as run:
        compiled = torch.compile(model, fullgraph=True)
        outfeed.torch.watch(compiled, run)
        with torch._dynamo.config.patch(error_on_recompile=True):
            train(compiled, batches[:5], run)
        train(twin, batches[:5])
        torch.testing.assert_close(model.state_dict(), twin.state_dict())
        batches[5, 0, 0] = math.nan
        compiled(batches[5])
    stats = client.tensor_stats(run_name, step=0)
    assert (stats["0/output"].min, stats["1/output"].min) == (pytest.approx(hidden.min().item()), 0)
    assert stats["0/output"].mean == pytest.approx(hidden.mean().item(), abs=1e-6)
    assert client.tensor_stats(run_name, step=5)["input"].nan_count == 1
    assert client.tensor_stats(run_name)["2/output/probe"].records == 6
