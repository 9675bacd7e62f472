"""The weights of a DeepSpeed engine. Its optimizer updates flat float32 copies, which is where they are read."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from outfeed.torch._model.layouts import Layout, own_rank, ranks_of, replicated, sharded
from outfeed.torch._model.weights import Leaf, Weight, sharers_of

# Given the engine's optimizer, finds a flat tensor.
_Finder = Callable[[Any], Any]
# That, a parameter's place in it, its layout, and the ranks that have some of it.
_Place = tuple[_Finder, slice | None, Layout, tuple[int, ...] | None]


class Engine:
    def __init__(self, engine: Any) -> None:
        self._engine: Callable[[], Any] = weakref.ref(engine)
        self._places = dict(_places(engine.optimizer, replicated(ranks_of(engine.seq_data_parallel_group))))

    def leaf(self, weight: Weight, parameter: Any) -> Leaf:
        if id(parameter) in self._places:
            return _EngineLeaf(_CopiedWeight(weight, self._engine, self._places[id(parameter)]), self._engine)
        if hasattr(parameter, "ds_tensor"):
            return _EngineLeaf(_FrozenShard(weight, parameter), self._engine)
        if getattr(parameter, "allreduce", True):  # Or else it is an expert's.
            weight.layout = replicated(ranks_of(self._engine().seq_data_parallel_group))
        return _EngineLeaf(weight, self._engine)

    def loss_scale(self) -> float | None:
        engine = self._engine()
        if engine is None or not engine.fp16_enabled():
            return None
        optimizer = engine.optimizer
        return float(
            optimizer.loss_scale_config.cur_scale if hasattr(optimizer, "loss_scale_config") else optimizer.loss_scale
        )

    def clips(self) -> bool:
        return bool(self._engine().gradient_clipping())

    def unclipped_norm(self) -> Any:
        """Of the whole model. The engine has it by the time that it calls the optimizer."""
        engine = self._engine()
        return getattr(engine.optimizer, "_global_grad_norm", engine._global_grad_norm)


def _item(attribute: str, *indexes: int) -> _Finder:
    return lambda optimizer: functools.reduce(operator.getitem, indexes, getattr(optimizer, attribute))


def _places(optimizer: Any, whole: Layout) -> Iterator[tuple[int, _Place]]:
    if hasattr(optimizer, "fp32_partitioned_groups_flat"):  # ZeRO 3
        for parameter in (parameter for group in optimizer.fp16_groups for parameter in group):
            group, start, _ = optimizer.grad_position[optimizer.get_param_id(parameter)]
            layout, size, sharers = _partition(parameter)
            yield (
                id(parameter),
                (_item("fp32_partitioned_groups_flat", group), slice(start, start + size), layout, sharers),
            )
    elif hasattr(optimizer, "single_partition_of_fp32_groups"):  # ZeRO 1 and 2
        yield from _fragments(optimizer, optimizer.bit16_groups, "single_partition_of_fp32_groups")
    elif hasattr(optimizer, "fp32_groups_flat_partition"):  # ZeRO 1, with gradients that add up in float32
        yield from _fragments(optimizer, optimizer.bf16_groups, "fp32_groups_flat_partition")
    else:  # Half precision without ZeRO
        for group, parameters in enumerate(getattr(optimizer, "fp16_groups", ())):
            start = 0
            for index, parameter in enumerate(parameters):
                span = slice(start, start := start + parameter.numel())
                if hasattr(optimizer, "fp32_groups_flat"):
                    yield id(parameter), (_item("fp32_groups_flat", group), span, whole, None)
                else:
                    yield id(parameter), (_item("fp32_groups", group, index), None, whole, None)


def _fragments(optimizer: Any, groups: Any, attribute: str) -> Iterator[tuple[int, _Place]]:
    for group, parameters in enumerate(groups):
        find, layout = _item(attribute, group), sharded(ranks_of(optimizer.real_dp_process_group[group]))
        shard_size = find(optimizer).numel()
        for parameter in parameters:
            if (mapping := parameter._hp_mapping) is None:
                yield id(parameter), (find, slice(0, 0), layout, ())
                continue
            here = mapping.hp_fragment_address
            start = layout.sharers.index(own_rank()) * shard_size + here.start - mapping.lp_fragment_address.start
            sharers = sharers_of(layout, start, parameter.numel(), shard_size)
            yield id(parameter), (find, slice(here.start, here.start + here.numel), layout, sharers)


def _partition(parameter: Any) -> tuple[Layout, int, tuple[int, ...]]:
    """Under ZeRO 3: its layout, how many of this rank's elements are not padding, and the ranks that have any."""
    layout, shard_size = sharded(ranks_of(parameter.ds_process_group)), parameter.ds_tensor.ds_numel
    size = min(max(parameter.ds_numel - layout.sharers.index(own_rank()) * shard_size, 0), shard_size)
    return layout, size, sharers_of(layout, 0, parameter.ds_numel, shard_size)


class _CopiedWeight(Weight):
    def __init__(self, weight: Weight, engine: Callable[[], Any], place: _Place) -> None:
        self._find, self.span, layout, self.sharers = place
        super().__init__(weight.owner, weight.key, layout)
        self._engine = engine

    def held(self) -> Any:
        return None if (engine := self._engine()) is None else self._find(engine.optimizer)


class _FrozenShard(Weight):
    def __init__(self, weight: Weight, parameter: Any) -> None:
        layout, size, self.sharers = _partition(parameter)
        super().__init__(weight.owner, weight.key, layout)
        self.span = slice(0, size)

    def held(self) -> torch.Tensor | None:
        return getattr(self.parameter(), "ds_tensor", None)


class _EngineLeaf(Leaf):
    """The engine takes the gradients away after each backward pass, and counts its steps, skipped ones included."""

    is_held = False

    def __init__(self, weight: Weight, engine: Callable[[], Any]) -> None:
        super().__init__([weight])
        self._engine = engine

    def version(self) -> int | None:
        return getattr(self._engine(), "global_steps", None)

    def has_gradient(self) -> bool:
        return True
