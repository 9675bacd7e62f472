"""What the hooks ask while Dynamo traces them. These functions run then, and leave only their answers in the graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator

from outfeed.torch._model.layouts import copies_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Traced(Protocol):
    def before_tracing(self) -> None:
        """The last chance to change the hooks that the compiled code will have."""

    def say(self, kind: str, message: str) -> None: ...


# All are told, since naming one would tie the compiled code to it.
listeners: weakref.WeakSet[Traced] = weakref.WeakSet()


def _while_tracing(function: _Function) -> _Function:
    return torch.compiler.assume_constant_result(function)  # type: ignore[no-any-return, no-untyped-call]


@_while_tracing
def say(kind: str, message: str) -> bool:
    for listener in list(listeners):
        listener.say(kind, message)
    return True


@_while_tracing
def may_observe(event: str) -> bool:
    """Whether the graph that is being traced can hold an operator with a side effect."""
    if torch._C._functorch.maybe_current_level() is not None:
        return False
    tracer: Any = InstructionTranslator.current_tx().output.current_tracer
    while tracer.parent is not None:
        if "checkpoint" not in (name := str(getattr(tracer.source_target, "__name__", tracer.source_target))):
            return not say("outputs", f"watch cannot see the outputs of modules that are compiled inside {name}")
        tracer = tracer.parent
    for listener in list(listeners) if event == "enter" else ():
        listener.before_tracing()
    return True


@_while_tracing
def may_break_graph() -> bool:
    translator = InstructionTranslator.current_tx()
    return not (translator.one_graph or getattr(translator, "error_on_graph_break", False))


@_while_tracing
def traced_copies_of(mesh: Any, placements: Any) -> str:
    return copies_of(mesh, placements)
