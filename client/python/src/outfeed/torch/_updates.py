"""What is recorded of the weights and their gradients, from the backward pass to the end of the update."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from outfeed._logging.values import Number, take_number
from outfeed.torch._backward import AfterBackward
from outfeed.torch._groups import Group
from outfeed.torch._model.layouts import world_size
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._model.weights import Leaf, Weight
from outfeed.torch._recording.norms import Measured, norm_of
from outfeed.torch._recording.recorder import Recorder, plain
from outfeed.torch._scalers import Scalers
from outfeed.torch._state import Options, Step


def _gradient_norm(gradient: torch.Tensor) -> torch.Tensor:
    return norm_of(plain(gradient.coalesce() if gradient.is_sparse else gradient))


def _has_values(gradient: torch.Tensor, held: torch.Tensor) -> bool:
    """A DTensor's gradient may be a sum over ranks that the optimizer has yet to take."""
    return getattr(gradient, "placements", None) == getattr(held, "placements", None)


class Updates:
    def __init__(
        self,
        options: Options,
        parameters: Parameters,
        group: Group,
        recorder: Recorder,
        scalers: Scalers,
        say: Callable[[str, str], None],
    ) -> None:
        self._options = options
        self._parameters = parameters
        self._group = group
        self._recorder = recorder
        self._scalers = scalers
        self._say = say
        self._after_backward = AfterBackward()
        self._optimized: set[str] = set()
        self._turns: dict[str, int] = {}
        self._turns_step = -1

    def on_local_gradient(self, step: Step, leaf: Leaf, gradient: torch.Tensor, compiled: bool) -> None:
        if step.sampled:
            self._await_unclipped(step, leaf, gradient, compiled)
        if step.is_light:
            step.local_gradients[leaf.weights[0].name] = None
            return
        if leaf.spans is not None:
            self._see_flat_gradient(step, leaf, gradient)
            return
        weight = leaf.weights[0]
        step.local_gradients[weight.name] = (id(gradient), gradient._version) if leaf.is_held and not compiled else None
        if weight.chosen and self._options.gradients:
            self._recorder.see(weight.local_gradient_name, "local gradient", gradient, step.last_pass, step.loss_scale)

    def _see_flat_gradient(self, step: Step, leaf: Leaf, gradient: torch.Tensor) -> None:
        """These come a group at a time, but it is the order in which they were computed that places a fault."""
        if step.sampled and self._turns_step != step.index:
            self._turns, self._turns_step = self._parameters.backward_order(step.ran), step.index
        for weight, span in zip(leaf.weights, leaf.spans or (), strict=True):
            step.local_gradients[weight.name] = None
            if weight.chosen and self._options.gradients and weight.is_trained():
                with self._recorder.in_turn(self._turns.get(weight.name, 0), len(self._turns) + 1):
                    name = weight.local_gradient_name
                    self._recorder.see(name, "local gradient", gradient[span], step.last_pass, step.loss_scale)

    def _await_unclipped(self, step: Step, leaf: Leaf, gradient: torch.Tensor, compiled: bool) -> None:
        if not self._options.gradients or self._parameters.engine is not None:
            return
        if self._group.size == 1 < self._group.all_ranks:  # The job may reduce them itself, later.
            return
        if not compiled:
            self._after_backward.request(functools.partial(self._measure_unclipped, step))
        elif world_size() == 1:
            step.norms.unclipped = step.norms.unclipped or {}
            step.norms.unclipped[leaf.weights[0].name] = leaf.weights[0], [_gradient_norm(gradient)]
        else:
            self._say("unclipped", "watch has no norm before clipping under compiled autograd on several ranks")

    def _measure_unclipped(self, step: Step) -> None:
        try:
            measured: Measured = {}
            for weight, held in self._parameters.all_held():
                if weight.name not in step.prepared and (gradient := weight.gradient(held)) is not None:
                    measured[weight.name] = weight, [_gradient_norm(gradient)]
            earlier = {name: term for name, term in (step.norms.unclipped or {}).items() if name in step.prepared}
            step.norms.unclipped = earlier | measured
            step.norms.loss_scale = self._scalers.of_this_model(step.loss_scale, step.has_float16)
        except Exception as error:  # It would be raised by the job's `backward`.
            self._say("unclipped", f"watch left out the norm before clipping: {error}")

    def before_update(self, step: Step, weights: Sequence[Held], optimizer: Any, divisor: Any) -> None:
        step.optimized = True
        self._recorder.end_backward()
        # A fused optimizer is handed the scaled gradients, and itself skips the update if they overflowed.
        scale, overflowed = getattr(optimizer, "grad_scale", divisor), getattr(optimizer, "found_inf", None)
        loss_scale = take_number(scale) if scale is not None else None if overflowed is None else 0
        if overflowed is not None:
            step.skipped = take_number(overflowed)
        if step.sampled:
            self._sample_before_update(step, weights, scale, loss_scale)
            return
        prepared, local_gradients, see = step.prepared, step.local_gradients, self._recorder.see
        for weight, held in weights if self._options.gradients and not step.is_light else ():
            gradient = held.grad if weight.span is None else weight.gradient(held)
            if weight.chosen and gradient is not None and weight.name not in prepared:
                prepared.add(weight.name)
                if local_gradients.get(weight.name) != (id(gradient), gradient._version):
                    see(weight.gradient_name, "reduced gradient", gradient, step.last_pass, loss_scale)
        self._optimized |= prepared

    def _sample_before_update(self, step: Step, weights: Sequence[Held], scale: Any, loss_scale: Number | None) -> None:
        norms, options = step.norms, self._options
        gradient_norms: Measured = {}
        for weight, held in weights:
            if weight.name in step.prepared or (gradient := weight.gradient(held)) is None:
                continue
            step.prepared.add(weight.name)
            if weight.chosen and options.weights:
                step.before[weight.name] = plain(weight.values(held)).clone()
            if not options.gradients:
                continue
            if has_values := _has_values(gradient, held):
                norm = _gradient_norm(gradient)
                gradient_norms[weight.name] = (
                    weight,
                    [norm if scale is None else norm / torch.as_tensor(scale).to(norm)],
                )
            else:
                norms.are_complete = False
                message = f"watch has no gradient norm, and no summary of {weight.gradient_name!r} and its like"
                self._say("partial gradient", f"{message}: each rank has only a term of it")
            if weight.chosen:
                probe = step.local_gradients.get(weight.name) != (id(gradient), gradient._version)
                self._sample(step, weight, "reduced gradient", gradient, loss_scale, probe=probe, summarize=has_values)
        if options.weights and any(weight.chosen for weight in self._parameters.weights):
            norms.updates = norms.updates or {}
        if options.gradients:
            norms.gradients = (norms.gradients or {}) | gradient_norms
            self._settle_unclipped(step)
        self._optimized |= step.prepared
        if step.index and options.gradients:  # In the first step, another optimizer may have its turn yet.
            self._see_unused_gradients(step)

    def _settle_unclipped(self, step: Step) -> None:
        norms, engine = step.norms, self._parameters.engine
        if engine is None:
            norms.loss_scale = self._scalers.of_this_model(step.loss_scale, step.has_float16)
        elif not engine.clips():
            norms.unclipped = norms.gradients
        elif (whole := engine.unclipped_norm()) is not None:
            norms.whole_unclipped = torch.as_tensor(whole).detach().reshape(()).clone()

    def _see_unused_gradients(self, step: Step) -> None:
        """A gradient that no optimizer takes is what tells a forgotten weight from a frozen one."""
        for weight, held in self._parameters.all_held():
            is_unused = weight.name in step.local_gradients and weight.name not in self._optimized
            if is_unused and weight.chosen and (gradient := weight.gradient(held)) is not None:
                del step.local_gradients[weight.name]
                if _has_values(gradient, held):
                    self._sample(step, weight, "reduced gradient", gradient, step.loss_scale, probe=False)

    def _sample(
        self,
        step: Step,
        weight: Weight,
        kind: str,
        tensor: torch.Tensor,
        loss_scale: Number | None = None,
        *,
        probe: bool = True,
        summarize: bool = True,
    ) -> None:
        if len(weight.layout.sharers) == 1 or getattr(tensor, "_local_tensor", tensor).numel():
            name = weight.name if kind == "weight" else weight.gradient_name
            replicas = weight.layout.replicas if summarize else None
            self._recorder.sample(name, kind, tensor, step.last_pass, loss_scale, replicas, probe=probe)

    def after_update(self, step: Step, weights: Sequence[Held]) -> None:
        self._recorder.end_backward()
        self._recorder.forget_last()
        # Those that were updated last are still in the cache.
        for weight, held in reversed(weights) if self._options.weights and not step.is_light else ():
            if not weight.chosen or weight.name in step.finished:
                continue
            step.finished.add(weight.name)
            if not step.sampled:
                if held.requires_grad:
                    values = held if weight.span is None else weight.values(held)
                    self._recorder.see(weight.name, "weight", values, step.last_pass)
                continue
            self._sample(step, weight, "weight", values := weight.values(held))
            if (before := step.before.pop(weight.name, None)) is not None:
                size = norm_of(before)
                step.norms.updates = step.norms.updates or {}
                step.norms.updates[weight.name] = weight, [norm_of(before.sub_(plain(values))), size]
