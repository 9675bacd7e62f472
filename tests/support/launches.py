"""What the tests of real launchers share: a training loop for their ranks, and what it must leave behind."""

import math
import os
import sys

from tests.support.jobs import Job

# Every rank logs two steps, the last rank then 20 NaNs, and each waits to be stopped.
TRAIN = """
def meet(what, rank, world_size):
    marks = [os.path.join(os.path.dirname(os.environ["OUTFEED_SPOOL_DIR"]), f"{what}-{r}") for r in range(world_size)]
    open(marks[rank], "w").close()
    while not all(map(os.path.exists, marks)):
        time.sleep(0.02)

def train(run, rank, world_size, first_step=0):
    for step in (first_step, first_step + 1):
        run.log({"loss": 10.0 * rank + step}, step)
    assert run.flush(60)
    meet("trained", rank, world_size)
    if rank == world_size - 1:
        for step in range(first_step + 2, first_step + 22):
            run.log({"loss": float("nan")}, step)
    deadline = time.monotonic() + 60
    while not run.should_stop:
        assert time.monotonic() < deadline, f"rank {rank} was not stopped"
        time.sleep(0.02)
"""
QUIET = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1, "PYTHONWARNINGS": "ignore"}
TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


def launch(source, server, name, launcher=None, **variables):
    return Job(source, server.address, name, prelude=TRAIN, launcher=launcher, **QUIET, **variables)


def assert_trained_as_one(client, name, world_size, first_step=0, attempts=1):
    """Returns the attempt."""
    assert [run.name for run in client.runs(pattern=f"{name}*")] == [name]
    details = client.run(name)
    assert (len(details.attempts), details.gaps) == (attempts, [])
    attempt = details.attempts[-1]
    assert [(rank.rank, rank.state) for rank in attempt.ranks] == [(rank, "stopped") for rank in range(world_size)]
    assert len({rank.pid for rank in attempt.ranks} - {os.getpid()}) == attempt.world_size == world_size
    history = client.history(name, "loss", first_step=first_step)
    points = list(zip(history.steps.tolist(), history.ranks.tolist(), history.values.tolist(), strict=True))
    steps = (first_step, first_step + 1)
    assert sorted(points[:-20]) == [(step, rank, 10 * rank + step) for step in steps for rank in range(world_size)]
    assert {(rank, math.isnan(value)) for _, rank, value in points[-20:]} == {(world_size - 1, True)}
    assert set(history.attempts) == {attempt.id}
    return attempt
