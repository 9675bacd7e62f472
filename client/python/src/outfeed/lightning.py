"""Outfeed for Lightning."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import outfeed.torch
from outfeed._adapters.adapter_run import AdapterRun, harmless
from outfeed._adapters.checkpoints import CheckpointGuard
from outfeed._adapters.patches import Patches
from outfeed._base.nested import row_count
from outfeed.torch._stop import StopVote, agree
from outfeed.torch._trained import non_finite_weights, peft_config

if TYPE_CHECKING:
    import lightning.pytorch as pl
else:
    # It is published under two names, and a trainer of one accepts no logger of the other.
    _standalone = "lightning" not in sys.modules and (
        "pytorch_lightning" in sys.modules or not importlib.util.find_spec("lightning")
    )
    pl = importlib.import_module("pytorch_lightning" if _standalone else "lightning.pytorch")

__all__ = ["Logger"]


class Logger(pl.loggers.Logger):
    """Logs a trainer's hyperparameters and metrics from every rank, and ends `fit` when the run should stop.

        trainer = lightning.Trainer(logger=outfeed.lightning.Logger("vision/baseline"))

    What `training_step` returns is logged too, for every batch, as "batch/loss".

    Args:
        run: an open run, or the name of one to open for each `fit`, `validate` or `test`.
        watch: True, or a dict of arguments, to call `outfeed.torch.watch` on the module during `fit`.
        options: for `outfeed.Run`, with a name.

    Attributes:
        callback: counts samples and stops the trainer. The logger installs it when it is given the hyperparameters,
            so a trainer with `enable_autolog_hparams=False` needs it in `callbacks`.
    """

    def __init__(self, run: outfeed.Run | str, *, watch: bool | Mapping[str, Any] = False, **options: Any) -> None:
        super().__init__()
        self._run = AdapterRun(run, options)
        self.callback = _Progress(self._run, {} if watch is True else watch if watch is not False else None)

    @property
    def name(self) -> str:
        """The project. With `version`, it names the folder of Lightning's checkpoints."""
        return self._run.name.partition("/")[0]

    @property
    def version(self) -> str:
        return self._run.name.partition("/")[2]

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open: `self.logger.run.log_tensor(...)` works in any step of the module."""
        return self._run.current

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        with harmless(self.run, "the hyperparameters"):
            self.callback.config.update(params if isinstance(params, Mapping) else vars(params))
        self._run.add_config(self.callback.config)

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        # This call is the only one that shows a logger its trainer.
        with contextlib.suppress(RuntimeError):  # The module has no trainer.
            if self.callback not in model.trainer.callbacks:
                model.trainer.callbacks.insert(0, self.callback)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        values, progress = dict(metrics), self.callback
        epoch = values.pop("epoch", progress.epoch)
        step = step if progress.evaluation_step is None else progress.evaluation_step
        if values:
            self._run.ensure(*progress.place).log(values, step, epoch=epoch, count=progress.count)

    def finalize(self, status: str) -> None:
        if status == "finished":  # It is not: SLURM is about to requeue the job, which trains on until its SIGTERM.
            return
        if status != "failed":
            self._run.training_reached_end()
        self.callback.finish()
        error = self.callback.error or (RuntimeError("the trainer failed") if status == "failed" else None)
        self.callback.error = None
        self._run.end(error, untrained=self.callback.is_untrained)


def _step_of(trainer: Any) -> int:
    """The step that Lightning gives its loggers. `global_step` is not it, since that counts each optimizer."""
    return int(getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", trainer.global_step))


def _first_step(trainer: Any) -> int:
    """In a checkpoint that was saved after a batch or a validation, Lightning has yet to count the last step."""
    step, automatic = _step_of(trainer), trainer.lightning_module.automatic_optimization
    done = trainer.global_step if automatic else trainer.fit_loop.epoch_loop.batch_progress.total.processed
    return step + 1 if done > step else step


class _Progress(pl.Callback):
    """Knows what the metrics that Lightning is about to log are means over."""

    def __init__(self, run: AdapterRun, watch: Mapping[str, Any] | None) -> None:
        self.config: dict[str, Any] = {}
        self.place = (0, 1)
        self.epoch: int | None = None
        self.count = 1
        self.evaluation_step: int | None = None  # Lightning numbers evaluation batches on an axis of their own.
        self.error: BaseException | None = None
        self.is_untrained = False
        self._run = run
        self._watch = watch
        self._watcher: outfeed.torch.Watcher | None = None
        self._patches = Patches()
        self._guard = CheckpointGuard()
        self._vote = StopVote()
        self._epoch_rows = self._evaluation_rows = 0

    def finish(self) -> None:
        self._patches.undo()
        self._guard, self._vote = CheckpointGuard(), StopVote()
        if self._watcher is not None:
            self._watcher.remove()
            self._watcher = None

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        """The training begins here if there is such a check, so that a crash in it fails the run."""
        self.place = trainer.global_rank, trainer.world_size
        self._run.begin_training(_first_step(trainer), *self.place)
        names = ("max_epochs", "max_steps", "precision", "accumulate_grad_batches", "gradient_clip_val")
        with harmless(self._run.current, "the config"):
            settings = {name: getattr(trainer, name) for name in names}
            self._run.add_config({"trainer": settings, **peft_config(pl_module), **self.config})

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not self._run.training:
            self.on_sanity_check_start(trainer, pl_module)
        run = self._run.ensure()
        self._guard = CheckpointGuard(run, functools.partial(non_finite_weights, pl_module), agree)
        for saving in trainer.checkpoint_callbacks:
            self._patches.wrap(saving, "_save_topk_checkpoint", self._save)
            self._patches.wrap(saving, "_save_last_checkpoint", self._save)
            self._patches.wrap(saving, "_remove_checkpoint", self._guard.unless_stopping)
        if self._watch is not None:
            found = {"scaler": getattr(trainer.precision_plugin, "scaler", None), "step": lambda: _step_of(trainer)}
            self._watcher = outfeed.torch.watch(pl_module, run, **{**found, **self._watch})
        self.on_train_epoch_start(trainer, pl_module)  # Lightning leaves it out when it resumes in mid-epoch.

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self.epoch, self._epoch_rows = trainer.current_epoch, 0
        if self._watcher is not None:
            self._watcher.epoch = self.epoch

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self.count = row_count(batch) or 1
        self._epoch_rows += self.count

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        run = self._run.ensure(*self.place)
        with harmless(run, "batch/loss"):
            if (loss := outputs.get("loss") if isinstance(outputs, Mapping) else outputs) is not None:
                if getattr(loss, "ndim", 0):  # With manual optimization, there may be one for each sample.
                    loss = loss.float().mean()
                # Lightning has divided it, for the backward pass.
                scale = trainer.accumulate_grad_batches if pl_module.automatic_optimization else 1
                run.log({"batch/loss": loss * scale}, _step_of(trainer), epoch=self.epoch, count=self.count)
                self._guard.note(loss)
        self._guard.stop = self._guard.stop or self._vote.stop(run)
        self._stop_if_asked(trainer)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._run.training_reached_end()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self.count = max(1, self._epoch_rows)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self.place, self._evaluation_rows = (trainer.global_rank, trainer.world_size), 0
        self.is_untrained = not (trainer.global_step or trainer.ckpt_path)
        self._run.ensure(*self.place)

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self.count, self.evaluation_step = row_count(batch) or 1, _step_of(trainer)
        self._evaluation_rows += self.count

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self.count, self.evaluation_step = max(1, self._evaluation_rows), None

    on_test_start = on_validation_start
    on_test_batch_start = on_validation_batch_start
    on_test_epoch_end = on_validation_epoch_end

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.error = exception

    def _save(self, save: Any, trainer: Any, *arguments: Any, **keywords: Any) -> None:
        if self._guard.allows_saving():
            save(trainer, *arguments, **keywords)
        self._stop_if_asked(trainer)

    def _stop_if_asked(self, trainer: Any) -> None:
        if self._guard.stop is not None:
            trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = 0  # They would overrule it.
