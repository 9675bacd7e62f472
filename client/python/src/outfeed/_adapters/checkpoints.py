"""Keeps a trainer from replacing a good checkpoint with a bad one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from outfeed._adapters.adapter_run import harmless
from outfeed._logging import stops
from outfeed._logging.stops import Stop
from outfeed._run import Run

_VERDICT_SECONDS = 10.0

# From this rank's run and whether its weights are spoilt, to any rank's request to stop and whether any's are.
Agreement = Callable[[Run | None, bool], tuple[Stop | None, bool]]


def _alone(run: Run | None, spoilt: bool) -> tuple[Stop | None, bool]:
    return None if run is None else run._stop_request(), spoilt


class CheckpointGuard:
    """Says, for one training, whether a checkpoint may be saved now.

    It looks at the weights themselves, since they turn NaN a step before the loss does, and the stop comes later still.

    Args:
        non_finite: gives the trained weights that hold a NaN or an infinity, by name. It may wait for the device.
        agree: for a trainer whose ranks all save together.

    Attributes:
        stop: set once the training is to stop. From then on no older checkpoint may be deleted.
    """

    def __init__(
        self, run: Run | None = None, non_finite: Callable[[], dict[str, Any]] = dict, agree: Agreement = _alone
    ) -> None:
        self.stop: Stop | None = None
        self._run = run
        self._find_non_finite = non_finite
        self._agree = agree
        self._batches, self._looked_after = 0, -1
        # A weight may be non-finite by design, as a mask is. Each is harmless once so many batches have been noted, if
        # their losses were finite.
        self._harmless_after = dict.fromkeys(self._non_finite(), 0)
        self._losses: Any = None  # Since the last look: 0 if all were finite, and otherwise NaN.
        self._told = False

    def note(self, loss: Any) -> None:
        """Takes each batch's loss, as a float or a tensor of one value, which is not read."""
        self._batches += 1
        self._losses = loss * 0 if self._losses is None else self._losses + loss * 0

    def allows_saving(self) -> bool:
        losses, self._losses = self._losses, None
        weights = self._non_finite()
        with harmless(self._run, "the look at the losses before a checkpoint"):
            if losses is not None and not math.isfinite(losses):
                self._harmless_after = {name: n for name, n in self._harmless_after.items() if n <= self._looked_after}
                if self._run is not None and self.stop is None:
                    self.show_spoilt_weight(weights)
                    self._run.flush(_VERDICT_SECONDS)  # The answer has the stop, if the rules make one of it.
        self._looked_after = self._batches
        # The next loss to be noted may be from before the update that these weights come from.
        waits = [self._harmless_after.setdefault(name, self._batches + 2) for name in weights]
        stop, spoilt = self._agree(self._run, max(waits, default=0) > self._batches)
        self.stop = self.stop or stop
        if self.stop is not None and self.stop.is_for_a_fault:
            return False
        if spoilt and not self._told and self._run is not None and self._run.rank == 0:
            stops.say(f"Outfeed skips checkpoints of {self._run.name} while its weights are not finite.")
        self._told = spoilt
        return not spoilt

    def show_spoilt_weight(self, weights: dict[str, Any] | None = None) -> None:
        """Logs the first that has turned non-finite, which the rules may not have seen."""
        weights = self._non_finite() if weights is None else weights
        name = next((name for name in weights if name not in self._harmless_after), None)
        if self._run is not None and name is not None:
            self._run.log_tensor(name, weights[name], role="weight")

    def unless_stopping(self, delete: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        """A wrapper, for `Patches`, of a method that deletes checkpoints."""
        if self.stop is None:
            delete(*arguments, **keywords)

    def _non_finite(self) -> dict[str, Any]:
        with harmless(self._run, "the look at the weights before a checkpoint"):
            return self._find_non_finite()
        return {}
