"""Two DistributedDataParallel processes, against one process on the same data."""

import contextlib

import numpy as np
import pytest

import outfeed
from tests.support.harness import wait_until
from tests.support.jobs import Job

pytestmark = pytest.mark.xdist_group("distributed")  # Or each worker would train the ranks again.

# Each step has 12 rows, of which rank 0 takes from 2 to 9. In float64, since the two add in different orders.
JOB = """
import torch, outfeed.torch
from torch import distributed
from tests.support.watching import mlp

torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.manual_seed(0)
model, data = mlp(), torch.randn(8, 12, 4)
if ranks > 1:
    distributed.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=ranks)
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), 0.01)

def train(run, step, batch):
    rows = batch if ranks == 1 else batch.tensor_split([2 + step % 8])[rank]
    loss = model(rows).square().mean()
    optimizer.zero_grad()
    (loss * len(rows) * ranks / len(batch)).backward()
    optimizer.step()
    run.log({"loss": loss}, step, epoch=step // 4, count=len(rows))

with outfeed.Run(NAME, attempt_id="one") as run, outfeed.torch.watch(model, run, every=1, output_gradients=True):
    for step, batch in enumerate(data):
        train(run, step, batch)

if ranks > 1:
    # Each rank has a run of its own, so that only one of them hears the request to stop.
    with outfeed.Run(f"{NAME}-stop{rank}") as run:
        while not outfeed.torch.should_stop(run):
            train(run, step := step + 1, data[0])
    print(step)

    data[2, -1] = torch.nan
    with outfeed.Run(f"{NAME}-fault", attempt_id="one") as run, outfeed.torch.watch(model, run):
        for step in range(3):
            train(run, step, data[step])
    distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def trained(server, tmp_path_factory):
    """A client, and the step at which each rank stopped."""
    folder = tmp_path_factory.mktemp("distributed")
    variables = {"MEETING": folder / "meeting", "GLOO_SOCKET_IFNAME": "lo", "OUTFEED_SPOOL_DIR": folder / "spool"}
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(outfeed.Client(server.address))
        jobs = [
            stack.enter_context(Job(JOB, server.address, name, RANK=rank, WORLD_SIZE=ranks, **variables))
            for name, rank, ranks in (("ddp/two", 0, 2), ("ddp/two", 1, 2), ("ddp/one", 0, 1))
        ]
        wait_until(lambda: client.runs(pattern="ddp/two-stop1") or jobs[1].process.poll(), "the second run", 120)
        assert jobs[1].process.poll() is None, jobs[1].stderr
        wait_until(lambda: client.attempts("ddp/two-stop1"), "the job to join its run")
        client.stop("ddp/two-stop1")
        stopped_at = [int(job.line()) for job in jobs[:2]]
        for job in jobs:
            job.wait()
            assert "outfeed:" not in job.stderr
        yield client, stopped_at


def test_unequal_batches_give_the_averages_of_one_process(trained):
    client, _ = trained
    assert client.history("ddp/two", "loss", rank=0).counts.tolist() == list(range(2, 10))
    for window in ({}, {"last": 3}, {"epoch": 1}):
        one = client.average("ddp/one", **window)
        assert {"loss", "watch/grad_norm", "watch/update_ratio"} <= one.keys()
        assert client.average("ddp/two", **window) == pytest.approx(one, rel=1e-9)


@pytest.mark.parametrize("epoch", [0, 1])
def test_unequal_batches_give_the_epoch_summaries_of_one_process(trained, epoch):
    client, _ = trained
    one, two = (client.tensor_stats(name, epoch=epoch) for name in ("ddp/one", "ddp/two"))
    assert one.keys() == two.keys() and len(one) == 17
    for name, expected in one.items():
        scale = 2 if name.endswith("output/grad") else 1  # A rank scales its loss by the number of ranks.
        found = two[name]
        assert (found.count, found.zero_count) == (expected.count, expected.zero_count), name
        numbers = [[s.mean, s.std, s.min, s.max, s.quantile(0.5)] for s in (found, expected)]
        assert numbers[0] == pytest.approx(scale * np.array(numbers[1]), rel=1e-9), name


def test_all_ranks_stop_at_the_same_step_when_one_is_asked(trained):
    _, (first, second) = trained
    assert first == second


def test_a_ranks_own_gradients_are_told_from_the_all_reduced(trained):
    client, _ = trained
    healthy, faulty = (client.tensor_stats("ddp/two-fault", step=2, rank=rank) for rank in (0, 1))
    names = ("input/probe", "2.weight/local_grad/probe", "2.weight/grad/probe")
    assert [healthy[name].nan_count for name in names] == [0, 0, 2]
    assert [faulty[name].nan_count for name in names] == [2, 2, 2]
