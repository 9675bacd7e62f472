"""Hears of a step's moments from the tracker and the hooks, and passes each on to the parts that need it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from outfeed._base.stacks import frames_from
from outfeed._run import Run
from outfeed.torch._diagnosis.audits import Audit, Memory
from outfeed.torch._diagnosis.inquiry import Inquiry
from outfeed.torch._diagnosis.light import LightSteps
from outfeed.torch._diagnosis.monitor import Monitor
from outfeed.torch._diagnosis.step_report import Clock, Jumps, StepReport
from outfeed.torch._groups import Group
from outfeed.torch._model.hooks import tensors_in
from outfeed.torch._model.layouts import is_spread
from outfeed.torch._model.listening import Listening, name_of, tensors_among
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._model.weights import Leaf
from outfeed.torch._recording.recorder import Recorder
from outfeed.torch._recording.records import StepEntry
from outfeed.torch._recording.reports import Draft, ReportsEntry
from outfeed.torch._state import Options, Step

_MAX_PENDING = 64
_WARY_STEPS = 32
_NO_TENSORS = frozenset({int, float, bool, str, torch.Size, torch.dtype, torch.device, torch.layout})


class Diagnosis:
    """`guarded` calls what must not raise in the job's thread.

    Attributes:
        inputs: those of the pass that is beginning.
    """

    def __init__(
        self,
        run: Run,
        options: Options,
        model: tuple[Modules, Parameters, Group],
        recorder: Recorder,
        guarded: Callable[..., None],
    ) -> None:
        self.inputs: list[torch.Tensor] = []
        self.monitor = Monitor(run)
        self._run = run
        self._options = options
        self._modules, self._parameters, self._group = model
        self._recorder = recorder
        self._guarded = guarded
        self._light = LightSteps(options, self._modules, self._parameters, recorder)
        self._inquiry = Inquiry(self._modules, self._light.wake)
        self._memory = Memory(run._writer.identity.resume_step > 0)
        self._clock, self._jumps = Clock(), Jumps()
        self._pending: list[tuple[StepEntry, Draft]] = []
        self._listening: Listening | None = None
        self._inside: int | None = None  # The id of the outermost module that is running.
        self._step: Step | None = None
        self._report: StepReport | None = None
        self._audit: Audit | None = None
        self._frames_compiled: int | None = None  # When the model last returned.
        self._trains_in_eval_mode = False
        self._compiles_backward = False
        self._usual_microbatches = 1

    def survey(self) -> None:
        """After the modules and the parameters have been found again."""
        leaves, weights = self._parameters.leaves, self._parameters.all_held()
        is_sharded = not all(leaf.is_held for leaf in leaves) or any(is_spread(held) for _, held in weights)
        self._inquiry.obstacle = "a sharded model cannot be run again on one rank" if is_sharded else ""
        if not self._options.replay:
            self._inquiry.obstacle = "`watch` was given replay=False"
        self._light.survey(weights)
        self._clock.move_to(next((held.device for _, held in weights if held.is_cuda), None))

    def begin_step(self, step: Step, *, is_audited: bool, is_suspicious: bool) -> None:
        self._step, self._report = step, StepReport(step.index)
        is_wary = is_suspicious or step.index <= self._inquiry.last_bad + _WARY_STEPS
        self._light.begin_step(step, needs_probes=is_audited or is_wary or bool(self._inquiry.obstacle))
        self.monitor.begin_step(step.index, frames_from(sys._getframe()) if is_audited else None)
        if is_audited:
            may_hook = step.index > 0 and not self._compiles_backward
            self._audit = Audit(step.index, self._modules, self._parameters, self._memory, may_hook=may_hook)

    def begin_pass(self, step: Step, *, is_new_batch: bool) -> None:
        inputs, self.inputs = self.inputs, []
        self.monitor.phase = "forward"
        step.inputs_require_grad |= any(tensor.requires_grad for tensor in inputs)
        step.is_plain &= self._inside == self._modules.root_id
        if is_new_batch and self._report is not None:
            self._clock.mark("data")
            self._report.add_batch(inputs)
        if (audit := self._audit) is not None:
            audit.begin_pass(step, inputs, has_peers=self._group.all_ranks > 1)
            # A mode would change what is compiled.
            if step.index and self._inside is not None and audit.inspection is not None and not _frames_compiled():
                self._listen()

    def end_pass(self) -> None:
        if self._audit is not None:
            self._audit.end_pass()

    def before_module(self, module: nn.Module, arguments: Any, keywords: Any) -> None:
        """For the modules that a pass may begin with."""
        self.monitor.beats += 1
        if self._inside not in (None, id(module)):
            return
        if not self._is_training_pass(module):
            if self._inquiry.end_prelude():
                self.stop_listening()
            return
        self._inside = id(module)
        self.inputs = [tensor for _, tensor in tensors_in((arguments, keywords))]
        if self._audit is None or self._audit.inspection is None or (self._step and self._step.updated):
            self.stop_listening()
        self._inquiry.before_module(module, arguments, keywords)

    def after_module(self, module: nn.Module, output: Any) -> None:
        if self._inside != id(module):
            return
        self._inside, self.inputs = None, []
        self._inquiry.after_module(output)
        outputs = [tensor for _, tensor in tensors_in((output,)) if tensor.is_floating_point()]
        if (step := self._step) is not None and (self._recorder.has_harm or self._light.has_bad_outputs(step, outputs)):
            self._inquiry.on_bad_forward(step)
            if not self._recorder.has_harm:
                self._light.see_output(step, output)
        # The first step shows whether the loss is compiled.
        self._frames_compiled, is_trial = _frames_compiled(), step is not None and not step.index and _may_compile()
        is_training = (module.training or self._trains_in_eval_mode) and any(one.requires_grad for one in outputs)
        if is_training and not is_trial:
            self._listen()
        else:
            self.stop_listening()
            self._inquiry.drop_tape()

    def on_gradient(self, step: Step, leaf: Leaf, *, is_first: bool, may_be_last: bool, compiled: bool) -> None:
        self._compiles_backward |= compiled
        if is_first and self.monitor.phase != "backward":  # No mode has heard the call.
            self._begin_backward(())
            step.is_plain = False
            if self._frames_compiled not in (None, _frames_compiled()):
                Listening.has_met_compiler = True
            self._inquiry.drop_tape()
            self._trains_in_eval_mode |= not getattr(leaf.weights[0].owner.reference(), "training", True)
        step.backward_passes += is_first
        self._frames_compiled = None
        if may_be_last:
            self._clock.mark("backward")
        if self._audit is not None:
            self._audit.gradients.got.update(weight.name for weight in leaf.weights)

    def before_update(self, step: Step, weights: Sequence[Held], optimizer: Any) -> None:
        """Before the gradients are probed."""
        self.stop_listening()
        self._clock.mark("wait" if self.monitor.phase == "backward" else "update")
        self._inside, self.monitor.phase = None, "update"
        if not step.is_plain and self._light.has_bad_gradients(step):
            self._light.wake(step)
        self._memory.optimizers.before_update(optimizer, weights, is_audited=self._audit is not None)
        if self._report is not None:
            self._report.add_rates(optimizer)
        if (audit := self._audit) is not None:
            audit.note_caller("update_at")
            audit.gradients.before_update(weights, optimizer)

    def after_gradients(self, step: Step) -> None:
        self._inquiry.before_update(step, is_bad=self._recorder.has_harm)

    def on_other_optimizer(self, optimizer: Any) -> None:
        self.stop_listening()
        self._inquiry.end_prelude()
        if self._step is not None and not self._parameters.were_held:
            self._step.is_futile |= all(one.grad is None for group in optimizer.param_groups for one in group["params"])
        if self._audit is not None:
            self._audit.note_caller("update_at")
            self._memory.optimizers.on_other(optimizer)

    def after_update(self, step: Step, weights: Sequence[Held], optimizer: Any) -> None:
        """Before the weights are probed. `optimizer` is None if the step ends without one."""
        if optimizer is not None:
            self._clock.mark("update")
            self._memory.optimizers.after_update(optimizer, weights)
            self.monitor.phase = ""
            if self._audit is not None:
                self._audit.gradients.after_update()
        if self._light.has_bad_weights(step, weights):
            self._light.wake(step)

    def after_weights(self, step: Step, weights: Sequence[Held], optimizer: Any) -> None:
        if self._recorder.has_harm:
            self._inquiry.on_bad_weights(step, weights, optimizer)
        if optimizer is not None and not _frames_compiled() and self._inquiry.begin_prelude():
            self._listen()

    def on_log(self, step: Step | None, *, has_turned: bool) -> None:
        self.monitor.beats += 1
        self._inquiry.on_log()
        if step is not None and has_turned and not step.went_backward:
            self._inquiry.on_bad_forward(step)

    def send(self, step: Step, entry: StepEntry, *, is_over: bool) -> None:
        """Call it once `entry` is queued, and before the step's norms are."""
        if (audit := self._audit) is not None and len(self._parameters.layout.sharers) == 1:
            audit.gradients.add_norms(step.norms)
        if (operation := self._inquiry.found) is not None:
            self._inquiry.found = None
            draft = Draft("operation", step.index, min(self._inquiry.found_in_pass, step.last_pass))
            draft.body.CopyFrom(operation)
            self.flush()
            self._recorder.queue(ReportsEntry([(entry, draft)]), shows_fault=True)
        if not is_over or (report := self._report) is None:
            return
        self._report = self._audit = None
        self._count(step)
        logs_times = bool(self._run._writer.settings.system_seconds)
        is_alone = self._group.all_ranks == 1
        draft = report.finish(entry, self._clock, self._jumps, is_alone=is_alone, logs_times=logs_times)
        self._pending.append((entry, draft))
        if audit is not None:
            self._pending.append((entry, draft := audit.finish(step)))
            self.monitor.tell_waiting(draft.body.waiting)
        if audit is not None or step.was_logged or len(self._pending) >= _MAX_PENDING:
            self.flush()

    def flush(self) -> None:
        if pending := self._pending:
            self._pending = []
            self._recorder.queue(ReportsEntry(pending))

    def remove(self) -> None:
        self.monitor.stop()
        self.stop_listening()
        self._inquiry.drop_tape()
        if self._audit is not None:
            self._audit.gradients.remove()

    def _count(self, step: Step) -> None:
        memory, is_skipped = self._memory, step.skipped is True
        memory.skipped_steps = memory.skipped_steps + 1 if is_skipped else 0
        memory.passes += step.backward_passes
        is_unused = not (step.optimized or step.saw_other_optimizer or step.inputs_require_grad or is_skipped)
        if is_unused and step.witness is not None and step.witness[0].version() == step.witness[1]:
            memory.discarded_passes += step.backward_passes
        self._light.end_step(step)
        self._usual_microbatches = step.backward_passes

    def _is_training_pass(self, module: nn.Module) -> bool:
        is_own = torch._C._current_graph_task_id() == -1 and torch._C._functorch.maybe_current_level() is None
        return is_own and torch.is_grad_enabled() and not getattr(module, "_is_replica", False)

    def _listen(self) -> None:
        if self._listening is None:
            self._listening = Listening.start(self._on_call)

    def stop_listening(self) -> None:
        if self._listening is not None:
            self._listening.stop()
            self._listening = None

    def _on_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if function is torch.Tensor.backward or function is torch.autograd.backward:
            losses = tensors_among(arguments[:1])
            self._guarded(self._begin_backward, losses, keywords.get("gradient", keywords.get("grad_tensors")))
            function(*arguments, **keywords)
            self._guarded(self._end_backward, losses)
            return None
        result = function(*arguments, **keywords)
        if type(result) not in _NO_TENSORS:
            self._guarded(self._after_call, function, arguments, keywords, result)
        return result

    def _after_call(self, function: Any, arguments: Any, keywords: Any, result: Any) -> None:
        if torch._C._functorch.maybe_current_level() is not None:
            return
        if (audit := self._audit) is not None and audit.inspection is not None:
            audit.inspection.on_function(name := name_of(function), arguments, keywords, result)
            if audit.dataflow is not None:
                audit.dataflow.on_function(name, arguments, keywords, result)
        if self._inside is None and not self._inquiry.on_function(function, arguments, keywords, result):
            self.stop_listening()

    def _begin_backward(self, losses: Sequence[torch.Tensor], gradients: Any = None) -> None:
        self._clock.mark("forward")
        self.monitor.phase = "backward"
        self._inquiry.before_backward(losses, gradients)
        if (step := self._step) is not None and step.witness is not None and losses and not self._parameters.were_held:
            step.is_futile |= not step.witness[0].has_gradient()
        if self._audit is not None:
            self._audit.begin_backward(losses)

    def _end_backward(self, losses: Sequence[torch.Tensor]) -> None:
        self._clock.mark("wait")
        self.monitor.phase = ""
        if (step := self._step) is None or not losses:
            return
        is_bad = self._recorder.has_harm or self._light.has_bad_gradients(step)
        # A loss scaler that has come down so far has not been meeting overflows.
        is_bad |= isinstance(step.loss_scale, int | float) and 0 < step.loss_scale < 1 <= self._memory.skipped_steps
        is_last = step.backward_passes >= self._usual_microbatches
        may_wait = self._options.capture
        if not self._inquiry.after_backward(step, losses, is_bad=is_bad, may_wait=may_wait, is_last=is_last):
            self.stop_listening()


def _frames_compiled() -> int:
    return torch._dynamo.convert_frame.FRAME_COUNTER


def _may_compile() -> bool:
    """Whether `torch.compile` has been given anything."""
    return any(map(callable, torch._dynamo.eval_frame.cached_backends.values()))
