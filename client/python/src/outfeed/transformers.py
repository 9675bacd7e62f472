"""Outfeed for the Trainer of Hugging Face Transformers."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import torch
import transformers

import outfeed.torch
from outfeed._adapters.adapter_run import AdapterRun, harmless
from outfeed._adapters.checkpoints import CheckpointGuard
from outfeed._adapters.patches import Patches, caller
from outfeed._adapters.transformers_loss import BatchLoss
from outfeed._base.nested import row_count
from outfeed.torch._stop import StopVote, agree
from outfeed.torch._trained import non_finite_weights, peft_config

__all__ = ["RunCallback"]


class RunCallback(transformers.TrainerCallback):
    """Logs a Trainer's arguments, metrics and evaluations, and ends the training when the run should stop.

        trainer.add_callback(outfeed.transformers.RunCallback("language/baseline"))

    The Trainer's own "train/loss" comes every `logging_steps`. The loss that is trained is logged too, for every
    batch and rank, as "batch/loss".

    Args:
        run: an open run, or the name of one to open for each `train`, `evaluate` or `predict`.
        watch: True, or a dict of arguments, to call `outfeed.torch.watch` on the model while it trains.
        options: for `outfeed.Run`, with a name.
    """

    def __init__(self, run: outfeed.Run | str, *, watch: bool | Mapping[str, Any] = False, **options: Any) -> None:
        self._run = AdapterRun(run, options)
        self._watch = {} if watch is True else watch if watch is not False else None
        self._watcher: outfeed.torch.Watcher | None = None
        self._patches = Patches()
        self._trainer: Any = None
        self._batch: BatchLoss | None = None
        self._guard, self._vote = CheckpointGuard(), StopVote()
        self._step = 0  # The one being trained.
        self._epoch: int | None = None
        self._rows_since_log = 0
        self._sum_since_log: Any = 0.0
        self._sum = 0.0

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open."""
        return self._run.current

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self._end()
        self._step, self._rows_since_log, self._sum_since_log, self._sum = state.global_step + 1, 0, 0.0, 0.0
        run = self._run.begin_training(self._step if state.global_step else 0, args.process_index, args.world_size)
        config: dict[str, Any] = {}
        with harmless(run, "some of the config"):
            config |= args.to_dict()  # It blanks the tokens.
            config |= peft_config(model)
            if hasattr(getattr(model, "config", None), "to_dict"):
                config["model"] = model.config.to_dict()
        self._run.add_config(config)
        if self._watch is not None:
            self._watcher = outfeed.torch.watch(model, run, **{"step": lambda: self._step, **self._watch})
        self._guard = CheckpointGuard(run, functools.partial(non_finite_weights, model), agree)
        # A callback is shown no loss and no exception, nor its Trainer.
        self._trainer = caller(transformers.Trainer)
        if self._trainer is None:
            run._writer.warner.once("trainer", "no Trainer calls this callback, so it sees no batch and no checkpoint")
        self._patches.wrap(self._trainer, "training_step", self._train_batch)
        self._patches.wrap(self._trainer, "compute_loss", self._compute_loss)
        self._patches.wrap(self._trainer, "_maybe_log_save_evaluate", self._log_save_evaluate)
        for name in ("_run_epoch", "_finalize_training"):
            self._patches.wrap(self._trainer, name, self._end_on_error)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._epoch = math.floor(state.epoch or 0)
        if self._watcher is not None:
            self._watcher.epoch = self._epoch

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step + 1

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if (stop := self._vote.stop(self._run.current)) is not None:
            self._guard.stop = stop
            control.should_training_stop = True

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **others: Any) -> None:
        values = {_series_name(name): value for name, value in (logs or {}).items() if name != "epoch"}
        if self._run.training and not values.keys().isdisjoint(("train/loss", "train/train_loss")):
            with harmless(self.run, "the check of the Trainer's loss"):
                values |= self._corrections(values, state)
        if "train/loss" in values:
            # Every rank has the mean over all, and logs it with its own share of the samples.
            count, self._rows_since_log = max(1, self._rows_since_log), 0
            self._log(args, state, values, count)
        elif state.is_world_process_zero:
            is_evaluation = any(name.startswith("eval/") for name in values)
            self._log(args, state, values, _size(others.get("eval_dataloader")) if is_evaluation else 1)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any = None, **others: Any) -> None:
        if state.is_world_process_zero and metrics:
            values = {_series_name(name): value for name, value in metrics.items()}
            self._log(args, state, values, _size(others.get("eval_dataloader")))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._run.training_reached_end()
        self._end()

    def _corrections(self, values: Mapping[str, Any], state: Any) -> dict[str, float]:
        """The Trainer's means make up a number for a loss that is not finite, and its progress bar drops the FLOs."""
        if "train/train_runtime" in values:  # The summary, which comes before any callback's on_train_end.
            self._run.training_reached_end()
        recent, self._sum_since_log = float(self._sum_since_log), 0.0
        self._sum += recent
        sums = {"train/loss": recent, "train/train_loss": self._sum}
        lost = {name: total for name, total in sums.items() if name in values and not math.isfinite(total)}
        return {**lost, "train/total_flos": state.total_flos}

    def _log(self, args: Any, state: Any, values: Mapping[str, Any], count: int) -> None:
        run = self._run.ensure(args.process_index, args.world_size)
        run.log(values, state.global_step, epoch=self._epoch, count=count)
        if not self._run.training:
            self._run.end(untrained=not state.global_step)

    def _train_batch(self, training_step: Any, model: Any, inputs: Any, *others: Any, **keywords: Any) -> Any:
        rows = row_count(inputs) or 1
        items = others[0] if others else keywords.get("num_items_in_batch")
        with harmless(self.run, "batch/loss"):
            self._batch = BatchLoss(self._trainer, inputs, items)
        share = training_step(model, inputs, *others, **keywords)
        batch, self._batch = self._batch, None
        self._rows_since_log += rows
        with harmless(self.run, "batch/loss"):
            if batch is not None and isinstance(share, torch.Tensor) and share.numel() == 1:
                loss, counts = batch.mean(share)
                self._run.ensure().log({"batch/loss": loss}, self._step, epoch=self._epoch, count=rows * counts)
                self._sum_since_log = self._sum_since_log + loss
                self._guard.note(loss)
        return share

    def _compute_loss(self, compute_loss: Any, *arguments: Any, **keywords: Any) -> Any:
        loss = compute_loss(*arguments, **keywords)
        if self._batch is not None:
            with harmless(self.run, "the check of what the loss is divided by"):
                self._batch.examine(loss)
        return loss

    def _log_save_evaluate(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        """It comes after all callbacks have had their say on what is due."""
        args, control = self._trainer.args, self._trainer.control
        may_save = control.should_save or (control.should_evaluate and args.save_strategy == "best")
        if may_save and not self._guard.allows_saving():
            control.should_save = control.should_evaluate = False  # Or these weights could be taken for the best.
        if self._guard.stop is None:
            return method(*arguments, **keywords)
        control.should_training_stop = True
        limit, args.save_total_limit = args.save_total_limit, None
        try:
            return method(*arguments, **keywords)
        finally:
            args.save_total_limit = limit

    def _end_on_error(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except BaseException as error:
            self._end(error)
            raise

    def _end(self, error: BaseException | None = None) -> None:
        self._patches.undo()
        if self._watcher is not None:
            self._watcher.remove()
        self._watcher = self._trainer = self._batch = None
        self._guard, self._vote = CheckpointGuard(), StopVote()
        self._run.end(error)


def _series_name(name: object) -> str:
    part, _, rest = str(name).partition("_")
    return f"{part}/{rest}" if rest and part in ("eval", "test") else f"train/{name}"


def _size(loader: Any) -> int:
    try:
        return max(1, len(loader.dataset))
    except Exception:  # A stream, which may refuse in any way.
        return 1
