"""`LogBuffer`: running averages, by the same rules as the server's."""

from __future__ import annotations

import math
import operator
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from outfeed._base.arguments import check_integer
from outfeed._logging.values import read_number, take_number
from outfeed._run import Run

_RULES = ("mean", "last", "skip")
_WORD = re.compile("[A-Z]+[a-z]*|[a-z]+")


class LogBuffer:
    """Keeps the history of named values, and averages it on request.

        buffer = outfeed.LogBuffer()
        buffer.update({"loss": loss, "data_time": seconds}, count=len(batch))
        buffer.average(50)
        print(buffer.output)

    A name with the word "time" gives its last value. Otherwise one with the word "image" is skipped, and may hold
    anything. Any other gives its count-weighted mean.

    Args:
        run: also gets every number, so that `Client.average` gives the same answers.
        rules: "mean", "last" or "skip" for some names, in place of the above.
    """

    def __init__(self, *, run: Run | None = None, rules: Mapping[str, str] | None = None) -> None:
        self.val_history: OrderedDict[str, list[Any]] = OrderedDict()
        self.n_history: OrderedDict[str, list[Any]] = OrderedDict()
        self.output: OrderedDict[str, Any] = OrderedDict()
        self.ready = False
        self._run = run
        self._rules = _checked(rules)

    def update(self, values: Mapping[str, Any], count: Any = 1, *, step: Any = None, epoch: Any = None) -> None:
        """Appends values that are each a mean over `count` samples. `step` and `epoch` are for the run.

        A tensor is copied and let go of. One on a device is not waited for until `average`.
        """
        if not isinstance(values, Mapping):
            raise TypeError(f'values is a {type(values).__name__}; give a dict, as in update({{"loss": loss}})')
        weight = check_integer(read_number(take_number(count)), "count", lowest=0)
        taken, numbers = {}, {}
        for name, value in values.items():
            try:
                taken[name] = take_number(value)
                numbers[name] = value
            except (TypeError, ValueError) as error:
                if _rule(name, self._rules) == "mean":
                    raise ValueError(f'{name!r} has no mean: {error}; or give it the rule "last" or "skip"') from None
                taken[name] = value.detach() if hasattr(value, "detach") else value
        for name, value in taken.items():
            self.val_history.setdefault(name, []).append(value)
            self.n_history.setdefault(name, []).append(weight)
        if self._run is not None and numbers:
            self._run.log(numbers, step, epoch=epoch, count=weight)

    def average(self, n: int = 0, *, rules: Mapping[str, str] | None = None) -> None:
        """Fills `output` from each name's last `n` values, 0 meaning all, and sets `ready`."""
        if operator.index(n) < 0:
            raise ValueError(f"n is {n}; give the number of values, or 0 for all")
        chosen = {**self._rules, **_checked(rules)}
        for name, history in self.val_history.items():
            rule = _rule(name, chosen)
            if rule == "last":
                self.output[name] = history[-1] = read_number(history[-1])
            elif rule == "mean":
                history[-n:] = window = [read_number(value) for value in history[-n:]]
                self.output[name] = _mean(window, self.n_history[name][-n:])
            else:
                self.output.pop(name, None)
        self.ready = True

    def clear_output(self) -> None:
        self.output.clear()
        self.ready = False

    def clear(self) -> None:
        """Forgets the history too. The server's window is started anew by `Client.clear_average`."""
        self.val_history.clear()
        self.n_history.clear()
        self.clear_output()


def _checked(rules: Mapping[str, str] | None) -> dict[str, str]:
    for name, rule in (rules or {}).items():
        if rule not in _RULES:
            raise ValueError(f"rules[{name!r}] is {rule!r}; choose from {', '.join(map(repr, _RULES))}")
    return dict(rules or {})


def _rule(name: Any, rules: Mapping[str, str]) -> str:
    words = {word.lower() for word in _WORD.findall(str(name))}
    by_name = "last" if words & {"time", "times"} else "skip" if words & {"image", "images"} else "mean"
    return rules.get(name) or by_name


def _mean(window: Sequence[float], counts: Sequence[int]) -> float:
    values, weights = np.array(window, np.float64), np.array(counts, np.float64)
    with np.errstate(all="ignore"):
        if not (finite := np.isfinite(values)).all():
            return float(values[~finite].sum())
        total = weights.sum()
        mean = float((values * weights).sum() / total)
        return mean if math.isfinite(mean) else float((values * (weights / total)).sum())  # The first sum overflowed.
