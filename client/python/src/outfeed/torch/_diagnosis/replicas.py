"""What ranks are compared by. Nothing here communicates."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import distributed, nn

from outfeed.torch._model.callers import callers
from outfeed.torch._model.layouts import own_rank
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.samples import joined, sample_of, spread_over

_WEIGHTS_READ = 128
_ELEMENTS_READ = 128
_SKETCH_SIZE = 32


def count_collectives() -> int:
    count = 0
    for group in list(distributed.distributed_c10d._world.pg_map) if distributed.is_available() else ():
        with contextlib.suppress(RuntimeError):  # Its backend does not count.
            count += group._get_sequence_number_for_group()  # type: ignore[attr-defined]
    return count


def audit_replica(draft: Draft, modules: Modules, parameters: Parameters) -> None:
    """Call it as a step's first pass begins."""
    replica, weights = draft.body.replica, parameters.all_held()
    replica.is_joined = len(parameters.layout.holders) > 1
    is_split_inside = any(leaf.is_held and len(leaf.weights[0].layout.sharers) > 1 for leaf in parameters.leaves)
    if not is_split_inside and modules.input_copies is None:
        replica.data_group = own_rank()
    trained = [pair for pair in weights if pair[0].is_trained()]
    copied = [pair for pair in trained if len(pair[0].layout.replicas) > 1 or not replica.is_joined]
    if copied := [pair for pair in copied if pair[0].layout.replicas == copied[0][0].layout.replicas]:
        replica.weight_group = min(copied[0][0].layout.replicas) if replica.is_joined else 0
        draft.later(functools.partial(_sketch, replica), joined(_samples(copied)))
    else:
        replica.weight_group = own_rank()
    # With no wrapper, any weight may be a shard. The server also asks whether the model communicates.
    split = [pair for pair in weights if len(pair[0].layout.sharers) > 1 or not replica.is_joined]
    if split and draft.report.index == 0:
        replica.shard_group = min(split[0][0].layout.replicas)
        draft.later(functools.partial(_hash_shards, replica), *_samples(split))


def audit_wrapper(replica: Any, modules: Modules) -> None:
    """Call it as each pass begins."""
    for wrapper in modules.with_wrappers():
        if isinstance(wrapper, nn.parallel.DistributedDataParallel):
            replica.without_sync = not wrapper.require_backward_grad_sync
            is_around = id(wrapper.module) in modules.by_id and not modules.by_id[id(wrapper.module)].name
            replica.bypasses_wrapper = is_around and not any(caller is wrapper for caller in callers(("forward",)))
            return


def _samples(weights: Sequence[Held]) -> list[torch.Tensor]:
    return [sample_of(weight.values(held), _ELEMENTS_READ) for weight, held in spread_over(weights, _WEIGHTS_READ)]


def _sketch(replica: Any, values: NDArray[np.float64]) -> None:
    """Each value goes into one of the sums, with a sign. It is the same for all ranks, whatever their numpy."""
    keys = np.arange(len(values), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = ((keys ^ keys >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(40)).astype(np.int64)
    with np.errstate(all="ignore"):
        replica.sketch[:] = np.bincount(keys % _SKETCH_SIZE, values * (1 - 2 * (keys >> 16 & 1)), _SKETCH_SIZE)


def _hash_shards(replica: Any, *samples: NDArray[np.float64]) -> None:
    varied = [sample.tobytes() for sample in samples if len(sample) and sample.min() < sample.max()]
    if varied and (replica.is_joined or replica.communicates_in_forward):
        replica.shards = 1 + zlib.crc32(b"".join(varied))
