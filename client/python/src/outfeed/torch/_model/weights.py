"""Where this rank keeps a weight and its gradients. Wrappers that shard a model have kinds of their own."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from outfeed.torch._model.layouts import Layout, Ranks
from outfeed.torch._model.modules import Module, joined


class Weight:
    """One parameter of the model as it was written. It refers to no tensor.

    A reference would keep a replaced parameter alive, and a weak one would make `module.to` fail on a DTensor.
    """

    span: slice | None = None  # Its place in the tensor that is held, if that is flat and has other weights too.
    # If only some of the layout's sharers have any of its elements.
    sharers: Ranks | None = None

    def __init__(self, owner: Module, key: str, layout: Layout | None) -> None:
        self.owner = owner
        self.key = key
        self.name = joined(owner.name, key)
        self.gradient_name, self.local_gradient_name = f"{self.name}/grad", f"{self.name}/local_grad"
        self.chosen = owner.chosen
        self.layout: Any = layout
        self._module: weakref.ref[nn.Module] = owner.reference

    def held(self) -> torch.Tensor | None:
        """The tensor that an optimizer updates."""
        # Not by indexing, at which ZeRO would gather the parameter.
        return None if (module := self._module()) is None else module._parameters.get(self.key)

    def values(self, held: torch.Tensor) -> torch.Tensor:
        return held if self.span is None else held.detach()[self.span]

    def gradient(self, held: torch.Tensor) -> torch.Tensor | None:
        gradient = held.grad
        return gradient if self.span is None or gradient is None else gradient[self.span]

    parameter = held

    def is_trained(self) -> bool:
        return getattr(self.held(), "requires_grad", False)


class Leaf:
    """A tensor in which autograd leaves this rank's own gradients, before any other rank's are mixed in."""

    is_held = True  # Whether the optimizer is given the same tensor.
    spans: Sequence[slice] | None = None  # For each weight, if it is flat.

    def __init__(self, weights: Sequence[Weight]) -> None:
        self.weights = weights

    def tensor(self) -> torch.Tensor | None:
        return self.weights[0].parameter()

    def version(self) -> int | None:
        """It changes when the weights are updated."""
        return getattr(self.weights[0].held(), "_version", None)

    def has_gradient(self) -> bool:
        """False once the job has dropped what the backward pass left."""
        return getattr(self.tensor(), "grad", None) is not None


def sharers_of(layout: Layout, start: int, size: int, shard_size: int) -> Ranks:
    """The ranks that have some of a stretch of a flat tensor, which is cut into equal shards."""
    return layout.sharers[start // shard_size : (start + size - 1) // shard_size + 1] if size else ()
