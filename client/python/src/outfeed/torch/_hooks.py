"""Module hooks that work alike in eager and in compiled code."""

from __future__ import annotations

import contextlib
import itertools
import types
import weakref
from collections.abc import Callable
from typing import Any

import torch

from outfeed._nested import leaves

# Takes the event, the module's name, the tensors by their paths, whether gradients are on, and whether it is compiled.
Listener = Callable[[str, str, list[tuple[str, torch.Tensor]], bool, bool], None]

_sites: weakref.WeakValueDictionary[int, Site] = weakref.WeakValueDictionary()
_site_numbers = itertools.count()
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)
# CUDA graphs would replay the operator's kernels without running its Python.
_TAGS: dict[str, Any] = {"tags": [torch.Tag.cudagraph_unsafe]} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
_frame_callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: True)


def uncompiled(hook: Callable[[torch.Tensor], None]) -> Callable[[torch.Tensor], None]:
    """Like `torch.compiler.disable`, but next to free while nothing is being compiled."""
    hidden = torch.compiler.disable(hook)  # type: ignore[no-untyped-call]

    def call(tensor: torch.Tensor) -> None:
        (hidden if torch.compiler.is_dynamo_compiling() or _frame_callback() is not None else hook)(tensor)

    return call


# A hook that Dynamo cannot trace would break the graph at every module, so compiled code calls this operator instead.
# It claims to change `order`, which keeps the compiler from dropping or reordering its calls.
@torch.library.custom_op("outfeed::observe", mutates_args=("order",), **_TAGS)
def _observe(
    tensors: list[torch.Tensor], site: torch.Tensor, order: torch.Tensor, event: str, paths: str, training: bool
) -> None:
    if (found := _sites.get(int(site))) is not None:
        found.tell(event, list(zip(paths.split("\n"), tensors, strict=False)), training, True)


@_observe.register_fake
def _(*arguments: Any) -> None:
    return None


class Site:
    """The hooks of one module. In a copy or a pickle of the model they do nothing."""

    def __init__(self, name: str = "", listener: Listener | None = None, order: torch.Tensor | None = None) -> None:
        self._name = name
        self._listener = listener
        self._order = order
        _sites[number := next(_site_numbers)] = self
        # As a tensor it is an input of the graph, so that layers which are alike still share their compiled code.
        self._number = torch.tensor(number, device="cpu")

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved model must name nothing of Outfeed's, so its hooks become a callable of the standard library that
        # ignores its arguments. A deep copy binds this class's own methods to the stand-in: hence the last two names.
        idle = contextlib.nullcontext().__exit__
        names = {"enter": idle, "output": idle, "leave": idle, "_report": idle, "_listener": None}
        return types.SimpleNamespace, (), names

    def silence(self) -> None:
        """Code that was compiled with the hooks may outlive them."""
        _sites.pop(int(self._number), None)

    def enter(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        lone = len(arguments) == 1 and not keywords
        self._report("enter", leaves(arguments[0]) if lone else leaves(arguments) + leaves(keywords))

    def output(self, module: Any, arguments: Any, output: Any) -> None:
        # Unless a compiler or a tracer is looking on, the usual case can spare itself the cost of hiding from them.
        if (
            type(output) is not torch.Tensor
            or torch.compiler.is_compiling()
            or _frame_callback() is not None
            or torch._C._is_tracing()
        ):
            self._report("output", leaves(output))
        elif self._listener is not None:
            self._listener("output", self._name, [("", output)], torch.is_grad_enabled(), False)

    def leave(self, module: Any, arguments: Any, output: Any) -> None:
        self._report("leave", [])

    def _report(self, event: str, found: list[tuple[str, Any]]) -> None:
        if self._listener is None or _is_exporting():
            return
        tensors = [(path, leaf) for path, leaf in found if isinstance(leaf, torch.Tensor)]
        if torch.compiler.is_compiling():
            paths = "\n".join([path for path, _ in tensors])
            detached = [tensor.detach() for _, tensor in tensors]
            _observe(detached, self._number, self._order, event, paths, torch.is_grad_enabled())
        elif not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            self.tell(event, tensors, torch.is_grad_enabled(), False)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def tell(self, event: str, tensors: list[tuple[str, torch.Tensor]], training: bool, compiled: bool) -> None:
        if self._listener is not None:
            self._listener(event, self._name, tensors, training, compiled)
