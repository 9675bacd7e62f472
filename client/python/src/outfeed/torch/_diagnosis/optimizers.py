"""What the watcher remembers of the optimizers, from one audit to the next."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from outfeed._base.api import messages
from outfeed.torch._model.callers import instances_of
from outfeed.torch._model.parameters import Held
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.samples import sample_of

_SPENT = 1e-4


def _sample(weights: Sequence[Held]) -> torch.Tensor:
    weight, held = weights[-1]
    return sample_of(weight.values(held), 16)


class Optimizers:
    """`held` has the names of the weights that any has held."""

    def __init__(self, is_resumed: bool) -> None:
        self.held: set[str] = set()
        self._is_resumed = is_resumed
        self._audit = messages.OptimizerAudit()
        self._updates: dict[tuple[type, int, str], int] = {}  # An optimizer is known by its class and its weights.
        self._had_state: set[tuple[type, int, str]] = set()
        self._fresh: tuple[type, int, str] | None = None
        self._replacements = 0  # The run's threads count them.
        self._kept: list[torch.Tensor] = []  # For each since the last audit: whether the weights stayed as they were.
        self._samples: dict[tuple[type, int, str], torch.Tensor] = {}  # Of a weight, as each left it.
        self._peak = 0.0
        self._schedulers: list[weakref.ref[Any]] | None = None

    def before_update(self, optimizer: Any, weights: Sequence[Held], *, is_audited: bool) -> None:
        key = type(optimizer), len(weights), weights[0][0].name
        if key not in self._updates or is_audited:
            self.held.update(weight.name for weight, _ in weights)
        self._updates[key] = self._updates.get(key, 0) + 1
        self._fresh = None if optimizer.state else key
        if optimizer.state:
            self._had_state.add(key)
        elif key in self._had_state and (before := self._samples.get(key)) is not None:
            # With other weights it begins another training, such as a fold.
            now = _sample(weights)
            self._kept += [(now == before.to(now)).all()] if now.shape == before.shape else []
        self._audit.name, self._audit.updates = type(optimizer).__name__, self._updates[key]
        rate = max(
            (rate for group in optimizer.param_groups if type(rate := group.get("lr")) in (float, int)), default=0
        )
        self._peak = max(self._peak, rate)
        if is_audited:
            self._count_strays(optimizer, weights)
            if rate <= _SPENT * self._peak > 0:
                self._count_schedule(optimizer)

    def after_update(self, optimizer: Any, weights: Sequence[Held]) -> None:
        if optimizer.state:
            self._samples[type(optimizer), len(weights), weights[0][0].name] = _sample(weights).clone()
        if (key := self._fresh) is not None and optimizer.state:
            self._audit.is_new |= not self._had_state
            self._had_state.add(key)
        self._fresh = None

    def on_other(self, optimizer: Any) -> None:
        """At an audit, for one that holds none of the model's weights."""
        if self._count_strays(optimizer, ()):
            self._audit.name = self._audit.name or type(optimizer).__name__

    def tell(self, draft: Draft) -> None:
        """Fills in an audit's OptimizerAudit, and begins anew."""
        audit = draft.body.optimizer
        audit.CopyFrom(self._audit)
        audit.is_resumed = self._is_resumed

        def count(*kept: NDArray[np.float64]) -> None:
            audit.replacements = self._replacements = self._replacements + sum(map(bool, kept))

        draft.later(count, *self._kept)
        self._audit, self._kept = messages.OptimizerAudit(), []

    def _count_strays(self, optimizer: Any, weights: Sequence[Held]) -> int:
        own = {id(held) for _, held in weights}
        tensors = (tensor for group in optimizer.param_groups for tensor in group["params"])
        strays = sum(id(tensor) not in own and tensor.requires_grad and tensor.grad is None for tensor in tensors)
        self._audit.stray_tensors += strays
        return strays

    def _count_schedule(self, optimizer: Any) -> None:
        if self._schedulers is None:
            self._schedulers = instances_of(torch.optim.lr_scheduler.LRScheduler)
        own = (found for reference in self._schedulers if getattr(found := reference(), "optimizer", None) is optimizer)
        if not self._is_resumed:  # Or else it has counted the steps of earlier attempts too.
            self._audit.schedule_steps = max((max(int(getattr(one, "last_epoch", 0)), 0) for one in own), default=0)
