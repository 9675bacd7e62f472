"""A look at the whole loop, in some steps."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from outfeed._base.api import DTYPE
from outfeed._base.stacks import blamed_frame, frames_from, source_line
from outfeed.torch._diagnosis import replicas
from outfeed.torch._diagnosis.dataflow import Cut, Dataflow
from outfeed.torch._diagnosis.gradients import GradientAudit, tell_some
from outfeed.torch._diagnosis.inspection import NARROW, Inspection, add_table
from outfeed.torch._diagnosis.optimizers import Optimizers
from outfeed.torch._model import modules as model
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._model.weights import Weight
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.samples import joined, sample_of, spread_over
from outfeed.torch._recording.summaries import dtype_name
from outfeed.torch._state import Step

_DROPOUT_RATES = ("drop_prob", "dropout", "attention_dropout", "activation_dropout")


class Memory:
    """What one audit leaves for the next."""

    def __init__(self, is_resumed: bool) -> None:
        self.optimizers = Optimizers(is_resumed)
        self.have_had_gradients: set[str] = set()
        self.passes = self.discarded_passes = self.skipped_steps = 0
        self._samples: dict[str, tuple[list[Any], torch.Tensor]] = {}

    def are_unchanged(self, kind: str, weights: Sequence[Held]) -> torch.Tensor | None:
        """Since the last call for this kind, or None if that had other weights."""
        chosen = spread_over(weights, 8)
        key = [(weight.name, held._version) for weight, held in chosen]
        now = joined(sample_of(weight.values(held), 256) for weight, held in chosen)
        earlier_key, earlier = self._samples.get(kind, (None, now))
        self._samples[kind] = key, now
        return (now == earlier).all() if key == earlier_key and now.shape == earlier.shape else None


class Audit:
    def __init__(
        self, index: int, modules: model.Modules, parameters: Parameters, memory: Memory, *, may_hook: bool
    ) -> None:
        self.draft = draft = Draft("audit", index)
        self._modules = modules
        self._parameters = parameters
        self._memory = memory
        self.gradients = GradientAudit(draft, parameters.leaves, may_hook=may_hook)
        self.inspection: Inspection | None = Inspection(draft, modules.by_id)
        waiting = memory.optimizers.held - memory.have_had_gradients
        weights = [pair for pair in parameters.all_held() if pair[0].name in waiting and pair[0].is_trained()]
        self.dataflow = Dataflow(weights) if weights and self.gradients.are_plain else None
        self._cut: tuple[list[Weight], Cut] | None = None
        self._collectives: int | None = None
        self._positions = 0
        self._in_eval_mode: set[str] = set()

    def note_caller(self, field: str) -> None:
        frames = frames_from(sys._getframe())
        if not self.draft.body.HasField(field) and (line := source_line(blamed_frame(frames))) is not None:
            getattr(self.draft.body, field).CopyFrom(line)

    def begin_pass(self, step: Step, inputs: Sequence[torch.Tensor], *, has_peers: bool) -> None:
        self.note_caller("forward_at")
        if inputs and inputs[0].ndim > 1 and not inputs[0].is_nested:
            self._positions = max(self._positions, inputs[0].shape[1])
        if not step.last_pass:
            modules = self._modules.by_id.values()
            self._in_eval_mode = {known.name for known in modules if not getattr(known.reference(), "training", True)}
        # A later stage of a pipeline is no replica, even if it looks like one.
        if has_peers and not (step.inputs_require_grad and len(self._parameters.layout.holders) == 1):
            if not self.draft.body.HasField("replica"):
                replicas.audit_replica(self.draft, self._modules, self._parameters)
            replicas.audit_wrapper(self.draft.body.replica, self._modules)
            self._collectives = replicas.count_collectives()

    def end_pass(self) -> None:
        if self._collectives is not None:
            self.draft.body.replica.communicates_in_forward |= replicas.count_collectives() != self._collectives
            self._collectives = None

    def begin_backward(self, losses: Sequence[torch.Tensor]) -> None:
        self.note_caller("backward_at")
        if self.dataflow is not None and losses:
            self._cut = self.dataflow.cut_from(losses[0])
        if self.inspection is not None:
            self.inspection.finish()
        self.inspection = self.dataflow = None

    def finish(self, step: Step) -> Draft:
        body, memory, got = self.draft.body, self._memory, self.gradients.got
        if memory.passes:
            body.discarded_share = memory.discarded_passes / memory.passes
        memory.passes = memory.discarded_passes = 0
        serves_another = step.inputs_require_grad or step.saw_other_optimizer
        self.gradients.finish(backward_passes=step.backward_passes, counts_discards=not serves_another)
        memory.optimizers.tell(self.draft)
        body.skipped_steps = memory.skipped_steps
        if isinstance(step.loss_scale, int | float):
            body.loss_scale = step.loss_scale
        body.waiting.workers = len(multiprocessing.active_children())
        memory.have_had_gradients |= got
        trained = [pair for pair in self._parameters.all_held() if pair[0].is_trained()]
        if got and (step.optimized or not step.has_float16):  # Or else a scaler may have skipped every step so far.
            names = got - memory.optimizers.held
            self._tell_idle("unoptimized", [pair for pair in trained if pair[0].name in names], trained)
        if self._cut is not None:
            names = {weight.name for weight in self._cut[0]} - got
            self._tell_idle("cut_off", [pair for pair in trained if pair[0].name in names], trained)
            body.cut_by = self._cut[1].by
            if (line := source_line(self._cut[1].at)) is not None:
                body.cut_at.CopyFrom(line)
        elif step.optimized and not memory.have_had_gradients:
            self._tell_idle("cut_off", [pair for pair in trained if pair[0].name in memory.optimizers.held], trained)
        if got:
            self._audit_modes([weight for weight, _ in trained if weight.name in got])
            self._audit_buffers()
        return self.draft

    def _tell_idle(self, field: str, weights: Sequence[Held], among: Sequence[Held]) -> None:
        """They count only if nothing else changes them."""
        some = getattr(self.draft.body, field)
        if not weights:
            some.SetInParent()
        elif (unchanged := self._memory.are_unchanged(field, weights)) is not None:
            tell_some(some, weights, among)
            self.draft.later(lambda is_so: None if is_so else some.Clear(), unchanged)

    def _audit_modes(self, learning: Sequence[Weight]) -> None:
        some = self.draft.body.in_eval_mode
        some.SetInParent()
        if all(weight.owner.name in self._in_eval_mode for weight in learning):
            # Not those of a frozen part.
            paths = (weight.name.split(".") for weight in learning)
            around = {".".join(path[:length]) for path in paths for length in range(len(path))}
            known = (one for one in self._modules.by_id.values() if one.name.rpartition(".")[0] in around)
            if names := [
                one.name for one in known if one.name in self._in_eval_mode and _depends_on_mode(one.reference())
            ]:
                some.count, some.name = len(names), names[0] or "the model"

    def _audit_buffers(self) -> None:
        for known in self._modules.by_id.values():
            for key, buffer in getattr(known.reference(), "_buffers", {}).items():
                if type(buffer) is torch.Tensor and buffer.dtype in NARROW and buffer.squeeze().ndim == 1:
                    self._audit_table(model.joined(known.name, key), key, buffer)

    def _audit_table(self, name: str, key: str, buffer: torch.Tensor) -> None:
        table = self.draft.body.rounded_table
        if "freq" not in key:
            if not key.startswith("running_"):
                add_table(self.draft, buffer.reshape(-1), name, None, None)
        elif not table.count:
            # In a short sequence their rounding does no more than that of 16-bit weights.
            is_long = self._positions > 2 / torch.finfo(buffer.dtype).eps
            if is_long or not any(held.dtype in NARROW for _, held in self._parameters.all_held()):
                table.name, table.dtype, table.count = name, DTYPE.numbers[dtype_name(buffer)], max(self._positions, 1)


def _depends_on_mode(module: Any) -> bool:
    if isinstance(module, nn.modules.batchnorm._BatchNorm):
        return module.track_running_stats
    names = ("p",) if isinstance(module, nn.modules.dropout._DropoutNd) else _DROPOUT_RATES
    return any(type(rate := getattr(module, name, None)) is float and rate > 0 for name in names)
