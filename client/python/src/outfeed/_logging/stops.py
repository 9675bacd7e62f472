"""What a job's user is told of a request to stop."""

from __future__ import annotations

import contextlib
import re
import shlex
import sys

from outfeed._base.text import printable

# A request carries only its reason. These are the words of the rules that find a training broken.
_FAULTS = {
    "non_finite_loss": r" became \S+ at step ",
    "non_finite_tensor": r"\) holds .* at step ",
    "loss_spike": r" jumped to \S+ at step ",
    "divergence": r" is diverging: ",
    "exploding_gradients": r"^Gradients are exploding: ",
    "near_overflow": r", near overflow: ",
}


def fault_of(reason: str | None) -> str | None:
    """The rule, if this is the reason of one that finds the training broken."""
    return next((rule for rule, words in _FAULTS.items() if re.search(words, reason or "")), None)


def speaks_for_all(rank: int, reason: str) -> bool:
    """For ranks that do not confer. The one at fault speaks too, since it may be the only one that logs."""
    return rank == 0 or re.search(rf" on rank {rank}\b", reason) is not None


def announce(run: str, reason: str) -> None:
    name = shlex.quote(run)
    if rule := fault_of(reason):
        way_out = (
            f'To turn the rule off, give the run rules=[{{"rule": "{rule}", "action": "off"}}], '
            f"or use `outfeed rules {name} {rule} --action off`."
        )
    else:
        way_out = (
            f"`outfeed stop {name} --clear` withdraws the request. If a rule made it, `outfeed alerts {name}` says "
            f"which, and `outfeed rules {name} RULE --action off` turns it off."
        )
    say(f"Outfeed asks {run} to stop: {reason.rstrip('. ')}. {way_out}")


def say(text: str) -> None:
    """One line on stderr, whatever the job has made of `logging`."""
    line = printable(text)
    with contextlib.suppress(AttributeError, OSError, ValueError):  # No stderr, or a closed one.
        sys.stderr.write(f"\n{line}\n" if sys.stderr.isatty() else f"{line}\n")  # A progress bar may hold the line.
        sys.stderr.flush()
