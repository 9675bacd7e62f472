"""Follows a training loop from its hooks: where a step begins and ends, its number, and what to record of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from outfeed._arrays import DeviceArray
from outfeed._batch import check_integer
from outfeed._run import Run
from outfeed._values import Number, take_number
from outfeed.torch._numbering import Numbering
from outfeed.torch._recorder import Recorder, plain
from outfeed.torch._scalers import Scalers
from outfeed.torch._summaries import in_memory_order

# So many forward passes with no update in between are taken for a step, or a sampled one might never end.
_MAX_PASSES = 1024


class Weight(NamedTuple):
    name: str
    tensor: torch.Tensor
    chosen: bool


@dataclass(frozen=True)
class Options:
    every: int
    activations: bool
    gradients: bool
    output_gradients: bool
    weights: bool
    scaler: Any
    step: Callable[[], int] | None
    history: int
    capture: bool
    sees_every_output: bool


@dataclass
class _Step:
    sampled: bool
    scaler_rounds: list[Any]
    epoch: int | None
    number: int | None = None
    first_microbatch: int | None = None
    microbatch: int = 0
    passes: int = 0
    went_backward: bool = False
    has_float16: bool = False
    updated: bool = False
    skipped: Number = False
    knows_scale: bool = False
    loss_scale: Number | None = None
    witness: tuple[torch.Tensor, int] | None = None  # A weight that got a gradient, and its version then.
    losses: dict[Any, Number] = field(default_factory=dict)
    # By the name of the weight:
    local_gradients: dict[str, tuple[int, int]] = field(default_factory=dict)
    gradient_norms: dict[str, torch.Tensor] = field(default_factory=dict)
    before: dict[str, torch.Tensor] = field(default_factory=dict)
    update_norms: dict[str, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    prepared: set[str] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)


def _norm(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu and tensor.dtype == torch.float32:
        flat = in_memory_order(tensor).reshape(-1)
        if 1e-20 < (squares := flat.dot(flat)) < math.inf:
            return squares.double().sqrt()
    # The squares of exploding and of vanishing gradients do not fit float32.
    wide = torch.float32 if tensor.is_mps else torch.float64
    return torch.linalg.vector_norm(tensor, dtype=wide)  # type: ignore[no-any-return]


def _total(norms: Sequence[torch.Tensor]) -> torch.Tensor:
    return _norm(torch.stack([norm.to(norms[0].device) for norm in norms]))


class StepTracker:
    """A step is queued when the next begins, since by then the job has logged its loss and so named its number."""

    def __init__(self, run: Run, options: Options, find_weights: Callable[[], Sequence[Weight]]) -> None:
        self.epoch: int | None = None
        self.in_closure = False
        self.in_forward = False  # While it is true, `on_forward` has nothing to do until a new pass begins.
        self.recorder = Recorder(run, options.history, options.capture)
        self._run = run
        self._options = options
        self._find_weights = find_weights
        self._scalers = Scalers(options.scaler)
        self._optimized: set[str] = set()
        self._step: _Step | None = None
        self._steps_begun = 0
        self._numbering = Numbering(run._writer.step)
        self._bad_losses: set[Any] = set()

    def on_forward(self, *, new_pass: bool) -> None:
        """Called before anything of a forward pass is seen."""
        step = self._step
        if step is not None and not self.in_closure and self._is_over(step):
            self.end_step()
            step = None
        if step is None:
            step = self._begin_step()
        elif step.went_backward:
            step.microbatch += 1
            step.went_backward = False
        step.passes += new_pass
        if self.recorder.is_full:
            self._send(step)
        self.in_forward = True

    def on_activation(self, name: str, role: str, tensor: torch.Tensor) -> None:
        if (step := self._step) is not None:
            step.has_float16 |= tensor.dtype == torch.float16
            self.recorder.see(name, role, tensor, step.microbatch, summarize=step.sampled)
            if self.recorder.is_full:
                self.in_forward = False

    def on_output_gradient(self, name: str, gradient: torch.Tensor) -> None:
        if (step := self._step) is not None:
            scale = self._loss_scale(step, gradient)
            self.recorder.see(name, "gradient", gradient, step.microbatch, loss_scale=scale, summarize=step.sampled)

    def on_local_gradient(self, weight: Weight) -> None:
        """This rank's own gradient, before any all-reduce, unscaling or clipping."""
        step, gradient = self._step or self._begin_step(), weight.tensor.grad
        if gradient is None:
            return
        step.went_backward, self.in_forward = True, False
        if not step.knows_scale:
            self._loss_scale(step, gradient)
        step.witness = weight.tensor, weight.tensor._version
        if weight.chosen and self._options.gradients:
            name = f"{weight.name}/local_grad"
            self.recorder.see(name, "gradient", gradient, step.microbatch, loss_scale=step.loss_scale)
            step.local_gradients[weight.name] = id(gradient), gradient._version

    def before_update(self, weights: Sequence[Weight], optimizer: Any) -> None:
        step = self._step or self._begin_step()
        # A fused optimizer is handed the scaled gradients, and itself skips the update if they overflowed.
        scale, overflowed = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", None)
        loss_scale = None if overflowed is None else 0 if scale is None else take_number(scale)
        if overflowed is not None:
            step.skipped = take_number(overflowed)
        for name, tensor, chosen in weights:
            if name in step.prepared or (gradient := tensor.grad) is None:
                continue
            step.prepared.add(name)
            changed = step.local_gradients.get(name) != (id(gradient), gradient._version)
            if chosen and self._options.gradients and (changed or step.sampled):
                options: dict[str, Any] = {"loss_scale": loss_scale, "probe": changed, "summarize": step.sampled}
                self.recorder.see(f"{name}/grad", "gradient", gradient, step.microbatch, **options)
            if step.sampled and self._options.gradients:
                norm = _norm(plain(gradient.coalesce() if gradient.is_sparse else gradient))
                step.gradient_norms[name] = norm if scale is None else norm / scale.to(norm.device)
            if step.sampled and chosen and self._options.weights:
                step.before[name] = plain(tensor).clone()
        self._optimized |= step.prepared
        # In the first step, another optimizer may have its turn yet.
        if step.sampled and self._steps_begun > 1:
            self._see_unused_gradients(step)

    def _see_unused_gradients(self, step: _Step) -> None:
        """A gradient that no optimizer takes is what tells a forgotten weight from a frozen one."""
        for name, tensor, _ in self._find_weights():
            if name in step.local_gradients and name not in self._optimized and tensor.grad is not None:
                del step.local_gradients[name]
                options: dict[str, Any] = {"loss_scale": step.loss_scale, "probe": False, "summarize": True}
                self.recorder.see(f"{name}/grad", "gradient", tensor.grad, step.microbatch, **options)

    def after_update(self, weights: Sequence[Weight]) -> None:
        if (step := self._step) is None:
            return
        step.updated, self.in_forward = True, False
        self.recorder.forget_last()
        # Those that were updated last are still in the cache.
        for name, tensor, chosen in reversed(weights) if self._options.weights else ():
            if not chosen or name in step.finished:
                continue
            step.finished.add(name)
            if tensor.requires_grad or step.sampled:
                self.recorder.see(name, "weight", tensor, step.microbatch, summarize=step.sampled)
            if (before := step.before.pop(name, None)) is not None:
                size = _norm(before)
                step.update_norms[name] = _norm(before.sub_(plain(tensor))), size

    def on_log(self, values: Mapping[Any, Any], number: Any, epoch: Any) -> None:
        number = self._run._writer.step if number is None else number
        if type(epoch) is int and 0 <= epoch < 2**63:
            self.epoch = epoch
        if (step := self._step) is None:
            return
        if step.number is None:
            step.number = self._numbering.from_log(number)
        if number == step.number:
            step.epoch = self.epoch
        turned = False
        for name, value in values.items():
            if "loss" not in str(name).lower():
                continue
            if isinstance(value, DeviceArray):
                step.losses[name, step.microbatch] = value
            elif math.isfinite(value):
                step.losses.setdefault((name, 0), value)
                self._bad_losses.discard(name)
            else:
                step.losses[name, 0] = value
                turned |= name not in self._bad_losses
                self._bad_losses.add(name)
        if turned:
            self.settle()

    def settle(self) -> None:
        """Queues what the current step has shown so far."""
        if (step := self._step) is not None:
            if not step.updated and self._is_over(step):
                self.end_step()
            else:
                self._send(step)

    def end_step(self) -> None:
        if (step := self._step) is None:
            return
        try:
            if not step.updated and step.witness is not None:
                unchanged = step.witness[0]._version == step.witness[1]
                step.skipped = unchanged and (step.has_float16 or bool(step.scaler_rounds)) and self._is_over(step)
            if step.sampled or not (step.updated or step.skipped):
                self.after_update(self._find_weights())  # Frozen weights, and those updated without an Optimizer.
            self._send(step)
        finally:
            self._step, self.in_forward = None, False

    def _begin_step(self) -> _Step:
        options = self._options
        self._step = step = _Step(self._steps_begun % options.every == 0, self._scalers.rounds(), self.epoch)
        self._steps_begun += 1
        self.recorder.begin_step(step.sampled)
        self._find_weights()
        if options.step is not None:
            step.number = check_integer(take_number(options.step()), "step")
        return step

    def _is_over(self, step: _Step) -> bool:
        """Also when no optimizer ran: a scaler skipped it, or the job dropped the gradients or applied them itself."""
        if step.updated or step.passes >= _MAX_PASSES:
            return True
        if step.witness is None:
            return False
        weight, version = step.witness
        return self._scalers.moved_on(step.scaler_rounds) or weight.grad is None or weight._version != version

    def _loss_scale(self, step: _Step, gradient: torch.Tensor) -> Number | None:
        if not step.knows_scale:
            step.knows_scale = True
            if (step.has_float16 or not self._options.sees_every_output) and self._scalers.search_once():
                step.scaler_rounds = self._scalers.rounds()
            step.loss_scale = self._scalers.scale(gradient.device)
        return step.loss_scale

    def _send(self, step: _Step) -> None:
        if step.number is None:
            step.number = self._numbering.guess()
        if step.first_microbatch is None:
            step.first_microbatch = self._numbering.first_microbatch(step.number)
        self._numbering.use(step.number, step.first_microbatch + step.microbatch)
        losses, step.losses = step.losses, {}
        self.recorder.send(step.number, step.first_microbatch, step.epoch, step.skipped, losses)
        if step.updated and not (isinstance(step.skipped, int | float) and step.skipped):
            self._log_norms(step.number, step)

    def _log_norms(self, number: int, step: _Step) -> None:
        values = {}
        if step.gradient_norms:
            values["watch/grad_norm"] = _total(list(step.gradient_norms.values()))
        if step.update_norms:
            changes, sizes = zip(*step.update_norms.values(), strict=True)
            values["watch/update_ratio"] = _ratio(_total(changes), _total(sizes))
            values |= {f"watch/update_ratio/{name}": _ratio(*norms) for name, norms in step.update_norms.items()}
        step.gradient_norms, step.update_norms = {}, {}
        if values:
            self.recorder.send_numbers(values, number, step.epoch)


def _ratio(change: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
    """A weight that starts at zero, as biases do, has the ratio 1 if it moves at all."""
    return torch.where(size == 0, change.sign(), change / size)
