"""All the weights of a watched model, wherever its wrappers keep them, and the hooks on their gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from outfeed._base.frameworks import is_a
from outfeed.torch._model.deepspeed import Engine
from outfeed.torch._model.fsdp import fsdp_leaves
from outfeed.torch._model.hooks import HookSite
from outfeed.torch._model.layouts import (
    Layout,
    common_layout,
    data_parallel_ranks,
    layout_of,
    own_rank,
    replicated,
    widened,
)
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.weights import Leaf, Weight

Held = tuple[Weight, torch.Tensor]


class Parameters:
    def __init__(self, modules: Modules, new_site: Callable[[Leaf], HookSite]) -> None:
        self.weights: list[Weight] = []
        self.trained: list[Weight] = []
        self.layout = common_layout(())
        self.engine: Engine | None = None
        self.waiting: list[Leaf] = []  # Those whose tensors the forward pass has yet to make.
        self.were_held = False  # By any optimizer so far.
        self._modules = modules
        self._new_site = new_site
        self.leaves: list[Leaf] = []
        self._by_held: dict[int, list[Weight]] = {}
        self._hooks: dict[str, tuple[HookSite, RemovableHandle]] = {}
        self._state: list[Any] = []

    def have_changed(self) -> bool:
        """Whether one was replaced, frozen or unfrozen, or got another hook, since `update`."""
        return self._state != self._read_state()

    def update(self) -> None:
        self.leaves = self._find_leaves()
        self.weights = [weight for leaf in self.leaves for weight in leaf.weights]
        self.trained = [weight for weight in self.weights if weight.is_trained()]
        self._complete_layouts()
        self._by_held = {}
        for weight in self.weights:
            self._by_held.setdefault(id(weight.held()), []).append(weight)
        self.layout = common_layout(weight.layout for weight in self.weights)
        for name in self._hooks.keys() - {leaf.weights[0].name for leaf in self.leaves}:
            self._hooks.pop(name)[1].remove()
        self.waiting = self.leaves
        self.hook_waiting()

    def hook_waiting(self) -> None:
        waiting = []
        for leaf in self.waiting:
            if (tensor := leaf.tensor()) is None:
                waiting.append(leaf)
            elif tensor.requires_grad and tensor.is_leaf and not nn.parameter.is_lazy(tensor):
                self._hook(leaf, tensor)
        if self.waiting is self.leaves or len(waiting) < len(self.waiting):
            self._state = self._read_state()
        self.waiting = waiting

    def held_by(self, optimizer: Any) -> list[Held]:
        by_held = self._by_held
        found: list[Any] = [
            (weight, tensor)
            for group in optimizer.param_groups
            for tensor in group["params"]
            for weight in by_held.get(id(tensor), ())
            if weight.held() is tensor
        ]
        self.were_held |= bool(found)
        return found

    def all_held(self) -> list[Held]:
        found = ((weight, weight.held()) for weight in self.weights)
        return [(weight, held) for weight, held in found if held is not None and not nn.parameter.is_lazy(held)]

    def backward_order(self, ran: Iterable[str]) -> dict[str, int]:
        """Each weight's turn to get its gradient, judged by the order in which these modules gave their outputs."""
        starts: dict[str, int] = {}
        for position, name in enumerate(ran):
            parts = name.split(".")
            for length in range(len(parts) + 1):
                starts.setdefault(".".join(parts[:length]), position)
        keys, position = {}, 0
        for index, module in enumerate(self._modules.by_id.values()):
            keys[module] = position, _ = starts.get(module.name, position), index
        forward = sorted(self.weights, key=lambda weight: keys.get(weight.owner, (0, 0)))
        return {weight.name: turn for turn, weight in enumerate(reversed(forward))}

    def remove(self) -> None:
        while self._hooks:
            self._hooks.popitem()[1][1].remove()
        self.weights, self.trained, self.waiting, self.leaves, self._by_held = [], [], [], [], {}

    def _complete_layouts(self) -> None:
        """A weight that is on fewer ranks than another has copies on the rest."""
        known = {weight.layout: weight for weight in self.weights if weight.layout is not None}
        holders = common_layout(known).holders
        complete: dict[Layout | None, Layout] = {None: replicated(holders)}
        meshes = (getattr(weight.held(), "device_mesh", None) for weight in known.values())
        mesh = next((mesh for mesh in meshes if mesh is not None and mesh.size() == len(holders)), None)
        for layout in known:
            complete[layout] = layout if mesh is None or layout.holders == holders else widened(layout, mesh)
        for weight in self.weights:
            weight.layout = complete[weight.layout]

    def _read_state(self) -> list[Any]:
        state: list[Any] = []
        for leaf in self.leaves:
            if leaf.is_held:
                tensor = leaf.weights[0].held()
            else:
                tensor = leaf.tensor()
                state.append(id(leaf.weights[0].held()))
            if tensor is not None:
                state += tensor._cdata, tensor.requires_grad, len(tensor._post_accumulate_grad_hooks or ())
        return state

    def _find_leaves(self) -> list[Leaf]:
        owners = self._modules.by_id
        leaves: list[Leaf] = []
        claimed: set[tuple[int, str]] = set()
        layouts, self.engine = {}, None
        for module in self._modules.with_wrappers():
            leaves += fsdp_leaves(module, owners, claimed)
            if is_a(module, "deepspeed", "DeepSpeedEngine"):
                self.engine = Engine(module)
            elif (found := data_parallel_ranks(module)) is not None:
                copied, alone = replicated(found[0]), replicated((own_rank(),))
                for name, tensor in module.named_parameters():
                    layouts[id(tensor)] = alone if name.removeprefix("module.") in found[1] else copied
        seen = set()
        for key, owner in owners.items():
            parameters = getattr(owner.reference(), "_parameters", {})
            for name, tensor in parameters.items():
                if tensor is None or id(tensor) in seen or (key, name) in claimed:
                    continue
                seen.add(id(tensor))
                is_dtensor = hasattr(tensor, "placements")
                layout = layout_of(tensor.device_mesh, tensor.placements) if is_dtensor else layouts.get(id(tensor))
                weight = (Weight if isinstance(parameters, dict) else _ScriptedWeight)(owner, name, layout)
                leaves.append(Leaf([weight]) if self.engine is None else self.engine.leaf(weight, tensor))
        return leaves

    def _hook(self, leaf: Leaf, tensor: Any) -> None:
        name = leaf.weights[0].name
        site, handle = self._hooks.get(name) or (self._new_site(leaf), None)
        site.subject = leaf
        if handle is None or handle.id not in (tensor._post_accumulate_grad_hooks or ()):
            if handle is not None:
                handle.remove()
            self._hooks[name] = site, (handle := tensor.register_post_accumulate_grad_hook(site.accumulated))
        # Another hook may reduce the gradient or take it away, so this one goes first.
        hooks = tensor._post_accumulate_grad_hooks
        for key in [key for key in hooks if key != handle.id]:
            hooks[key] = hooks.pop(key)
        # `module.to` may swap a parameter's contents, which leaves autograd without the hooks until they are set again.
        tensor._post_accumulate_grad_hooks = hooks


class _ScriptedWeight(Weight):
    def held(self) -> torch.Tensor | None:
        return getattr(self._module(), self.key, None)

    parameter = held
