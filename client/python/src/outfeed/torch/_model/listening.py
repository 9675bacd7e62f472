"""Hears of the PyTorch functions that the job's thread calls, for a part of a step."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch._C import _get_function_stack_at, _len_torch_function_stack, _pop_torch_function_stack
from torch._C import _push_on_torch_function_stack as _push
from torch.overrides import TorchFunctionMode

from outfeed.torch._model.hooks import hook, is_eager

# It is given a function, its arguments and its keywords, and has to call it.
Listener = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
# It is not told of these, which `zero_grad` calls for each weight.
_GRADIENT_ACCESS = (torch.Tensor.grad.__get__, torch.Tensor.grad.__set__)  # type: ignore[union-attr]


class Listening(TorchFunctionMode):
    """It cannot leave PyTorch's stack of modes from inside a call. So `stop` only silences it, and `aside` drops it."""

    has_met_compiler = False

    def __init__(self, listener: Listener) -> None:
        self.listener: Listener | None = listener

    @classmethod
    def start(cls, listener: Listener) -> Listening | None:
        """None if that could disturb the job: its own modes end in an order, and the compiler compiles for each."""
        modes = map(_get_function_stack_at, range(_len_torch_function_stack()))
        default_device = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)  # That one keeps to the bottom.
        if cls.has_met_compiler or not all(isinstance(mode, Listening) or mode is default_device for mode in modes):
            return None
        _push(listening := cls(listener))
        _spare_fused_paths(listening, True)
        return listening

    def stop(self) -> None:
        self.listener = None
        _spare_fused_paths(self, False)

    @hook
    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            _note_compiler()
        elif func not in _GRADIENT_ACCESS and (listener := self.listener) is not None and is_eager():
            return listener(func, args, kwargs or {})
        return func(*args, **(kwargs or {}))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _note_compiler() -> bool:
    Listening.has_met_compiler = True
    return True


def aside(action: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Calls it unheard."""
    paused = []
    while (count := _len_torch_function_stack()) and isinstance(_get_function_stack_at(count - 1), Listening):
        paused.append(_pop_torch_function_stack())
    try:
        return action(*arguments)
    finally:
        for mode in reversed(paused):
            if mode.listener is not None:
                _push(mode)


# Under any mode these give up their path for inference, whose results differ.
_FUSED: tuple[Any, ...] = (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)
_listening: weakref.WeakSet[Listening] = weakref.WeakSet()


def _spare_fused_paths(listening: Listening, has_begun: bool) -> None:
    (_listening.add if has_begun else _listening.discard)(listening)
    for kind in _FUSED:
        if _listening and "__call__" not in vars(kind):
            kind.__call__ = _call_unheard
        elif not _listening and vars(kind).get("__call__") is _call_unheard:
            del kind.__call__


@hook
def _call_unheard(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
    if module.training or not is_eager():
        return nn.Module.__call__(module, *arguments, **keywords)
    return aside(functools.partial(nn.Module.__call__, module, **keywords), arguments)


def name_of(function: Any) -> str:
    """That of an attribute, if the function reads one."""
    name = getattr(function, "__name__", "")
    return str(getattr(function.__self__, "__name__", name) if name == "__get__" else name)


def tensors_among(values: Any) -> list[torch.Tensor]:
    """Those of a function's arguments or results, which nest no deeper than a list."""
    if isinstance(values, torch.Tensor):
        return [values]
    found: list[torch.Tensor] = []
    for value in values if isinstance(values, tuple | list) else ():
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += (one for one in value if isinstance(one, torch.Tensor))
    return found
