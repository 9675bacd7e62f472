"""The calls that led to a loss, in a form that can be run again. It keeps only what came from outside them."""

from __future__ import annotations

import contextlib
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from outfeed._base.stacks import Frames, frames_from
from outfeed.torch._model.hooks import tensors_in

_DEVICES = ("cpu", "cuda")
_MAX_CALLS = 2000
_MAX_LATER_BYTES = 64 << 20


@dataclass(slots=True, eq=False)
class Slot:
    """Stands for a tensor that an earlier call made."""


@dataclass(slots=True, eq=False)
class Outside:
    """A tensor that no call made."""

    tensor: torch.Tensor
    version: int
    requires_grad: bool
    has_history: bool
    made_in: Slot | None = None  # Of the tape's prelude.


class RandomState(NamedTuple):
    python: Any
    numpy: Any
    host: torch.Tensor
    device: torch.Tensor | None

    @staticmethod
    def take() -> RandomState:
        device = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]
        return RandomState(random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state(), device)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.host)
        if self.device is not None:
            torch.cuda.set_rng_state(self.device)


@dataclass(slots=True)
class Call:
    """`function` is a weak reference if it is a module."""

    function: Any
    arguments: Any
    keywords: Any
    frames: Frames
    has_grad: bool
    autocasts: list[tuple[str, torch.dtype | None]]
    is_module: bool = False
    random: RandomState | None = None
    results: list[Slot] = field(default_factory=list)

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        if self.random is not None:
            self.random.restore()
        with contextlib.ExitStack() as stack:
            for device, dtype in self.autocasts:
                if dtype is not None or torch.is_autocast_enabled(device):
                    stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False))
            yield


def map_nested(change: Callable[[Any], Any], value: Any) -> Any:
    """Through plain tuples, lists and dicts only."""
    if (kind := type(value)) is tuple or kind is list:
        return kind([map_nested(change, one) for one in value])
    return {key: map_nested(change, one) for key, one in value.items()} if kind is dict else change(value)


class Tape:
    """`flaw` says why it cannot be run again, or is empty.

    Its `prelude` has what the job did before it called the model. That may not give the same again, as when it draws
    random numbers, so it is run only to explain an input that was bad already.
    """

    def __init__(self, prelude: Tape | None = None) -> None:
        self.prelude = prelude
        self.outsides: list[Outside] = []
        self.calls: list[Call] = []
        self.flaw = ""
        self._known: dict[int, tuple[Callable[[], Any], Slot | Outside]] = {}
        self._bytes = 0

    def add(self, function: Any, arguments: Any, keywords: Any) -> Call | None:
        if len(self.calls) == _MAX_CALLS or self._bytes > _MAX_LATER_BYTES:
            self.spoil("too much is done between two backward passes")
        if self.flaw:
            return None
        call = Call(
            function,
            self.taped(arguments),
            self.taped(keywords),
            frames_from(sys._getframe(1)),
            torch.is_grad_enabled(),
            [(kind, torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None) for kind in _DEVICES],
        )
        if isinstance(function, nn.Module):
            call.function, call.is_module = weakref.ref(function), True
        if call.is_module or not self.calls:
            call.random = RandomState.take()
        self.calls.append(call)
        return call

    def add_results(self, call: Call, results: Any) -> None:
        for _, tensor in tensors_in((results,)):
            call.results.append(slot := Slot())
            if not isinstance(tensor, nn.Parameter):  # A weak reference to one would make `module.to` fail.
                self._known[id(tensor)] = weakref.ref(tensor), slot

    def spoil(self, flaw: str) -> None:
        self.calls, self.outsides, self.prelude, self.flaw, self._known = [], [], None, flaw, {}

    def taped(self, values: Any) -> Any:
        return map_nested(self._stand_in, values)

    def _find(self, tensor: torch.Tensor) -> Slot | Outside | None:
        known = self._known.get(id(tensor))
        return known[1] if known is not None and known[0]() is tensor else None

    def _stand_in(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if (known := self._find(value)) is not None:
            return known
        if isinstance(value, nn.Parameter):
            return Outside(value, value._version, value.requires_grad, False)
        # Detached, so that it keeps no graph alive.
        version = 0 if value.is_inference() else value._version
        outside = Outside(value.detach(), version, value.requires_grad, value.grad_fn is not None)
        if self.prelude is not None and isinstance(slot := self.prelude._find(value), Slot):
            outside.made_in = slot
        self.outsides.append(outside)
        self._known[id(value)] = weakref.ref(value), outside
        self._bytes += value.numel() * value.element_size() if self.calls else 0
        return outside
