"""`LossCallback` and `EvalCallback`: lines of losses and of evaluation results, for any training loop."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outfeed._base.arguments import check_count, listed
from outfeed._base.arrays import to_array
from outfeed._base.errors import Error
from outfeed._base.text import printable
from outfeed._logging.values import read_number, take_number
from outfeed._run import Run


class NonFiniteLossError(Error, ValueError):
    """Raised by `LossCallback` to end the training. The message names the loss and the step."""


def _read(name: str, value: Any) -> tuple[float, str]:
    """A number, and its shortest text in its own dtype: float32's 0.51 is not spelled 0.5099999904632568."""
    try:
        number = read_number(take_number(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name!r} is not a number: {error}") from None
    narrow = hasattr(value, "dtype") and to_array(value).dtype in ("float32", "float16", "bfloat16")
    return number, str(np.float32(number) if narrow else number)


class LossCallback:
    """Prints each step's losses, and ends the training when one is NaN or infinite.

        report = outfeed.LossCallback(batches_per_epoch=len(loader), per_print_times=10, loss_file="loss.log")
        report.on_step_end(step, (wide_loss, deep_loss))  # epoch: 1, step: 10, wide_loss: 0.51, deep_loss: 0.49

    Args:
        per_print_times: prints, and appends to `loss_file`, when the global step is a multiple of this. 0 means never.
        names: of the losses, when those are not given in a dict.
        verbose: also prints `===loss=== EPOCH STEP LOSS...` at every step.
        run: gets the losses of every step.
    """

    def __init__(
        self,
        batches_per_epoch: int,
        per_print_times: int = 1,
        *,
        loss_file: str | os.PathLike[str] | None = None,
        names: str | Sequence[str] = ("wide_loss", "deep_loss"),
        verbose: bool = False,
        run: Run | None = None,
    ) -> None:
        self._batches_per_epoch = check_count(batches_per_epoch, "batches_per_epoch", lowest=1)
        self._per_print_times = check_count(per_print_times, "per_print_times")
        self._report = _Report(loss_file)
        self._names = listed(names)
        self._verbose = verbose
        self._run = run

    def on_step_end(self, step: int, losses: Any, *, count: Any = 1) -> None:
        """Takes the global step, counted from 1, and a dict or sequence of losses that are means over `count` samples.

        Raises:
            NonFiniteLossError: once the step has been printed and logged.
        """
        epoch, place = (n + 1 for n in divmod(check_count(step, "step", lowest=1) - 1, self._batches_per_epoch))
        read = {name: _read(name, loss) for name, loss in self._named(losses).items()}
        if self._run is not None:
            self._run.log({name: number for name, (number, _) in read.items()}, step, epoch=epoch, count=count)
        if self._verbose:
            print("===loss===", epoch, place, *(text for _, text in read.values()), flush=True)
        if self._per_print_times and step % self._per_print_times == 0:
            fields = (f"{printable(name)}: {text}" for name, (_, text) in read.items())
            self._report.add(", ".join([f"epoch: {epoch}", f"step: {place}", *fields]))
        if bad := [
            f"{printable(name)} is {text}" for name, (number, text) in read.items() if not math.isfinite(number)
        ]:
            raise NonFiniteLossError(f"epoch: {epoch}, step: {place}: {' and '.join(bad)}, so the training ends here")

    def _named(self, losses: Any) -> Mapping[str, Any]:
        if isinstance(losses, Mapping):
            return losses
        several = isinstance(losses, tuple | list) or len(getattr(losses, "shape", ())) > 0
        listed = list(losses) if several else [losses]
        if len(listed) != len(self._names):
            raise ValueError(f"names is {self._names}, but the step gave {len(listed)}; pass names=, or a dict")
        return dict(zip(self._names, listed, strict=True))


class EvalCallback:
    """Evaluates at the end of each epoch, and prints the results with the time that took.

        report = outfeed.EvalCallback(lambda: {"auc": evaluate(model, metric)}, metric, eval_file="eval.log")
        report.on_epoch_end(epoch)

    Args:
        evaluate: returns a dict of numbers.
        metric: if given, its `clear()` or `reset()` is called before each evaluation.
        run: gets each result as "eval/NAME".
    """

    def __init__(
        self,
        evaluate: Callable[[], Mapping[str, Any]],
        metric: Any = None,
        *,
        eval_file: str | os.PathLike[str] | None = None,
        run: Run | None = None,
    ) -> None:
        self._evaluate = evaluate
        self._clear = getattr(metric, "clear", None) or getattr(metric, "reset", None)
        if metric is not None and self._clear is None:
            raise TypeError(f"metric is a {type(metric).__name__}, which has neither clear() nor reset()")
        self._report = _Report(eval_file)
        self._run = run

    def on_epoch_end(self, epoch: int, *, step: int | None = None, count: Any = 1) -> dict[str, float]:
        """Returns the results. They are logged at `step`, by default the run's latest, as means over `count`."""
        if self._clear is not None:
            self._clear()
        began = time.monotonic()
        found = self._evaluate()
        if not isinstance(found, Mapping):
            raise TypeError(f'evaluate returned a {type(found).__name__}; return a dict, such as {{"auc": 0.8}}')
        read = {name: _read(name, value) for name, value in found.items()}
        seconds = int(time.monotonic() - began)
        values = ", ".join(text for _, text in read.values())
        now = time.strftime("%Y-%m-%d %H:%M:%S")
        self._report.add(f"{now}==== EvalCallBack model.eval(): dict_values([{values}]); eval_time: {seconds}s")
        results = {name: number for name, (number, _) in read.items()}
        if self._run is not None:
            step = self._run._writer.latest_step if step is None else step
            self._run.log({"eval": results}, step, epoch=epoch, count=count)
        return results


class _Report:
    """Prints lines and appends them to a file. If that cannot be written it warns once, and the training goes on."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = Path(path) if path else None
        self._warned = False

    def add(self, line: str) -> None:
        print(line, flush=True)
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")
        except OSError as error:
            if not self._warned:
                logging.getLogger("outfeed").warning("outfeed: cannot append to %r: %s", str(self._path), error)
            self._warned = True
