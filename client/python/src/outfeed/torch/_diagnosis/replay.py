"""Runs a step that went wrong again, on stand-ins for all that it might change, and names the operation."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes

from outfeed._base.api import ROLE, messages
from outfeed._base.stacks import Frames
from outfeed.torch._diagnosis.python_state import PythonState
from outfeed.torch._diagnosis.tape import Call, Outside, RandomState, Slot, Tape, map_nested
from outfeed.torch._diagnosis.tracer import Blame, Origin, RefusalError, Tracer
from outfeed.torch._model.concealment import unconcealed_copy
from outfeed.torch._model.hooks import tensors_in
from outfeed.torch._model.listening import name_of, tensors_among
from outfeed.torch._model.modules import Modules, joined

# It takes a tensor's name, its kind, and the tensor.
Show = Callable[[str, str, torch.Tensor], None]

_OWN_STREAM = "the pass draws from a random generator of its own, and so would not repeat"
NOT_AGAIN = "it did not happen when the step was run again"


def unknown(reason: str) -> Any:
    return messages.Operation(unknown_because=reason)


@contextlib.contextmanager
def _quietly(*roots: Any) -> Iterator[PythonState]:
    """Leaves the random streams and what the roots lead to as they were, and repeats none of the job's warnings."""
    streams, state = RandomState.take(), PythonState(roots)
    try:
        with warnings.catch_warnings(), torch.compiler.set_stance("force_eager"), torch.inference_mode(False):
            warnings.simplefilter("ignore")
            yield state
    finally:
        state.restore()
        streams.restore()


class Replay:
    """Of one tape, once. With `show`, that is shown the tensors that the watcher would have probed."""

    def __init__(self, modules: Modules, tape: Tape, show: Show | None) -> None:
        self._modules = modules
        self._tape = tape
        self._show = show
        self._values: dict[Slot | Outside, torch.Tensor] = {}
        self._weights: dict[int, torch.Tensor] = {}  # By the id of the job's.
        self._bad_gradient: Origin | None = None
        self._trouble = ""
        self._tracer: Tracer

    def run(self, losses: Any = None, gradients: Any = None, *, backward: bool = False) -> Any:
        """An Operation. `losses` and `gradients` are taped; without them it explains the last call's results."""
        names = {key: module.name for key, module in self._modules.by_id.items()}
        self._tracer = tracer = Tracer(names, sys._getframe())
        needs_graph = backward or any(name_of(call.function) == "grad" for call in self._tape.calls)
        try:
            with self._isolated() as modules, _quietly(*modules, *map(vars, modules), *self._callables()) as state:
                for call in self._tape.calls:
                    self._prepare(call)
                losses, gradients = map_nested(self._prepared, [losses or self._tape.calls[-1].results, gradients])
                with tracer:
                    for call in self._tape.calls:
                        self._repeat(call, needs_graph)
                origin = self._explain(losses, gradients, backward)
            if (state.has_drawn or tracer.has_drawn) and not (origin and _is_data(origin)):
                return unknown(_OWN_STREAM)
        except RefusalError as refusal:
            origin, self._trouble = None, str(refusal)
        except Exception as error:
            origin, self._trouble = None, self._trouble or f"running the step again raised {type(error).__name__}"
        finally:
            self._values.clear()
            self._weights.clear()
            del self._tracer
        if origin is None or not (origin.operation.name or origin.blame is Blame.MASK or _is_data(origin)):
            origin = tracer.first or origin
        return unknown(self._trouble or NOT_AGAIN) if origin is None else origin.operation

    def _callables(self) -> list[Any]:
        """Those that the job has passed as arguments."""
        return [value for call in self._tape.calls for _, value in _named_arguments(call) if callable(value)]

    def _explain(self, losses: Any, gradients: Any, backward: bool) -> Origin | None:
        found = tensors_among([map_nested(self._value_of, losses)])
        origins = [origin for tensor in found if (origin := self._tracer.origin_of(tensor)) is not None]
        if origins or not backward:
            return max(origins, key=lambda origin: origin.blame, default=None)
        weights = [weight for weight in self._weights.values() if weight.requires_grad]
        with self._tracer:
            # Reentrant checkpointing allows no `inputs`.
            inputs = weights if self._tracer.saw_foreign_graph else None
            torch.autograd.backward(found, map_nested(self._value_of, gradients), inputs=inputs)
        return self._bad_gradient

    def _repeat(self, call: Call, needs_graph: bool) -> None:
        self._tracer.phase, self._tracer.outer = "forward" if call.is_module else "loss", call.frames
        # DistributedDataParallel clones the outputs inside a function of its own, which the tape does not have.
        has_grad = needs_graph and (call.has_grad or name_of(call.function) == "clone")
        try:
            arguments, keywords = map_nested(self._value_of, (call.arguments, call.keywords))
            with call.as_it_was(), torch.set_grad_enabled(has_grad):
                results = (call.function() if call.is_module else call.function)(*arguments, **keywords)
        except RefusalError:
            raise
        except Exception as error:  # The loss may not depend on it.
            self._trouble = self._trouble or f"running the step again raised {type(error).__name__}"
        else:
            self._values.update(zip(call.results, (tensor for _, tensor in tensors_in((results,))), strict=False))

    def _value_of(self, value: Any) -> Any:
        return self._values[value] if isinstance(value, Slot | Outside) else value

    def _prepare(self, call: Call) -> None:
        for path, value in _named_arguments(call):
            if not isinstance(value, Outside) or value in self._values:
                continue
            if call.is_module and not value.tensor.is_inference() and value.tensor._version != value.version:
                raise RefusalError("the model's input has been changed in place since")
            of_loss = f"an input of `{name_of(call.function)}` that was made before the model ran"
            self._prepared(value, f"input{path}" if call.is_module else of_loss)
        call.arguments, call.keywords = map_nested(self._prepared, (call.arguments, call.keywords))

    def _prepared(self, value: Any, name: str = "a tensor") -> Any:
        """Makes the stand-in of a tensor, or returns a copy of another object that a call might change."""
        if not isinstance(value, Outside):
            is_fixed = isinstance(value, Slot | torch.dtype | torch.layout | torch.memory_format) or callable(value)
            twin = value if is_fixed else copy.deepcopy(value)
            for path, tensor in tensors_in((twin,)):
                self._tracer.give(tensor, f"input{path}", "input", is_copy=True)
            return twin
        if value in self._values:
            return value
        if isinstance(value.tensor, nn.Parameter):
            self._values[value] = self._weight(value.tensor, name, chosen=False)
            return value
        twin = value.tensor.clone()
        if value.requires_grad:
            self._weights[id(value)] = twin.requires_grad_()
            with torch.enable_grad():
                twin = twin.clone()
        self._values[value] = self._tracer.give(
            twin, name, "activation" if value.has_history else "input", is_copy=True
        )
        return value

    def _weight(self, weight: torch.Tensor, name: str, *, chosen: bool) -> torch.Tensor:
        """It shares the job's memory, but neither its gradient nor its hooks."""
        if id(weight) not in self._weights:
            twin = weight
            if weight.requires_grad:
                if type(weight) is not nn.Parameter:
                    raise RefusalError(f"the model has a {type(weight).__name__} among its weights")
                twin = nn.Parameter(weight.detach())
                hook = functools.partial(self._on_gradient, name if chosen else None)
                twin.register_post_accumulate_grad_hook(hook)  # type: ignore[no-untyped-call]
            self._weights[id(weight)] = self._tracer.give(twin, name, "weight", is_copy=False)
        return self._weights[id(weight)]

    def _on_gradient(self, name: str | None, weight: torch.Tensor) -> None:
        gradient, weight.grad = weight.grad, None
        with _disable_current_modes():
            if gradient is not None:
                self._bad_gradient = self._bad_gradient or self._tracer.origin_of(gradient)
                if self._show is not None and name is not None:
                    self._show(f"{name}/local_grad", "local gradient", gradient)

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[list[nn.Module]]:
        """Each module has a copy of its attributes meanwhile, without the watcher's hooks."""
        roots = [call.function() for call in self._tape.calls if call.is_module]
        saved = {id(module): (module, vars(module)) for root in roots for module in root.modules()}
        try:
            for key, (module, attributes) in saved.items():
                if not isinstance(module, torch.jit.ScriptModule):
                    object.__setattr__(module, "__dict__", self._stand_ins(key, attributes))
                    self._hook(key, module)
            yield [module for module, _ in saved.values()]
        finally:
            for module, attributes in saved.values():
                object.__setattr__(module, "__dict__", attributes)

    def _stand_ins(self, key: int, attributes: dict[str, Any]) -> dict[str, Any]:
        known = self._modules.by_id.get(key)
        prefix, chosen = ("", False) if known is None else (known.name, known.chosen)
        if any(isinstance(one, Iterator) for one in attributes.values()):
            raise RefusalError("the model holds an iterator, which a second run would move on")
        kinds = (list, dict, set, collections.deque)
        twins = {name: unconcealed_copy(one) if isinstance(one, kinds) else one for name, one in attributes.items()}
        for name, weight in attributes["_parameters"].items():
            if weight is not None:
                twins["_parameters"][name] = self._weight(weight, joined(prefix, name), chosen=chosen)
        for name, buffer in attributes["_buffers"].items():
            if buffer is not None:
                twin = buffer.detach().clone()
                twins["_buffers"][name] = self._tracer.give(
                    twin, joined(prefix, name), "weight", is_copy=True, is_buffer=True
                )
        return twins

    def _hook(self, key: int, module: nn.Module) -> None:
        if self._show is None or (known := self._modules.by_id.get(key)) is None or not known.chosen:
            return
        module.register_forward_hook(lambda _, __, output: self._on_tensors(known.output_name, "activation", output))
        if not known.name:
            module.register_forward_pre_hook(self._on_inputs, with_kwargs=True)

    def _on_inputs(self, module: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._on_tensors(
            "input", "input", *(arguments if len(arguments) == 1 and not keywords else (arguments, keywords))
        )

    def _on_tensors(self, stem: str, kind: str, *nests: Any) -> None:
        if self._show is not None and torch._C._current_graph_task_id() == -1:
            with _disable_current_modes():
                for path, tensor in tensors_in(nests):
                    self._show(stem + path, kind, tensor)


def _is_data(origin: Origin) -> bool:
    return origin.operation.result.role in (ROLE.numbers["input"], ROLE.numbers["weight"])


def _named_arguments(call: Call) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    is_single = len(call.arguments) == 1 and not call.keywords
    for key, value in (*enumerate(call.arguments), *call.keywords.items()):
        map_nested(lambda one, key=key: found.append(("" if is_single else f".{key}", one)), value)  # type: ignore[misc]
    return found


def replay_call(function: Any, arguments: Any, keywords: Any, frames: Frames) -> Any:
    """An Operation, or None. A call in place has overwritten its input, so 0 stands for what it made non-finite."""
    tracer = Tracer({}, sys._getframe())
    tracer.phase, tracer.outer = "update", frames
    arguments, keywords = map_nested(functools.partial(_cleaned, tracer, "a tensor"), (arguments, keywords))
    with contextlib.suppress(Exception), _quietly(), torch.no_grad(), tracer:
        function(*arguments, **keywords)
    return None if tracer.first is None else tracer.first.operation


def replay_update(optimizer: Any, weight: torch.Tensor, name: str, frames: Frames) -> Any:
    """An Operation. The old values are gone, so it takes the step once more, with 0 for what it made non-finite."""
    tracer = Tracer({}, sys._getframe())
    tracer.phase, tracer.outer = "update", frames
    twin = nn.Parameter(_cleaned(tracer, name, weight))
    if weight.grad is not None:
        twin.grad = tracer.give(weight.grad.clone(), f"{name}/grad", "gradient", is_copy=True)
    group = next(group for group in optimizer.param_groups if any(one is weight for one in group["params"]))
    settings = {key: False if key in ("foreach", "fused") else _cleaned(tracer, key, one) for key, one in group.items()}
    state = {
        key: map_nested(functools.partial(_cleaned, tracer, key), one)
        for key, one in optimizer.state.get(weight, {}).items()
    }
    stand_in = object.__new__(type(optimizer))
    for key, one in vars(optimizer).items():
        if key not in ("grad_scale", "found_inf"):
            vars(stand_in)[key] = copy.copy(one) if isinstance(one, list | dict) else one
    stand_in.param_groups, stand_in.state = (
        [settings | {"params": [twin]}],
        collections.defaultdict(dict, {twin: state}),
    )
    step = type(optimizer).step
    if any(isinstance(one, torch.optim.Optimizer) for one in vars(optimizer).values()):
        return unknown("the optimizer wraps another")
    try:
        with _quietly(vars(stand_in), *type(optimizer).__mro__), tracer:
            step.__wrapped__(stand_in)  # Without the hooks.
    except Exception as error:
        return unknown(f"running the update again raised {type(error).__name__}")
    return unknown(NOT_AGAIN) if (origin := tracer.origin_of(twin)) is None else origin.operation


def _cleaned(tracer: Tracer, name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return tracer.give(value.detach().nan_to_num(0, 0, 0), name, "weight", is_copy=True)
