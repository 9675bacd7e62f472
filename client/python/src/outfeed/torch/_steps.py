"""Follows a training loop from its hooks: where a step begins and ends, its number, and what to record of it."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from outfeed._base.arguments import check_integer
from outfeed._base.arrays import DeviceArray
from outfeed._logging.values import Number, may_be_loss, take_number
from outfeed._run import Run
from outfeed.torch._blind_spots import blind_spots
from outfeed.torch._diagnosis.diagnosis import Diagnosis
from outfeed.torch._groups import Group
from outfeed.torch._model.layouts import PARTIAL, ranks_in
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._model.weights import Leaf
from outfeed.torch._recording.norms import Norms
from outfeed.torch._recording.novelty import Novelty
from outfeed.torch._recording.numbering import Numbering, Place
from outfeed.torch._recording.peers import Peers
from outfeed.torch._recording.recorder import Recorder
from outfeed.torch._recording.unnumbered import Unnumbered
from outfeed.torch._scalers import Scalers
from outfeed.torch._schedule import Schedule, is_audited
from outfeed.torch._state import Options, Step
from outfeed.torch._updates import Updates

# So many forward passes with no update in between are taken for a step, or a sampled one might never end.
_MAX_PASSES = 1024
_SURVEYED_PASSES = 4
_GUESSES_TOLD = 100


class StepTracker:
    """A step is queued when the next begins, since by then the job has logged its loss and so named its number."""

    def __init__(
        self,
        run: Run,
        options: Options,
        modules: Modules,
        parameters: Parameters,
        say: Callable[[str, str], None],
        guarded: Callable[..., None],
    ) -> None:
        self.epoch: int | None = None
        self.in_closure = False
        self.in_forward = False  # While it is true, `on_forward` has nothing to do until a new pass begins.
        self.ran: dict[str, None] | None = None  # That of the step, if it is sampled.
        self._group = group = Group(run, modules, parameters)
        self._peers = Peers(run.name, (module.name for module in modules.by_id.values()), lambda: group.is_apart)
        self._unnumbered = Unnumbered(run, options.patience)
        # Of the sampled steps before the first log: the index, and what corrects the place.
        self._guesses: collections.deque[tuple[int, Callable[[], Place | None]]] = collections.deque(
            maxlen=_GUESSES_TOLD
        )
        self._schedule = Schedule(options.every)
        self._novelty = Novelty() if self._schedule.adapts else None
        self.recorder = Recorder(run, options.history, options.capture, self._peers, self._unnumbered, self._novelty)
        self._run = run
        self._options = options
        self._modules = modules
        self._parameters = parameters
        self._say = say
        self._scalers = Scalers(options.scaler)
        self._updates = Updates(options, parameters, group, self.recorder, self._scalers, say)
        self.diagnosis = Diagnosis(run, options, (modules, parameters, group), self.recorder, guarded)
        self._last_leaf: Leaf | None = None  # To get its gradient, in the last sampled step.
        self._step: Step | None = None
        self._steps_begun = 0
        self._numbering = Numbering(run._writer.step)
        self._bad_losses: set[Any] = set()
        self._peers.join()

    def survey(self) -> None:
        """Finds what the model is made of now."""
        self._modules.update()
        self._parameters.update()
        self.diagnosis.survey()

    def on_forward(self, new_pass: bool, is_seen: bool = True) -> None:
        """Called before anything of a forward pass is seen."""
        step = self._step
        if step is not None and not self.in_closure and (self._is_over(step) or (new_pass and self._moved_on(step))):
            self.end_step()
            step = None
        if step is None:
            step = self._begin_step()
            self.diagnosis.begin_pass(step, is_new_batch=True)
        elif new_pass or step.went_backward:
            is_new_batch = step.went_backward
            step.microbatches.append(step.microbatches[-1] + step.went_backward)
            step.last_pass, step.went_backward = step.last_pass + 1, False
            self.recorder.end_backward()
            # A trial pass may have come before the wrappers.
            if (not step.index and step.last_pass < _SURVEYED_PASSES) or self._parameters.have_changed():
                self.survey()
            self.diagnosis.begin_pass(step, is_new_batch=is_new_batch)
        if self.recorder.is_full:
            self._send(step)
        step.saw_forward |= is_seen
        self.in_forward = is_seen

    def after_forward(self) -> None:
        """Lazy modules and wrappers set themselves up during their first pass."""
        self.diagnosis.end_pass()
        if self._steps_begun == 1 and (step := self._step) is not None and step.last_pass < _SURVEYED_PASSES:
            self._parameters.update()
        elif self._parameters.waiting:
            self._parameters.hook_waiting()

    def on_activation(self, name: str, kind: str, tensor: torch.Tensor, copies: str) -> None:
        if (step := self._step) is not None:
            if tensor.dtype is torch.float16:
                step.has_float16 = True
            if step.sampled:
                self._sample_output(step, name, kind, tensor, copies, None)
            elif not step.is_light:
                self.recorder.see(name, kind, tensor, step.last_pass)
            if self.recorder.is_full:
                self.in_forward = False

    def on_output_gradient(self, name: str, gradient: torch.Tensor, copies: str) -> None:
        if (step := self._step) is not None:
            scale = self._loss_scale(step, gradient)
            if step.sampled:
                self._sample_output(step, name, "output gradient", gradient, copies, scale)
            else:
                self.recorder.see(name, "output gradient", gradient, step.last_pass, scale)

    def _sample_output(
        self, step: Step, name: str, kind: str, tensor: torch.Tensor, copies: str, scale: Number | None
    ) -> None:
        if copies == PARTIAL:
            self._say(
                "partial output", f"watch has no summary of {name!r} and its like: each rank has only a term of it"
            )
        replicas = None if copies == PARTIAL or step.samples_alone else ranks_in(copies)
        self.recorder.sample(name, kind, tensor, step.last_pass, scale, replicas)

    def needs_gradient(self, leaf: Leaf) -> bool:
        """A light step needs only the first and the last of a backward pass."""
        step = self._step
        return step is None or not (step.is_light and step.went_backward) or step.updated or leaf is self._last_leaf

    def on_local_gradient(self, leaf: Leaf, gradient: torch.Tensor, compiled: bool) -> None:
        """This rank's own gradient, before any reduction, unscaling or clipping."""
        step, weight = self._step, leaf.weights[0]
        if step is None or ((step.updated or not step.saw_forward) and weight.name in step.local_gradients):
            # The forward pass ran no hooks, as under TorchScript.
            self.on_forward(True, False)
            if (step := self._step) is None:
                return
            step.local_gradients.clear()
        is_first = not step.went_backward
        if is_first:
            step.went_backward, self.in_forward = True, False
            self._loss_scale(step, gradient)
        may_be_last = step.sampled or leaf is self._last_leaf
        if may_be_last or step.witness is None:
            step.witness = leaf, leaf.version()
            self._last_leaf = leaf if step.sampled else self._last_leaf
        self._updates.on_local_gradient(step, leaf, gradient, compiled)
        self.diagnosis.on_gradient(step, leaf, is_first=is_first, may_be_last=may_be_last, compiled=compiled)

    def on_other_optimizer(self, optimizer: Any) -> None:
        self.diagnosis.on_other_optimizer(optimizer)
        if (step := self._step) is not None:
            step.saw_other_optimizer = True

    def before_update(self, weights: Sequence[Held], optimizer: Any, divisor: Any) -> None:
        """`divisor` is what the optimizer has been told to divide the gradients by."""
        step = self._step or self._begin_step()
        self.diagnosis.before_update(step, weights, optimizer)
        self._updates.before_update(step, weights, optimizer, divisor)
        self.diagnosis.after_gradients(step)

    def after_update(self, weights: Sequence[Held], optimizer: Any = None) -> None:
        if (step := self._step) is not None:
            step.updated, self.in_forward = True, False
            self.diagnosis.after_update(step, weights, optimizer)
            self._updates.after_update(step, weights)
            self.diagnosis.after_weights(step, weights, optimizer)

    def on_log(self, values: Mapping[Any, Any], number: Any, epoch: Any) -> None:
        if type(epoch) is int and 0 <= epoch < 2**63:
            self.epoch = epoch
        if (step := self._step) is None:
            return
        # A job that gives up a batch may log its loss first.
        went_on = step.last_pass > step.named_in_pass and self._numbering.extra_passes(len(step.microbatches))
        may_name = step.number is None or (went_on and self._options.step is None)
        if may_name and (named := self._numbering.from_log(number)) is not None:
            step.number, step.named_in_pass = named, step.last_pass
            if self._unnumbered.is_waiting:
                for index, correct in self._guesses if self._peers.are_there else ():
                    if (place := correct()) is not None:
                        self._peers.tell(index, place)
                self.recorder.stop_waiting()
        if number == step.number:
            step.epoch, step.was_logged = self.epoch, True
            if self._peers.are_there:
                self._place(step)
        turned = False
        for name, value in values.items():
            if not may_be_loss(name):
                continue
            if isinstance(value, DeviceArray):
                step.losses[name, step.microbatches[-1]] = value
            elif math.isfinite(value):
                step.losses.setdefault((name, 0), value)
                self._bad_losses.discard(name)
            else:
                step.losses[name, 0] = value
                turned |= name not in self._bad_losses
                self._bad_losses.add(name)
        self.diagnosis.on_log(step, has_turned=turned)
        # Along with the job's own row, a light step's report wakes no thread and needs no batch of its own.
        if turned or (step.is_light and step.updated and step.was_logged):
            self._send_so_far()

    def settle(self) -> None:
        """Queues all that it can, before a flush or the end."""
        self._send_so_far()
        self.diagnosis.flush()
        self.recorder.release()
        if self._unnumbered.is_waiting and (self._has_leader(fresh=True) or self._unnumbered.gives_up()):
            self.recorder.stop_waiting()
        self._unnumbered.send_faults()

    def _send_so_far(self) -> None:
        if (step := self._step) is not None:
            if not step.updated and self._is_over(step):
                self.end_step()
            else:
                if step.updated and step.sampled:  # The run may be closing. Other weights may have their turn yet.
                    self.after_update([pair for pair in self._parameters.all_held() if not pair[0].is_trained()])
                self._send(step, is_over=step.updated)
        self.recorder.release()

    def end_step(self) -> None:
        if (step := self._step) is None:
            return
        try:
            if not step.updated and step.witness is not None:
                unchanged = step.witness[0].version() == step.witness[1]
                step.skipped = unchanged and (step.has_float16 or bool(step.scaler_rounds)) and self._is_over(step)
            if step.sampled or not (step.updated or step.skipped):
                # Frozen weights, and those updated without an Optimizer.
                self.after_update(self._parameters.all_held())
            if step.sampled and self._group.all_ranks == 1:
                self._schedule.note_cost(self.recorder.host_elements)
            self._numbering.end_step(self._send(step, is_over=True), step.microbatches)
        finally:
            self._step, self.in_forward, self.ran = None, False, None

    def _begin_step(self) -> Step:
        index, options, schedule = self._steps_begun, self._options, self._schedule
        is_suspicious = self._novelty is not None and self._novelty.take() and self._may_sample_alone()
        self._step = step = Step(index, schedule.begin_step(index, is_suspicious), self._scalers.rounds(), self.epoch)
        self._steps_begun += 1
        is_waiting = index and self._unnumbered.is_waiting
        if is_waiting and (self._has_leader(fresh=step.sampled) or self._unnumbered.gives_up(index)):
            self.recorder.stop_waiting()
        self.recorder.begin_step(step.sampled)
        if step.sampled:
            self.ran = step.ran
            self._peers.join()
            self._group.update()
            step.samples_alone = self._peers.are_there and not schedule.is_fixed(index)
            if 0 < index <= schedule.every:
                self._peers.look_again()
        if step.sampled or self._parameters.have_changed():
            self.survey()
        if options.step is not None:
            step.number = check_integer(take_number(options.step()), "step")
        self.diagnosis.begin_step(step, is_audited=is_audited(index), is_suspicious=schedule.is_in_burst(index))
        return step

    def _may_sample_alone(self) -> bool:
        """Ranks cannot agree on a step without waiting for each other. So only one that speaks for all of them may."""
        ranks = self._group.all_ranks
        if ranks > 1 and not self._knows_numbers():  # Another rank may tell only the numbers of steps that it sampled.
            return False
        layouts = {self._parameters.layout, *(weight.layout for weight in self._parameters.weights)}
        return all(len(each.replicas) == ranks and not self._peers.leaves_to_another(each.replicas) for each in layouts)

    def _is_over(self, step: Step) -> bool:
        """Also when no optimizer ran: a scaler skipped it, or the job dropped the gradients or applied them itself."""
        if step.updated or len(step.microbatches) >= _MAX_PASSES:
            return True
        if step.witness is None:
            return False
        leaf, version = step.witness
        return (
            step.is_futile
            or self._scalers.moved_on(step.scaler_rounds)
            or not leaf.has_gradient()
            or leaf.version() != version
        )

    def _moved_on(self, step: Step) -> bool:
        """Whether the job has given up a step without a trace, and says so with its `step` function."""
        ask = self._options.step
        is_extra = self._numbering.extra_passes(len(step.microbatches) + 1) if step.index else step.witness is None
        return ask is not None and bool(is_extra) and take_number(ask()) != step.number

    def _loss_scale(self, step: Step, gradient: torch.Tensor) -> Number | None:
        if not step.knows_scale:
            step.knows_scale = True
            if (engine := self._parameters.engine) is not None and (scale := engine.loss_scale()) is not None:
                step.loss_scale = scale
                return scale
            if (step.has_float16 or not self._options.sees_every_output) and self._scalers.search_once():
                step.scaler_rounds = self._scalers.rounds()
            step.loss_scale = self._scalers.scale(gradient.device)
        return step.loss_scale

    def _knows_numbers(self) -> bool:
        return self._options.step is not None or self._numbering.has_heard_a_number

    def _has_leader(self, *, fresh: bool) -> bool:
        """Whether another rank has told the numbers. Without `fresh`, as far as is known."""
        ask = functools.partial(self._peers.place_of, fresh=True) if fresh else self._peers.known_place
        return self._peers.are_there and ask(self._steps_begun) is not None

    def _follow(self, index: int, correct: Callable[[], Place | None], *, fresh: bool) -> Place | None:
        return correct() or (self._peers.place_of(index, fresh=fresh) if self._peers.are_there else None)

    def _place(self, step: Step) -> Place:
        if step.number is None:
            step.number = self._numbering.guess()
        place = self._numbering.place(step.number, step.epoch, len(step.microbatches))
        if self._peers.are_there and self._knows_numbers():
            self._peers.tell(step.index, place)
        return place

    def _send(self, step: Step, *, is_over: bool = False) -> Place:
        place, follow = self._place(step), None
        if (self._peers.are_there or self._unnumbered.is_waiting) and not self._knows_numbers():
            follow = functools.partial(self._follow, step.index, correct := self._numbering.correction(place))
            if step.sampled:
                self._guesses.append((step.index, correct))
            # The run's threads ask too, but in a short job only when the process group is gone.
            if step.index.bit_count() == 1:
                follow(fresh=True)
        losses, step.losses, prefix = step.losses, {}, self._group.prefix
        entry = self.recorder.send(place, prefix, tuple(step.microbatches), step.skipped, losses, follow)
        self.diagnosis.send(step, entry, is_over=is_over)
        if step.sampled and step.updated and not (isinstance(step.skipped, int | float) and step.skipped):
            # If no optimizer ran under a loss scaler, the gradients overflowed.
            if (
                not (norms := step.norms).is_empty()
                and (step.optimized or step.loss_scale is None)
                and prefix is not None
            ):
                step.norms, update = Norms(), f"{step.index}.{step.norms_sent}"
                step.norms_sent += 1
                self.recorder.queue(norms.entry(entry, self._parameters.layout, self._peers, update))
            for kind, message in blind_spots(
                step, self._options, self._modules, self._parameters, self._peers, self._group
            ):
                self._say(kind, message)
        return place
