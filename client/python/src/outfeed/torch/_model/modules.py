"""The modules of a watched model, their names and their hooks. It may be wrapped or changed at any time."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from outfeed._base.arguments import listed
from outfeed._base.frameworks import is_a
from outfeed.torch._model.callers import callers
from outfeed.torch._model.concealment import ConcealedHook
from outfeed.torch._model.hooks import CallHooks, HookSite
from outfeed.torch._model.layouts import is_distributed, parallel_copies

_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def _wrapped_by(module: nn.Module) -> nn.Module | None:
    is_parallel = isinstance(module, nn.parallel.DistributedDataParallel | nn.DataParallel)
    keys = ("module",) if is_parallel or is_a(module, "deepspeed", "DeepSpeedEngine") else _WRAPPED
    children = module._modules
    return next((children[key] for key in keys if key in children), None)


def unwrapped(module: nn.Module) -> nn.Module:
    return module if (inner := _wrapped_by(module)) is None else unwrapped(inner)


def named_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Without wrappers, so that a name is the same with and without them."""
    seen, waiting = set(), [("", model)]
    while waiting:
        name, module = waiting.pop()
        if id(module := unwrapped(module)) not in seen:
            seen.add(id(module))
            yield name, module
            children = [(joined(name, key), child) for key, child in module._modules.items() if child is not None]
            waiting += reversed(children)


def _count(copies: str) -> int:
    return len(copies.split())


def joined(module: str, key: str) -> str:
    return f"{module}.{key}" if module else key


class Selection:
    """The modules that `include` and `exclude` choose."""

    def __init__(self, include: str | Iterable[str] | None, exclude: str | Iterable[str]) -> None:
        self._include = None if include is None else listed(include)
        self._exclude = listed(exclude)

    def includes(self, name: str) -> bool:
        return self._include is None or _matches(name, self._include)

    def __contains__(self, name: str) -> bool:
        return self.includes(name) and not (self._exclude and _matches(name, self._exclude))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)


@dataclass(eq=False)
class Module:
    reference: weakref.ref[nn.Module]
    name: str
    chosen: bool
    copies: str | None = None  # Of its output, if it is tensor parallel.
    hooks: list[ConcealedHook] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.output_name = f"{self.name}/output" if self.name else "output"

    def unhook(self) -> None:
        while self.hooks:
            self.hooks.pop().remove()


class Modules:
    """It keeps none of them alive."""

    def __init__(
        self,
        model: nn.Module,
        selection: Selection,
        new_site: Callable[[Module], HookSite],
        calls: CallHooks,
        outputs: bool,
    ) -> None:
        self.by_id: dict[int, Module] = {}  # In the model's order.
        self.input_copies: str | None = None  # Under tensor parallelism.
        self.root_id = id(unwrapped(model))
        self._model = weakref.ref(unwrapped(model))
        self._given = weakref.ref(model)
        self._around = [weakref.ref(model)]
        self._selection = selection
        self._new_site = new_site
        self._outputs = outputs
        self._calls = calls
        self._call_hooks: dict[int, tuple[weakref.ref[nn.Module], list[ConcealedHook]]] = {}
        self._are_paused = False

    def update(self) -> None:
        self.pause(False)
        earlier, self.by_id, self.input_copies = self.by_id, {}, None
        for name, module in () if (model := self._model()) is None else named_modules(model):
            known = earlier.get(id(module))
            if known is not None and known.reference() is module and known.name == name:
                del earlier[id(module)]
            else:
                known = self._hook(name, module)
            self.by_id[id(module)] = known
            if len(module._forward_hooks) > bool(known.hooks):
                self._follow_tensor_parallelism(known, module)
        for gone in earlier.values():
            gone.unhook()
        self._hook_calls(self._outermost())

    def pause(self, are_paused: bool) -> None:
        """The hooks inside the model."""
        if are_paused != self._are_paused:
            self._are_paused = are_paused
            for key, known in self.by_id.items():
                for hook in (*known.hooks, *self._call_hooks.get(key, (None, ()))[1]) if known.name else ():
                    hook.pause(are_paused)

    def with_wrappers(self) -> list[nn.Module]:
        """Also the modules around the model, which show themselves when they call it."""
        if not is_distributed():
            return []
        calling = [found for found in callers(("_call_impl", "forward")) if isinstance(found, nn.Module)]
        around = {
            id(module): module for module in (*calling, *(found() for found in self._around)) if module is not None
        }
        self._around = [weakref.ref(module) for module in around.values()]
        every: dict[int, nn.Module] = {}
        for outer in (*reversed(around.values()), self._model()):
            if outer is not None and id(outer) not in every:
                every |= {id(module): module for module in outer.modules()}
        return list(every.values())

    def unseen(self, trained: Iterable[str], seen: Iterable[str]) -> str | None:
        """One of the trained modules whose hooks cannot have run.

        It is usual for a module to use the weights of a child without calling it, so that alone is not enough.
        """
        modules: dict[str, Any] = {known.name: known.reference() for known in self.by_id.values() if known.chosen}
        ran, expected = set(seen), [name for name in trained if name in modules]
        missing = [name for name in expected if name not in ran]
        for name in missing:
            parent = name.rpartition(".")[0]
            is_callable = getattr(type(modules.get(parent)), "forward", nn.Module.forward) is not nn.Module.forward
            hidden = isinstance(modules[name], torch.jit.ScriptModule) or (parent and is_callable and parent not in ran)
            if hidden or len(missing) == len(expected):
                return name
        return None

    def remove(self) -> None:
        while self.by_id:
            self.by_id.popitem()[1].unhook()
        self._hook_calls([])

    def _outermost(self) -> list[nn.Module]:
        """Those that a pass may begin with: the model, or its parts if the job calls those itself."""
        if (model := self._model()) is None:
            return []
        found, parts = [model], list(model.children())
        if is_a(given := self._given(), "torch._dynamo.eval_frame", "OptimizedModule"):
            found.append(given)  # type: ignore[arg-type]
        for part in () if isinstance(model, torch.jit.ScriptModule) else parts:
            if getattr(part.forward, "__func__", None) is nn.Module.forward:
                parts += part.children()
            else:
                found.append(part)
        return [module for module in found if not isinstance(module, torch.jit.ScriptModule)]

    def _hook_calls(self, modules: Sequence[nn.Module]) -> None:
        earlier, self._call_hooks = self._call_hooks, {}
        for module in modules:
            if id(module) in earlier and earlier[id(module)][0]() is module:
                self._call_hooks[id(module)] = earlier.pop(id(module))
                self._call_hooks[id(module)][1][-1].run_last()
            elif id(module) not in self._call_hooks:
                handles = (
                    module.register_forward_pre_hook(self._calls.before, prepend=True, with_kwargs=True),
                    module.register_forward_hook(self._calls.after, always_call=True),
                )
                self._call_hooks[id(module)] = weakref.ref(module), [ConcealedHook(handle) for handle in handles]
        for _, hooks in earlier.values():
            for hook in hooks:
                hook.remove()

    def _hook(self, name: str, module: nn.Module) -> Module:
        known = Module(weakref.ref(module), name, name in self._selection)
        if not isinstance(module, torch.jit.ScriptModule):  # That takes no hooks.
            site, handles = self._new_site(known), []
            if known.chosen and self._outputs:
                handles.append(module.register_forward_hook(site.output))
            if not name:
                handles.append(module.register_forward_pre_hook(site.enter, with_kwargs=True))
                handles.append(module.register_forward_hook(site.leave, always_call=True))
            known.hooks = [ConcealedHook(handle) for handle in handles]
        return known

    def _follow_tensor_parallelism(self, known: Module, module: nn.Module) -> None:
        known.copies = parallel_copies(module._forward_hooks)
        if known.copies is not None:
            # If any of them takes the same input on all ranks, the model is taken to do so too.
            self.input_copies = max(
                self.input_copies or "", parallel_copies(module._forward_pre_hooks) or "", key=_count
            )
            if self._outputs and not known.hooks:  # Although it is not chosen, it tells how later outputs are split.
                known.hooks.append(ConcealedHook(module.register_forward_hook(self._new_site(known).output)))
            for hook in known.hooks:
                hook.run_last()  # Until its own hook has run, an output may be a partial sum.
