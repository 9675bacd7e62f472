"""A request to stop, and what a job's user is told of it."""

from __future__ import annotations

import contextlib
import shlex
import sys
from typing import NamedTuple

from outfeed._base.text import printable

# The rules that find a training broken, and not just unpromising.
_FAULTS = (
    "non_finite_loss",
    "non_finite_tensor",
    "non_finite_series",
    "zero_loss",
    "loss_spike",
    "divergence",
    "exploding_gradients",
    "near_overflow",
)


class Stop(NamedTuple):
    """`rule` is empty for a stop by hand, and `rank` is the one that the rule found at fault, if any."""

    reason: str
    rule: str = ""
    rank: int | None = None

    @property
    def is_for_a_fault(self) -> bool:
        return self.rule in _FAULTS


def announce(run: str, stop: Stop) -> None:
    name = shlex.quote(run)
    if not stop.rule:
        way_out = f"`outfeed stop {name} --clear` withdraws the request."
    elif stop.rule == "threshold":  # A run may have several, so the name alone turns none off.
        way_out = f"`outfeed rules {name}` lists the thresholds that are set for it."
    else:
        way_out = (
            f'To turn the rule off, give the run rules=[{{"rule": "{stop.rule}", "action": "off"}}], '
            f"or use `outfeed rules {name} {stop.rule} --action off`."
        )
    say(f"Outfeed asks {run} to stop: {stop.reason.rstrip('. ')}. {way_out}")


def say(text: str) -> None:
    """One line on stderr, whatever the job has made of `logging`."""
    line = printable(text)
    with contextlib.suppress(AttributeError, OSError, ValueError):  # No stderr, or a closed one.
        sys.stderr.write(f"\n{line}\n" if sys.stderr.isatty() else f"{line}\n")  # A progress bar may hold the line.
        sys.stderr.flush()
