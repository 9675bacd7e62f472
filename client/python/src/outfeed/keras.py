"""Outfeed for Keras 3, on any backend."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

import outfeed
from outfeed._adapters import keras_means
from outfeed._adapters.adapter_run import AdapterRun, harmless
from outfeed._adapters.checkpoints import CheckpointGuard
from outfeed._adapters.patches import Patches, caller
from outfeed._base.arrays import to_array
from outfeed._logging import process_group
from outfeed._logging.stops import Stop
from outfeed._logging.values import may_be_loss
from outfeed._outfeed import Queue

__all__ = ["OutfeedCallback", "RunCallback"]

_MAX_REASON_BYTES = 4096


@dataclass
class _Progress:
    step: int = 0
    offset: int = 0  # Of the step from the optimizer's count.
    epochs: int = 0  # That have begun.


# How far each model has come, in each run.
_PROGRESS: weakref.WeakKeyDictionary[Any, dict[str, _Progress]] = weakref.WeakKeyDictionary()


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
        self._patches = Patches()
        self._guard = CheckpointGuard()
        self._means = keras_means.BatchMeans()
        self._vote: Callable[[outfeed.Run], Stop | None] = outfeed.Run._stop_alone
        self._fit: Any = None  # Its list of callbacks.
        self._progress = _Progress()
        self._epoch_start = self._epoch_offset = self._samples = 0
        self._epoch: int | None = None

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open."""
        return self._run.current

    def on_train_begin(self, logs: Any = None) -> None:
        self._end()
        self._fit = caller(keras.callbacks.CallbackList)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._epoch is None:  # Not sooner: a later callback's on_train_begin may restore a checkpoint.
            self._begin_training(epoch)
        self._epoch, self._epoch_start, self._samples = epoch + self._epoch_offset, self._progress.step, 0
        self._progress.epochs = self._epoch + 1
        self._means.begin_epoch()

    def on_train_batch_end(self, batch: int, logs: Mapping[str, Any] | None = None) -> None:
        with harmless(run := self._run.ensure(), "a batch"):
            self._log_batch(run, batch, logs)
        if (stop := self._vote(run)) is not None:
            self._guard.stop, self.model.stop_training = stop, True

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        with harmless(run := self._run.ensure(), "an epoch"):
            values = {name: value for name, value in _numbers(logs).items() if not name.startswith("val_")}
            if (rate := getattr(getattr(self.model, "optimizer", None), "learning_rate", None)) is not None:
                values.setdefault("learning_rate", rate)
            run.log({"epoch": values}, self._progress.step, epoch=self._epoch, count=max(1, self._samples))

    def on_test_end(self, logs: Mapping[str, Any] | None = None) -> None:
        step = self._progress.step if self._epoch is not None else self._step_of_model()
        with harmless(run := self._run.ensure(*_place()), "an evaluation"):
            count = max(1, round(keras_means.sums(self.model).get("loss", (0, 1))[1]))
            run.log({"eval": _numbers(logs)}, step, epoch=self._epoch, count=count)
        if self._epoch is None:
            self._run.end(untrained=not step)

    def on_train_end(self, logs: Any = None) -> None:
        if self._fit is None or not self._run.training:  # Otherwise it ends once all callbacks have had their turn.
            self._end_fit(lambda: None)

    def _begin_training(self, epoch: int) -> None:
        # A new optimizer counts from 0 and so does a new fit, but a model that is trained further goes on.
        model, steps = self.model, self.params.get("steps") or 0
        earlier = self._earlier()
        step = self._step_of_model() or epoch * steps
        done = earlier.epochs if earlier.step == step else step // steps if steps else 0
        self._epoch_offset = 0 if epoch or not step else done
        self._progress = _Progress(step, step - (self._iterations() or 0))
        _PROGRESS.setdefault(model, {})[self._run.name] = self._progress
        run = self._run.begin_training(step + 1 if step else 0, *_place())
        config = {"epochs": self.params.get("epochs"), "steps_per_epoch": self.params.get("steps")}
        config |= {"model": model.name, "backend": keras.backend.backend()}
        with contextlib.suppress(Exception):  # There may be none, or it may have a schedule with no config.
            config["optimizer"] = model.optimizer.get_config()
        self._run.add_config(config)

        self._vote, self._guard = _new_vote(), CheckpointGuard(run, self._non_finite_weights)
        if keras_means.can_restart_totals(model):
            self._patches.wrap(model, "train_function", functools.partial(self._means.train, model))
        self._patches.wrap(self._fit, "on_train_end", self._end_fit)
        for other in getattr(self._fit, "callbacks", ()):
            if isinstance(other, keras.callbacks.ModelCheckpoint | keras.callbacks.BackupAndRestore):
                self._patches.wrap(other, "_save_model", self._save)
            if isinstance(other, keras.callbacks.BackupAndRestore):
                self._patches.wrap(other, "on_train_end", self._delete_backup)

    def _log_batch(self, run: outfeed.Run, batch: int, logs: Mapping[str, Any] | None) -> None:
        iterations, progress = self._iterations(), self._progress
        # A model that trains with optimizers of its own leaves the compiled one unbuilt.
        progress.step = self._epoch_start + batch + 1 if iterations is None else progress.offset + iterations
        sums = self._means.take(self.model)
        values = {name: total / weight for name, (total, weight) in sums.items() if weight > 0}
        tracked = {metric.name for metric in keras_means.metrics(self.model)}
        values |= {name: value for name, value in _numbers(logs).items() if name not in tracked}
        count = max(1, round(sums.get("loss", (0, 1))[1]))
        self._samples += count
        run.log({"train": values}, progress.step, epoch=self._epoch, count=count)
        if losses := [value for name, value in values.items() if may_be_loss(name)]:
            self._guard.note(sum(losses))
        elif "loss" in tracked and batch & (batch - 1) == 0:
            self._guard.show_spoilt_weight()  # No loss can be told for the rest of the epoch, so it looks now and then.

    def _earlier(self) -> _Progress:
        return _PROGRESS.get(self.model, {}).get(self._run.name, _Progress())

    def _step_of_model(self) -> int:
        earlier, iterations = self._earlier(), self._iterations()
        return earlier.offset + iterations if iterations else earlier.step

    def _iterations(self) -> int | None:
        optimizer = getattr(self.model, "optimizer", None)
        return int(to_array(optimizer.iterations).data) if getattr(optimizer, "built", False) and optimizer else None

    def _non_finite_weights(self) -> dict[str, Any]:
        weights = self.model.trainable_weights
        return {weight.path: shard for weight in weights for shard in _shards(weight.value) if not _is_finite(shard)}

    def _is_my_fit(self) -> bool:
        """Keras tells a callback of no exception, so the wrappers of a fit that crashed are still in place."""
        return caller(keras.callbacks.CallbackList) is self._fit

    def _save(self, save: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        if not self._is_my_fit() or self._guard.allows_saving():
            save(*arguments, **keywords)

    def _delete_backup(self, delete: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        if not self._is_my_fit() or self._guard.stop is None:
            delete(*arguments, **keywords)

    def _end_fit(self, tell_callbacks: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        self._run.training_reached_end()
        try:
            tell_callbacks(*arguments, **keywords)
        except BaseException as error:
            self._end(error)
            raise
        self._end()

    def _end(self, error: BaseException | None = None) -> None:
        self._patches.undo()
        self._epoch = self._fit = None
        self._run.end(error)


class OutfeedCallback(keras.callbacks.Callback):
    """`outfeed.OutfeedCallback`, for the `callbacks` of `fit`."""

    def __init__(self, queue: Queue, name: str = "OutfeedCallback", *, run: outfeed.Run | None = None) -> None:
        super().__init__()
        self._table = outfeed.OutfeedCallback(queue, name, run=run)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._table.on_epoch_end(epoch, logs)


def _shards(value: Any) -> list[Any]:
    """Those in this process, since a rank may be the only one that saves."""
    if hasattr(value, "addressable_shards"):
        return [shard.data for shard in value.addressable_shards]
    return [value.to_local() if hasattr(value, "to_local") else value]


def _is_finite(tensor: Any) -> bool:
    return bool(keras.ops.all(keras.ops.isfinite(tensor)))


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
    return (process_group.place(inherited=True) if backend == "torch" else None) or (0, 1)


def _new_vote() -> Callable[[outfeed.Run], Stop | None]:
    """What gives the request to stop, at the same step on all ranks."""
    if _place()[1] == 1:
        return outfeed.Run._stop_alone
    if keras.backend.backend() == "jax":
        return _vote_on_jax
    from outfeed.torch._stop import StopVote

    return StopVote().stop


def _vote_on_jax(run: outfeed.Run) -> Stop | None:
    """Keras has just read the step's logs, so the devices have no work that this could wait for."""
    from jax.experimental import multihost_utils

    def gather(text: bytes, size: int) -> list[bytes]:
        rows = multihost_utils.process_allgather(np.frombuffer(text.ljust(size, b"\0")[:size], np.uint8))
        return [row.tobytes().rstrip(b"\0") for row in rows]

    own = b"" if (stop := run._stop_request()) is None else f"{stop.rule} {stop.reason}".encode()
    if not any(gather(own, 1)):
        return None
    rule, _, reason = next(filter(None, gather(own, _MAX_REASON_BYTES))).decode(errors="replace").partition(" ")
    run._accept_stop(stop := Stop(reason, rule), announce=_place()[0] == 0)
    return stop
