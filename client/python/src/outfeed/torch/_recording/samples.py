"""A few elements that stand for a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch

from outfeed.torch._recording.recorder import is_plain, plain
from outfeed.torch._recording.summaries import in_memory_order

_Item = TypeVar("_Item")

_READ_WHOLE = 1 << 14
_READ_OF_MORE = 1 << 10


def sample_of(tensor: torch.Tensor, most: int) -> torch.Tensor:
    """Always those at the same places. It may be a view."""
    flat = in_memory_order(plain(tensor)).reshape(-1)
    # An odd stride does not fall into step with rows.
    return flat if len(flat) <= most else flat[:: len(flat) // most | 1][:most]


def spread_over(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    return items[:: max(1, math.ceil(len(items) / most))]


def joined(samples: Iterable[torch.Tensor]) -> torch.Tensor:
    """A copy in float32, on the first one's device."""
    first, *others = samples
    return torch.cat([sample.to(first.device, torch.float32) for sample in (first, *others)])


def rough_size(tensors: Iterable[torch.Tensor]) -> float:
    """The norm of the small tensors and of samples of the large ones, all in host memory.

    It is not finite if any of those is not. A fault spreads, and so seldom stays between the samples.
    """
    read = []
    with torch.no_grad():
        for tensor in tensors:
            if not (is_plain(tensor) and tensor.is_contiguous()):
                read.append(sample_of(tensor, _READ_WHOLE).float())
            elif (size := tensor.numel()) > _READ_WHOLE:
                read.append(tensor.as_strided((_READ_OF_MORE,), (size // _READ_OF_MORE - 1 | 1,)))
            else:
                read.append(tensor)
        return math.hypot(*map(float, torch._foreach_norm(read))) if read else 0
