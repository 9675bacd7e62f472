"""Outfeed for Keras 3, on any backend."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

import outfeed
from outfeed._adapter import AdapterRun
from outfeed._arrays import to_array
from outfeed._outfeed import Queue

__all__ = ["OutfeedCallback", "RunCallback"]


class RunCallback(keras.callbacks.Callback):
    """Logs `fit` and `evaluate`, and ends the training when the run should stop.

        model.fit(x, y, validation_data=held_out, callbacks=[outfeed.keras.RunCallback("vision/baseline")])

    Keras reports running means over the epoch. This logs each batch's own value of those as "train/NAME", with its
    number of samples, at the optimizer's step. Each epoch adds "epoch/NAME" for every metric, and "eval/NAME".

    Args:
        run: an open run, or the name of one to open for each `fit` or `evaluate`.
        options: for `outfeed.Run`, with a name.
    """

    def __init__(self, run: outfeed.Run | str, **options: Any) -> None:
        super().__init__()
        self._run = AdapterRun(run, options)
        self._step = 0
        self._step_offset: int | None = None
        self._epoch_start = 0
        self._epoch: int | None = None
        self._sums: dict[str, tuple[float, float]] = {}
        self._samples = 0

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open."""
        return self._run.current

    def on_train_begin(self, logs: Any = None) -> None:
        self._step_offset = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._step_offset is None:  # Not sooner: a later callback's on_train_begin may restore a checkpoint.
            self._begin_training(epoch)
        self._epoch, self._epoch_start, self._sums, self._samples = epoch, self._step, {}, 0

    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any] | None = None) -> None:
        run, iterations = self._run.ensure(), self._iterations()
        # A model that trains with optimizers of its own leaves the compiled one unbuilt.
        self._step = self._epoch_start + batch + 1 if iterations is None else (self._step_offset or 0) + iterations
        before, self._sums = self._sums, self._read_sums()
        values, count = {}, 1
        for name, (total, weight) in self._sums.items():
            total_before, weight_before = before.get(name, (0.0, 0.0))
            if weight > weight_before:
                values[name] = (total - total_before) / (weight - weight_before)
                count = max(1, round(weight - weight_before)) if name == "loss" else count
        tracked = self._sums.keys() | {metric.name for metric in self._metrics() if not _is_mean(metric)}
        values |= {name: value for name, value in _numbers(logs).items() if name not in tracked}
        self._samples += count
        run.log({"train": values}, self._step, epoch=self._epoch, count=count)
        if _on_any_rank(run.should_stop):
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        values = {name: value for name, value in _numbers(logs).items() if not name.startswith("val_")}
        if (rate := getattr(getattr(self.model, "optimizer", None), "learning_rate", None)) is not None:
            values.setdefault("learning_rate", rate)
        self._run.ensure().log({"epoch": values}, self._step, epoch=epoch, count=max(1, self._samples))

    def on_test_end(self, logs: Mapping[str, Any] | None = None) -> None:
        step = self._step if self._epoch is not None else max(self._step, self._iterations() or 0)
        count = max(1, round(self._read_sums().get("loss", (0, 1))[1]))
        self._run.ensure(*_place()).log({"eval": _numbers(logs)}, step, epoch=self._epoch, count=count)
        if self._epoch is None:
            self._run.end()

    def on_train_end(self, logs: Any = None) -> None:
        self._epoch = None
        self._run.end()

    def _begin_training(self, epoch: int) -> None:
        # A new optimizer counts from 0, but a second phase of training, or one from `initial_epoch`, goes on.
        iterations = self._iterations() or 0
        self._step = max(self._step, iterations or epoch * (self.params.get("steps") or 0))
        self._step_offset = self._step - iterations
        self._run.begin_training(self._step + 1 if self._step else 0, *_place())
        config = {"epochs": self.params.get("epochs"), "steps_per_epoch": self.params.get("steps")}
        config |= {"model": self.model.name, "backend": keras.backend.backend()}
        with contextlib.suppress(AttributeError, NotImplementedError):
            config["optimizer"] = self.model.optimizer.get_config()
        self._run.add_config(config)

    def _iterations(self) -> int | None:
        optimizer = getattr(self.model, "optimizer", None)
        return int(to_array(optimizer.iterations).data) if getattr(optimizer, "built", False) and optimizer else None

    def _metrics(self) -> list[Any]:
        return [inner for metric in self.model.metrics for inner in getattr(metric, "metrics", None) or [metric]]

    def _read_sums(self) -> dict[str, tuple[float, float]]:
        """The total and the weight so far of each metric that is a mean."""
        means = filter(_is_mean, self._metrics())
        return {mean.name: (float(to_array(mean.total).data), float(to_array(mean.count).data)) for mean in means}


class OutfeedCallback(keras.callbacks.Callback):
    """`outfeed.OutfeedCallback`, for the `callbacks` of `fit`."""

    def __init__(self, queue: Queue, name: str = "OutfeedCallback", *, run: outfeed.Run | None = None) -> None:
        super().__init__()
        self._table = outfeed.OutfeedCallback(queue, name, run=run)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._table.on_epoch_end(epoch, logs)


def _is_mean(metric: Any) -> bool:
    # RootMeanSquaredError, for one, derives from Mean but reports something else.
    return getattr(type(metric), "result", None) is keras.metrics.Mean.result


def _numbers(logs: Mapping[str, Any] | None) -> dict[str, Any]:
    """A metric with a value for each class becomes "NAME/0", "NAME/1" and so on."""
    numbers: dict[str, Any] = {}
    for name, value in (logs or {}).items():
        if len(getattr(value, "shape", ())):
            numbers |= {f"{name}/{index}": item for index, item in enumerate(to_array(value).to_float64().flat)}
        else:
            numbers[name] = value
    return numbers


def _place() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    backend = keras.backend.backend()
    if backend == "jax":
        return sys.modules["jax"].process_index(), sys.modules["jax"].process_count()
    if backend == "torch" and (group := sys.modules["torch"].distributed).is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return 0, 1


def _on_any_rank(asked: bool) -> bool:
    if _place()[1] == 1:
        return asked
    if keras.backend.backend() == "jax":
        from jax.experimental import multihost_utils

        return bool(multihost_utils.process_allgather(np.array(asked)).any())
    from outfeed.torch._stop import on_any_rank

    return on_any_rank(asked)
