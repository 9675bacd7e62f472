"""The ranks' common answer to whether the run should stop."""

from __future__ import annotations

import torch
from torch import distributed

from outfeed._run import Run


def should_stop(run: Run | None, group: distributed.ProcessGroup | None = None) -> bool:
    """True on all ranks once any has been asked to stop, so that none is left waiting in a collective.

        if outfeed.torch.should_stop(run):
            break

    It is itself a collective: every rank of `group` must call it at the same steps, with None if it has no run.
    Without a process group it is `run.should_stop`. In a group with no CPU backend, such as plain NCCL, it waits for
    the device; pass a gloo group to avoid that, or call it less often.
    """
    return on_any_rank(run is not None and run.should_stop, group)


def on_any_rank(asked: bool, group: distributed.ProcessGroup | None = None) -> bool:
    if not (distributed.is_available() and distributed.is_initialized()):
        return asked
    # The configuration reads like "cpu:gloo,cuda:nccl".
    devices = [pair.partition(":")[0] for pair in distributed.get_backend_config(group).split(",")]
    votes = torch.tensor([int(asked)], dtype=torch.int32, device="cpu" if "cpu" in devices else devices[0])
    distributed.all_reduce(votes, group=group)
    return bool(votes.item())
