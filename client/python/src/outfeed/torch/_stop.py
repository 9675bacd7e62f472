"""The ranks' common answer to whether the run should stop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import distributed

from outfeed._logging.stops import Stop
from outfeed._run import Run
from outfeed.torch._model.layouts import is_distributed

_Group = Any  # A ProcessGroup, or None for the world.


def should_stop(run: Run | None, group: distributed.ProcessGroup | None = None) -> bool:
    """True on all ranks once any has been asked to stop, so that none is left waiting in a collective.

        if outfeed.torch.should_stop(run):
            break

    It is itself a collective: every rank of `group` must call it at the same steps, with None if it has no run.
    Without a process group it is `run.should_stop`. In a group with no CPU backend, such as plain NCCL, it waits for
    the device; pass a gloo group to avoid that, or call it less often.
    """
    return agree(run, False, group)[0] is not None


def agree(run: Run | None, flag: bool, group: _Group = None) -> tuple[Stop | None, bool]:
    """The request to stop that any rank has been given, and whether any raises the flag."""
    if not is_distributed():
        return None if run is None else run._stop_alone(), flag
    votes = torch.tensor([_request(run) is not None, flag], dtype=torch.int32, device=_device(group))
    distributed.all_reduce(votes, group=group)
    asked, flagged = votes.tolist()
    return _share_request(run, group) if asked else None, bool(flagged)


class StopVote:
    """`should_stop` for a trainer, which asks at every step and must not make the device wait.

    If the vote has to go through the device, it is sent at one call, copied to the host at the next and read at the
    third. By then the device has long done both, and has later work queued.
    """

    def __init__(self) -> None:
        self._sent: tuple[Any, torch.Tensor] | None = None
        self._read: Callable[[], bool] = bool

    def stop(self, run: Run | None) -> Stop | None:
        """The request to stop, at the same call on all ranks."""
        if not is_distributed() or (device := _device(None)) == "cpu":
            return agree(run, False)[0]
        if self._read() and (stop := _share_request(run, None)) is not None:  # It may have been withdrawn since.
            return stop
        if self._sent is not None:
            self._sent[0].wait()  # It is the device's stream that waits, for what is a step old.
            self._read = _copy_to_host(self._sent[1])
        votes = torch.full([1], int(_request(run) is not None), dtype=torch.int32, device=device)
        self._sent = distributed.all_reduce(votes, async_op=True), votes
        return None


def _request(run: Run | None) -> Stop | None:
    return None if run is None else run._stop_request()


def _device(group: _Group) -> str:
    # The configuration reads like "cpu:gloo,cuda:nccl".
    devices = [pair.partition(":")[0] for pair in distributed.get_backend_config(group).split(",")]
    return "cpu" if "cpu" in devices else devices[0]


def _copy_to_host(votes: torch.Tensor) -> Callable[[], bool]:
    copy = votes.to("cpu", non_blocking=True)
    copied = None if votes.is_cpu else torch.get_device_module(votes.device).current_stream().record_event()

    def read() -> bool:
        if copied is not None:
            copied.synchronize()
        return bool(copy)

    return read


def _share_request(run: Run | None, group: _Group) -> Stop | None:
    """Every rank's run will end as stopped, and the first of them says why."""
    heard: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(heard, (run is not None, _request(run)), group=group)
    stop: Stop | None = next((stop for _, stop in heard if stop is not None), None)
    if run is not None and stop is not None:
        run._accept_stop(stop, announce=not any(has_run for has_run, _ in heard[: distributed.get_rank(group)]))
    return stop
