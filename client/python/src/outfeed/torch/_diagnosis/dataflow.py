"""Follows weights that have never had a gradient through one pass, to see whether the loss depends on them."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.checkpoint import CheckpointFunction

from outfeed._base.stacks import Frame, blamed_frame, frames_from
from outfeed.torch._model.listening import tensors_among
from outfeed.torch._model.parameters import Held
from outfeed.torch._model.weights import Weight

_REENTRANT = CheckpointFunction.forward.__code__
_CUTTING = frozenset({"detach", "detach_", "data", "tensor"})
# These take only a shape or a type from their other arguments.
_OF_FIRST = frozenset({"to", "type_as", "view_as", "expand_as", "reshape_as"})


class Cut(NamedTuple):
    by: str
    at: Frame | None


class _Flow(NamedTuple):
    weights: int  # A bit for each.
    cut: Cut | None


class Dataflow:
    """What is done under `no_grad` is taken to be meant, and is not followed."""

    def __init__(self, weights: Sequence[Held]) -> None:
        self._weights = [weight for weight, _ in weights]
        self._sources = {id(held): _Flow(1 << bit, None) for bit, (_, held) in enumerate(weights)}
        self._flows: dict[int, tuple[weakref.ref[torch.Tensor], _Flow]] = {}

    def on_function(self, name: str, arguments: Any, keywords: Any, result: Any) -> None:
        inputs = tensors_among(arguments[:1] if name in _OF_FIRST else [*arguments, *keywords.values()])
        flows = [flow for tensor in inputs if (flow := self._flow_of(tensor)) is not None]
        if not flows or name.endswith("_like") or name.startswith("new_"):
            return
        weights, cut = 0, None
        for flow in flows:
            weights, cut = weights | flow.weights, cut or flow.cut
        if cut is None and (name in _CUTTING or not torch.is_grad_enabled()):
            frames = frames_from(sys._getframe())
            checkpoint = next((at for at, (code, _) in enumerate(frames) if code is _REENTRANT), None)
            if checkpoint is not None:
                cut = Cut("checkpoint", blamed_frame(frames[checkpoint:]))
            elif torch.is_grad_enabled():
                cut = Cut(name, blamed_frame(frames))
            else:
                return
        for tensor in tensors_among(arguments[0] if name == "__setitem__" else result):
            if tensor.is_floating_point() and not isinstance(tensor, torch.nn.Parameter):
                self._flows[id(tensor)] = weakref.ref(tensor), _Flow(weights, cut)

    def cut_from(self, loss: torch.Tensor) -> tuple[list[Weight], Cut] | None:
        if (flow := self._flow_of(loss)) is None or flow.cut is None:
            return None
        return [weight for bit, weight in enumerate(self._weights) if flow.weights >> bit & 1], flow.cut

    def _flow_of(self, tensor: torch.Tensor) -> _Flow | None:
        known = self._flows.get(id(tensor))
        return known[1] if known is not None and known[0]() is tensor else self._sources.get(id(tensor))
