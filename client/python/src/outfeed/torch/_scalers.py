"""What a GradScaler is doing. It has no hooks, and its public state waits for the device."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from outfeed._logging.values import Number, take_number
from outfeed.torch._model.callers import callers, instances_of


class Scalers:
    """The scaler that the watcher was given, or else those that the process has in use."""

    def __init__(self, given: Any) -> None:
        self._given = given
        self._found: list[weakref.ref[Any]] | None = None if given is None else []

    def search_once(self) -> bool:
        """True if this call searched. It costs what one full garbage collection does."""
        if self._found is not None:
            return False
        found = instances_of(torch.amp.GradScaler)
        self._found = [scaler for scaler in found if getattr(scaler(), "_scale", None) is not None]
        return True

    def rounds(self) -> list[Any]:
        """Objects that `scaler.update()` replaces."""
        return [getattr(scaler, "_per_optimizer_states", None) for scaler in self._in_use()]

    def moved_on(self, rounds: list[Any]) -> bool:
        now = self.rounds()
        return len(now) == len(rounds) and any(a is not b for a, b in zip(now, rounds, strict=True))

    def scale(self, device: torch.device) -> Number | None:
        """None if there is no scaler, and 0 if there is no telling which."""
        if not (scalers := self._in_use()):
            return None
        if len(scalers) != 1 or (scalers[0] is not self._given and scalers[0]._scale.device != device):
            return 0
        return take_number(scalers[0].scale(torch.ones((), device=device)))

    def of_this_model(self, scale: Number | None, has_float16: bool) -> Number:
        """The factor in this step's gradients, given what `scale` said: 1 for none, and 0 if there is no telling.

        A scaler that is calling the optimizer settles it. One that was only found may be another model's.
        """
        for caller in callers(("step",)):
            if isinstance(caller, torch.amp.GradScaler):
                return take_number(caller._scale) if caller.is_enabled() else 1
        return scale if scale is not None and (has_float16 or self._given is not None) else 1

    def _in_use(self) -> list[Any]:
        scalers = [self._given, *(found() for found in self._found or ())]
        return [scaler for scaler in scalers if scaler is not None and scaler.is_enabled()]
