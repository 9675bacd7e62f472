"""Hooks that work alike in eager and in compiled code."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._dynamo.eval_frame import skip_code
from torch.compiler import is_compiling, is_dynamo_compiling

from outfeed._base.nested import leaves
from outfeed.torch._model import tracing
from outfeed.torch._model.layouts import copies_of

# A tensor's path in its nest, this rank's part of it, and what `copies_of` says if it was a DTensor.
SeenTensor = tuple[str, torch.Tensor, str | None]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_sites: weakref.WeakValueDictionary[int, HookSite] = weakref.WeakValueDictionary()
_site_numbers = itertools.count()
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)
# CUDA graphs would replay the operator's kernels without running its Python.
_TAGS: dict[str, Any] = {"tags": [torch.Tag.cudagraph_unsafe]} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
_frame_callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: True)


def hook(function: _Function) -> _Function:
    """Dynamo traces it as part of its caller, but does not compile it alone when eager code calls it."""
    skip_code(function.__code__)
    return function


@torch.compiler.disable  # type: ignore[untyped-decorator]
def hidden(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls it where Dynamo does not look."""
    return function(*arguments)


# A hook that Dynamo cannot trace would break the graph at every module, so compiled code calls this operator instead.
# It claims to change `order`, which keeps the compiler from dropping or reordering its calls.
@torch.library.custom_op("outfeed::observe", mutates_args=("order",), **_TAGS)
def _observe(
    tensors: list[torch.Tensor], site: torch.Tensor, order: torch.Tensor, event: str, labels: str, training: bool
) -> None:
    if (found := _sites.get(int(site))) is not None:
        parts = (label.partition("\t") for label in labels.split("\n"))
        pairs = zip(parts, tensors, strict=False)
        seen = [(path, tensor, copies if tab else None) for (path, tab, copies), tensor in pairs]
        hidden(found.listener, found.subject, event, seen, training, True)


@_observe.register_fake
def _(*arguments: Any) -> None:
    return None


class HookSite:
    """The hooks of one module or parameter.

    `listener` takes `subject`, the event, the tensors seen, whether gradients are on, and whether it is compiled.
    """

    def __init__(
        self, subject: Any, listener: Callable[[Any, str, list[SeenTensor], bool, bool], None], order: torch.Tensor
    ) -> None:
        self.subject = subject
        self.listener = listener
        self._order = order
        _sites[number := next(_site_numbers)] = self
        # As a tensor it is an input of the graph, so that layers which are alike still share their compiled code.
        with torch.inference_mode(False):
            self._number = torch.tensor(number, device="cpu")

    @hook
    def enter(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if len(arguments) == 1 and not keywords:
            self.report("enter", arguments[0])
        else:
            self.report("enter", arguments, keywords)

    @hook
    def output(self, module: Any, arguments: Any, output: Any) -> None:
        # Unless a compiler or a tracer is looking on, the usual case can spare itself the cost of hiding from them.
        if type(output) is not torch.Tensor or is_compiling() or _frame_callback() is not None or _is_jit_tracing():
            self.report("output", output)
        else:
            self.listener(self.subject, "output", [("", output, None)], torch.is_grad_enabled(), False)

    @hook
    def leave(self, module: Any, arguments: Any, output: Any) -> None:
        self.report("leave")

    @hook
    def accumulated(self, parameter: torch.Tensor) -> None:
        gradient = parameter.grad
        if type(gradient) is not torch.Tensor or is_dynamo_compiling() or _frame_callback() is not None:
            self.report("accumulated", gradient)
        else:
            self.listener(self.subject, "accumulated", [("", gradient, None)], True, False)

    @hook
    def report(self, event: str, *nests: Any) -> None:
        if not is_dynamo_compiling():
            hidden(self._tell, event, nests)
        elif not _is_exporting() and tracing.may_observe(event):
            self._trace(event, nests)

    def _tell(self, event: str, nests: tuple[Any, ...]) -> None:
        if not (_is_exporting() or _is_jit_tracing()):
            seen: list[SeenTensor] = [
                (path, tensor, copies_of(tensor.device_mesh, tensor.placements) if _is_dtensor(tensor) else None)
                for path, tensor in tensors_in(nests)
            ]
            self.listener(self.subject, event, seen, torch.is_grad_enabled(), False)

    def _trace(self, event: str, nests: tuple[Any, ...]) -> None:
        """A tensor subclass knows nothing of the operator, so it is given plain tensors."""
        labels, tensors = [], []
        for path, found in tensors_in(nests):
            tensor, label = found.detach(), path
            if _is_dtensor(found):
                label = path + "\t" + tracing.traced_copies_of(found.device_mesh, found.placements)
                tensor = tensor.to_local()
            elif found.is_nested:
                tensor = tensor.contiguous().values()
            elif hasattr(type(found), "trigger_wait"):  # The result of a collective, which may still be on its way.
                tensor = tensor.clone()
            elif hasattr(type(found), "__tensor_flatten__"):
                tracing.say("subclass", "watch cannot see inside a " + type(found).__name__ + " in compiled code")
                continue
            labels.append(label)
            tensors.append(tensor)
        _observe(tensors, self._number, self._order, event, "\n".join(labels), torch.is_grad_enabled())


class OutputGradientHook:
    __torch_unserializable__ = True  # Saving the tensor leaves the hook out, and need not warn of that.

    def __init__(self, site: HookSite) -> None:
        self._site = site

    @hook
    def __call__(self, gradient: torch.Tensor | None) -> None:
        self._site.report("gradient", gradient)


class CallHooks:
    """Tell of the calls of a module in eager code, with their arguments and results as they are."""

    def __init__(self, before: Callable[..., None], after: Callable[..., None]) -> None:
        self._before = before
        self._after = after

    @hook
    def before(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if is_eager():
            self._before(module, arguments, keywords)

    @hook
    def after(self, module: Any, arguments: Any, output: Any) -> None:
        if is_eager():
            self._after(module, output)


@hook
def is_eager() -> bool:
    """Whether no compiler or tracer is looking on."""
    return not (is_compiling() or _frame_callback() is not None or _is_jit_tracing())


def optimizer_hook(listener: Callable[..., Any]) -> Callable[..., Any]:
    @hook
    def on_step(optimizer: Any, arguments: Any, keywords: Any) -> Any:
        if not is_dynamo_compiling() and _frame_callback() is None:
            return listener(optimizer, arguments, keywords)
        if not is_dynamo_compiling() or tracing.may_break_graph():
            return hidden(listener, optimizer, arguments, keywords)
        tracing.say("optimizer", "watch cannot see the gradients of an optimizer that is compiled with fullgraph=True")
        return None

    return on_step


_is_jit_tracing = torch._C._is_tracing


def _is_dtensor(tensor: Any) -> bool:
    return hasattr(type(tensor), "to_local")


def tensors_in(nests: tuple[Any, ...]) -> list[tuple[str, Any]]:
    return [(path, leaf) for nest in nests for path, leaf in leaves(nest) if isinstance(leaf, torch.Tensor)]
