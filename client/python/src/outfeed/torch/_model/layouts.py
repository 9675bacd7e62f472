"""How a tensor is spread over the ranks. Nothing here communicates."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from torch import distributed, nn

from outfeed._base.frameworks import is_a

Ranks = tuple[int, ...]
# What `copies_of` says of a tensor that is the sum of the ranks' tensors, so that none of them has its values.
PARTIAL = "partial"

_copies: weakref.WeakKeyDictionary[Any, dict[tuple[bool, ...], str]] = weakref.WeakKeyDictionary()


class Layout(NamedTuple):
    """Each field has this rank among its ranks."""

    sharers: Ranks  # Their parts make up one whole.
    replicas: Ranks  # They have the same part.
    holders: Ranks  # All that have any part.


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def is_spread(tensor: Any) -> bool:
    """Whether any operation on it may talk to other ranks."""
    return type(tensor).__module__.startswith("torch.distributed")


def own_rank() -> int:
    return distributed.get_rank() if is_distributed() else 0


def world_size() -> int:
    return distributed.get_world_size() if is_distributed() else 1


def ranks_of(group: Any) -> Ranks:
    return tuple(distributed.get_process_group_ranks(group or distributed.group.WORLD))


def replicated(ranks: Ranks) -> Layout:
    return Layout((own_rank(),), ranks, ranks)


def sharded(sharers: Ranks, replicas: Ranks = ()) -> Layout:
    replicas = replicas or (own_rank(),)
    is_all = len(sharers) * len(replicas) == world_size()
    grid = (sharer + replica - own_rank() for sharer in sharers for replica in replicas)
    return Layout(sharers, replicas, tuple(range(world_size()) if is_all else sorted(grid)))


def common_layout(layouts: Iterable[Layout]) -> Layout:
    """One in whose shares a sum over tensors of all these layouts can be taken."""
    kinds = set(layouts)
    holders = max((layout.holders for layout in kinds), key=len, default=(own_rank(),))
    split = kinds - {replicated(holders)}
    if not split:
        return replicated(holders)
    if len(split) == 1 and (only := split.pop()).holders == holders:
        return only
    return Layout(holders, (own_rank(),), holders)


def layout_of(mesh: Any, placements: Sequence[Any]) -> Layout:
    """Of a DTensor."""
    return _on_mesh(mesh, [placement.is_replicate() for placement in placements])


def widened(layout: Layout, mesh: Any) -> Layout:
    """A DTensor on some dimensions of a mesh has copies along the others, as one that tensor parallelism left alone."""
    lines = (_on_mesh(mesh, [other != dimension for other in range(mesh.ndim)]) for dimension in range(mesh.ndim))
    wide = _on_mesh(mesh, [not set(line.sharers) <= set(layout.sharers) for line in lines])
    return wide if set(wide.sharers) == set(layout.sharers) else layout


def _on_mesh(mesh: Any, copied: Sequence[bool]) -> Layout:
    if (coordinate := mesh.get_coordinate()) is None:
        return replicated((own_rank(),))
    ranks = mesh.mesh.numpy()

    def along(wanted: bool) -> Ranks:
        index = tuple(slice(None) if copy == wanted else own for own, copy in zip(coordinate, copied, strict=True))
        return tuple(ranks[index].reshape(-1).tolist())

    return Layout(along(False), along(True), tuple(ranks.reshape(-1).tolist()))


def copies_of(mesh: Any, placements: Sequence[Any]) -> str:
    """A DTensor's replicas as text, which an operator can take; or PARTIAL."""
    if any(placement.is_partial() for placement in placements):
        return PARTIAL
    known = _copies.setdefault(mesh, {})
    if (key := tuple(placement.is_replicate() for placement in placements)) not in known:
        known[key] = " ".join(map(str, layout_of(mesh, placements).replicas))
    return known[key]


@functools.lru_cache(maxsize=64)
def ranks_in(copies: str) -> Ranks:
    return tuple(map(int, copies.split()))


def parallel_copies(hooks: Any) -> str | None:
    """What `copies_of` says of the tensors that tensor parallelism has put these hooks of a module in charge of.

    They hand on plain tensors, so only their closures know the placements.
    """
    for _, hook in hooks.items():
        if getattr(hook, "__module__", None) != "torch.distributed.tensor._api":
            continue
        known = [cell.cell_contents for cell in hook.__closure__ or ()]
        mesh = next((value for value in known if hasattr(value, "get_coordinate")), None)
        placements = next((value.args[0] for value in known if isinstance(value, functools.partial) and value.args), ())
        if mesh is not None and isinstance(placements, tuple | list) and len(placements) == mesh.ndim:
            return copies_of(mesh, placements)
    return None


def data_parallel_ranks(module: nn.Module) -> tuple[Ranks, set[str]] | None:
    """If the module keeps its parameters the same on some ranks: those, and the parameters that it leaves out."""
    wrapper: Any = module
    if is_a(module, composable := "torch.distributed._composable.replicate", "DDP"):
        wrapper = getattr(sys.modules[composable].replicate.state(module), "_ddp", None)
    if not isinstance(wrapper, nn.parallel.DistributedDataParallel):
        return None
    return ranks_of(wrapper.process_group), set(wrapper.parameters_to_ignore)
