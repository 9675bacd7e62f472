"""Keeps a tape of each step, and when the step goes wrong, asks which operation did it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from outfeed._base.api import ROLE
from outfeed._base.stacks import frames_from
from outfeed.torch._diagnosis import operands
from outfeed.torch._diagnosis.replay import NOT_AGAIN, Replay, Show, replay_call, replay_update, unknown
from outfeed.torch._diagnosis.tape import Call, Tape
from outfeed.torch._model.layouts import is_spread, world_size
from outfeed.torch._model.listening import name_of, tensors_among
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Held
from outfeed.torch._recording.recorder import is_plain
from outfeed.torch._recording.samples import rough_size
from outfeed.torch._state import Step

_FREE_REPLAYS = 8
_STEPS_TO_EARN_ONE = 100
_MAX_AWAITED = 4
_CALLS_BEFORE_UPDATE = 4000
# A job that does more than this between its steps, so many times in a row, is not listened to then.
_CALLS_OF_A_PRELUDE = 64
_LONG_PRELUDES = 2


def _is_own_draw(function: Any, keywords: Any) -> bool:
    """Of new numbers from a generator of the job's. It would not repeat, so a tape keeps them as it does an input."""
    return keywords.get("generator") is not None and "out" not in keywords and not name_of(function).endswith("_")


class _Awaited:
    """A backward pass on a GPU. Whether its loss was finite comes to the host by itself, and is never waited for."""

    def __init__(self, tape: Tape, taped: Any, loss: torch.Tensor) -> None:
        self.tape, self.taped = tape, taped
        self.is_finite = loss.detach().isfinite().all().to("cpu", non_blocking=True)
        self.arrival = torch.cuda.current_stream(loss.device).record_event()


class Inquiry:
    """A fault that lasts is looked into once.

    Attributes:
        obstacle: why the model cannot be run again, or "".
        found, found_in_pass: the step's Operation until it is taken, and the forward pass that it is of.
        last_bad: the index of the last step that was seen to go wrong.
    """

    def __init__(self, modules: Modules, show: Callable[[Step], Show | None]) -> None:
        self.obstacle = ""
        self.found: Any = None
        self.found_in_pass = 0
        self.last_bad = -math.inf
        self._modules = modules
        self._show = show
        self._tape: Tape | None = None
        self._prelude: Tape | None = None
        self._long_preludes = 0
        self._call: Call | None = None
        self._backward: Any = None  # Its losses and their gradients, taped.
        self._awaited: list[_Awaited] = []
        self._replays = 0
        self._calls_left = 0
        self._after_backward: Any = None  # The first Operation that was bad since.

    def begin_prelude(self) -> bool:
        """Returns whether it wants to hear of what the job does before its next pass."""
        self._prelude = None if self.obstacle or self._long_preludes >= _LONG_PRELUDES else Tape()
        return self._prelude is not None

    def end_prelude(self) -> bool:
        """For a pass that is no training. Returns whether there was one."""
        prelude, self._prelude = self._prelude, None
        return prelude is not None

    def before_module(self, module: nn.Module, arguments: Any, keywords: Any) -> None:
        prelude, self._prelude = self._prelude, None
        if prelude is not None:
            self._long_preludes = 0
        self._calls_left = _CALLS_BEFORE_UPDATE if self.obstacle else 0
        if not self.obstacle:
            self._tape = Tape(prelude) if self._tape is None or self._tape.flaw else self._tape
            self._call = self._tape.add(module, arguments, keywords)

    def after_module(self, output: Any) -> None:
        if self._tape is not None and self._call is not None:
            self._tape.add_results(self._call, output)
        self._call = None

    def on_log(self) -> None:
        if self._tape is not None and self._call is not None:
            self._tape.spoil("the model logs inside its forward pass, and so cannot be run again")

    def on_function(self, function: Any, arguments: Any, keywords: Any, result: Any) -> bool:
        """For those outside the model. Returns whether it wants to hear of more."""
        if self._prelude is not None and len(self._prelude.calls) == _CALLS_OF_A_PRELUDE:
            self._prelude, self._long_preludes = None, self._long_preludes + 1
            return False
        # What works on weights prepares no input; and `module.to` fails on a tensor that a tape knows.
        if self._prelude is not None and any(isinstance(one, nn.Parameter) for one in tensors_among(arguments)):
            self._prelude = None
            return False
        if (tape := self._prelude or self._tape) is not None:
            is_needed = name_of(function) == "__setitem__" if result is None else not _is_own_draw(function, keywords)
            if is_needed and (call := tape.add(function, arguments, keywords)) is not None:
                tape.add_results(call, result)
            return not tape.flaw
        self._calls_left -= 1
        name, results = name_of(function), tensors_among(result)
        if self._calls_left < 0 or self.obstacle or name in ("data", "detach") or len(results) != 1:
            return self._calls_left > 0
        is_own = results[0].is_cpu and is_plain(results[0]) and not any(map(is_spread, tensors_among(arguments)))
        if is_own and not math.isfinite(rough_size(results)):
            self._after_backward = replay_call(function, arguments, keywords, frames_from(sys._getframe()))
        return self._after_backward is None

    def before_backward(self, losses: Sequence[torch.Tensor], gradients: Any) -> None:
        if self._tape is not None:
            self._backward = self._tape.taped([list(losses), gradients])

    def after_backward(
        self, step: Step, losses: Sequence[torch.Tensor], *, is_bad: bool, may_wait: bool, is_last: bool
    ) -> bool:
        """Returns whether it wants to hear of more. After the last pass, that is what is done to the gradients."""
        tape, taped, self._calls_left = self._tape, self._backward, 0
        self.drop_tape()
        has_bad_loss = any(not operands.is_finite(loss) for loss in losses if may_wait or loss.is_cpu)
        if is_bad or has_bad_loss:
            self._ask(step, tape, taped, backward=not has_bad_loss)
        elif tape is not None and not may_wait and losses[0].is_cuda:
            self._awaited = [*self._awaited[1 - _MAX_AWAITED :], _Awaited(tape, taped, losses[0])]
            self._read_arrivals(step)
        elif is_last and step.loss_scale is None and not self.obstacle and losses[0].is_cpu:
            self._calls_left, self._after_backward = _CALLS_BEFORE_UPDATE, None
        return self._calls_left > 0 or (not is_last and self.begin_prelude())

    def on_bad_forward(self, step: Step) -> None:
        """Or a bad loss that no backward pass has been given."""
        self._ask(step, self._tape, (None, None), backward=False)

    def before_update(self, step: Step, *, is_bad: bool) -> None:
        self._read_arrivals(step)
        self._awaited, self._calls_left = [], 0
        self.drop_tape()
        # With other ranks, it is theirs to explain.
        if is_bad and self._is_new(step) and (self._after_backward is not None or world_size() == 1):
            self.found = self._after_backward or unknown(
                self.obstacle or "no backward pass that could be run again showed it"
            )

    def on_bad_weights(self, step: Step, weights: Sequence[Held], optimizer: Any) -> None:
        if not self._is_new(step):
            return
        bad = next(((weight, held) for weight, held in reversed(weights) if not operands.is_finite(held)), None)
        if bad is None or optimizer is None or self.obstacle:
            self.found = self._after_backward or unknown(self.obstacle or "no optimizer changed that weight")
        else:
            self.found = replay_update(optimizer, bad[1], bad[0].name, frames_from(sys._getframe()))

    def drop_tape(self) -> None:
        self._tape = self._prelude = self._call = self._backward = None

    def _read_arrivals(self, step: Step) -> None:
        while self._awaited and self._awaited[0].arrival.query():
            if not (first := self._awaited.pop(0)).is_finite:
                self._ask(step, first.tape, first.taped, backward=False)

    def _is_new(self, step: Step) -> bool:
        last, self.last_bad = self.last_bad, step.index
        if step.index <= last + 1 or self._replays >= _FREE_REPLAYS + step.index // _STEPS_TO_EARN_ONE:
            return False
        self._replays += 1
        self.found_in_pass = step.last_pass
        return True

    def _ask(self, step: Step, tape: Tape | None, taped: Any, *, backward: bool) -> None:
        show = self._show(step)
        if not self._is_new(step):
            return
        if self.obstacle or tape is None or tape.flaw or step.updated:
            self.found = unknown(
                self.obstacle or (tape and tape.flaw) or "the pass ran in a way that cannot be repeated"
            )
            return
        found = Replay(self._modules, tape, show).run(*taped, backward=backward)
        if not found.name and found.result.role == ROLE.numbers["input"]:
            found = self._explain_input(tape) or found
        tape.spoil(NOT_AGAIN)
        is_anothers = found.unknown_because == NOT_AGAIN and backward and world_size() > 1
        self.found = None if is_anothers else found

    def _explain_input(self, tape: Tape) -> Any:
        """The Operation of its prelude that made it non-finite from finite values, or None."""
        bad = [one.made_in for one in tape.outsides if one.made_in and not operands.is_finite(one.tensor)]
        if not bad or tape.prelude is None:
            return None
        found = Replay(self._modules, tape.prelude, None).run(bad)
        is_computed = not any(one.nan_count or one.pos_inf_count or one.neg_inf_count for one in found.operands)
        return found if found.operands and is_computed and found.name != "lift_fresh" else None
