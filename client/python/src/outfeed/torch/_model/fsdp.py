"""The weights of FullyShardedDataParallel and of `fully_shard`. Neither has a public way to them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from outfeed._base.frameworks import is_a
from outfeed.torch._model.layouts import Layout, layout_of, ranks_of, replicated, sharded
from outfeed.torch._model.modules import Module
from outfeed.torch._model.weights import Leaf, Weight, sharers_of


def fsdp_leaves(module: Any, owners: Mapping[int, Module], claimed: set[tuple[int, str]]) -> Iterator[Leaf]:
    """Those that this module manages. It adds the places of their parameters, by module and key, to `claimed`."""
    if is_a(module, "torch.distributed.fsdp", "FullyShardedDataParallel") and module._handle is not None:
        flat = module._handle.flat_param
        claimed.add((id(module.module), "_flat_param"))
        claimed.update((id(info.module), info.param_name) for info in (*flat._param_infos, *flat._shared_param_infos))
        if (leaf := _FlatLeaf(module, owners)).weights:
            yield leaf
    elif is_a(module, "torch.distributed.fsdp", "FSDPModule"):
        state = module._get_fsdp_state()
        groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
        for group in filter(None, groups):
            for parameter in group.fsdp_params:
                info = parameter._module_info
                places = [
                    (info.module, info.param_name),
                    *zip(info.shared_modules, info.shared_param_names, strict=True),
                ]
                ours = [(id(owner), key) for owner, key in places if id(owner) in owners]
                if ours and ours[0] not in claimed:
                    claimed.update(ours)
                    yield _GatheredLeaf(group, parameter, owners[ours[0][0]], ours[0][1])


class _FlatWeight(Weight):
    def __init__(self, owner: Module, key: str, layout: Layout, handle: Any, index: int) -> None:
        super().__init__(owner, key, layout)
        self._handle = weakref.ref(handle)
        self._index = index
        if not handle._use_orig_params:
            shard = handle.flat_param._shard_param_infos[index]
            start = shard.offset_in_shard or 0
            self.span = slice(start, start + (shard.numel_in_shard or 0))

    def held(self) -> Any:
        if (handle := self._handle()) is None:
            return None
        return handle.flat_param if self.span else handle.flat_param._params[self._index]

    def values(self, held: Any) -> Any:
        # During a forward pass the flat parameter is the gathered one.
        return held if self.span is None else getattr(held, "_local_shard", held.detach())[self.span]


class _FlatLeaf(Leaf):
    is_held = False

    def __init__(self, wrapper: Any, owners: Mapping[int, Module]) -> None:
        handle, flat = wrapper._handle, wrapper._handle.flat_param
        ranks, across = ranks_of(handle.process_group), getattr(wrapper, "_inter_node_pg", None)
        layout = (
            sharded(ranks, ranks_of(across) if across else ()) if handle.uses_sharded_strategy else replicated(ranks)
        )
        starts = itertools.accumulate(flat._numels_with_padding, initial=0)
        real = (start for start, is_padding in zip(starts, flat._is_padding_mask, strict=False) if not is_padding)
        weights, spans = [], []
        for index, (info, start, size) in enumerate(zip(flat._param_infos, real, flat._numels, strict=True)):
            if id(info.module) in owners:
                weights.append(weight := _FlatWeight(owners[id(info.module)], info.param_name, layout, handle, index))
                weight.sharers = sharers_of(layout, start, size, flat._sharded_size.numel())
                spans.append(slice(start, start + size))
        super().__init__(weights)
        self.spans = spans
        self._handle = weakref.ref(handle)

    def tensor(self) -> Any:
        return getattr(self._handle(), "flat_param", None)

    def has_gradient(self) -> bool:
        return super().has_gradient() or getattr(self.tensor(), "_saved_grad_shard", None) is not None


class _ShardedWeight(Weight):
    def __init__(self, owner: Module, key: str, parameter: Any) -> None:
        super().__init__(owner, key, layout_of(parameter.sharded_param.device_mesh, parameter.sharded_param.placements))
        self._parameter = weakref.ref(parameter)

    def held(self) -> torch.Tensor | None:
        return getattr(self._parameter(), "sharded_param", None)


class _GatheredLeaf(Leaf):
    """It exists from the first forward pass on. The hooks of the sharded parameter run after the reduce-scatter."""

    is_held = False

    def __init__(self, group: Any, parameter: Any, owner: Module, key: str) -> None:
        super().__init__([_ShardedWeight(owner, key, parameter)])
        self._group, self._parameter = weakref.ref(group), weakref.ref(parameter)

    def tensor(self) -> torch.Tensor | None:
        return getattr(self._parameter(), "_unsharded_param", None)

    def has_gradient(self) -> bool:
        places = (
            (self.weights[0].held(), "grad"),
            (self.tensor(), "grad"),
            (self._parameter(), "unsharded_accumulated_grad"),
            (self._group(), "_partial_reduce_output"),
        )
        return any(getattr(owner, name, None) is not None for owner, name in places)
