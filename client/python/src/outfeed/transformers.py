"""Outfeed for the Trainer of Hugging Face Transformers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import torch
import transformers

import outfeed.torch
from outfeed._adapter import AdapterRun
from outfeed._nested import row_count

__all__ = ["RunCallback"]

_IGNORED_LABEL = -100


class RunCallback(transformers.TrainerCallback):
    """Logs a Trainer's arguments, metrics and evaluations, and ends the training when the run should stop.

        trainer.add_callback(outfeed.transformers.RunCallback("language/baseline"))

    The Trainer's own "train/loss" comes every `logging_steps`, and by default leaves NaN out. So the loss that the
    model returns is logged too, for every batch and rank, as "batch/loss".

    Args:
        run: an open run, or the name of one to open for each `train`, `evaluate` or `predict`.
        watch: True, or a dict of arguments, to call `outfeed.torch.watch` on the model while it trains.
        options: for `outfeed.Run`, with a name.
    """

    def __init__(self, run: outfeed.Run | str, *, watch: bool | Mapping[str, Any] = False, **options: Any) -> None:
        self._run = AdapterRun(run, options)
        self._watch = {} if watch is True else watch if watch is not False else None
        self._watcher: outfeed.torch.Watcher | None = None
        self._hook: Any = None
        self._step = 0  # The one being trained.
        self._epoch: int | None = None
        self._rows_since_log = 0

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open."""
        return self._run.current

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self._unhook()
        self._step, self._rows_since_log = state.global_step + 1, 0
        run = self._run.begin_training(self._step if state.global_step else 0, args.process_index, args.world_size)
        config = args.to_dict()  # It blanks the tokens.
        if hasattr(getattr(model, "config", None), "to_dict"):
            config["model"] = model.config.to_dict()
        self._run.add_config(config)
        if self._watch is not None:
            self._watcher = outfeed.torch.watch(model, run, **{"step": lambda: self._step, **self._watch})
        self._hook = model.register_forward_hook(_BatchHook(self), with_kwargs=True)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._epoch = math.floor(state.epoch or 0)
        if self._watcher is not None:
            self._watcher.epoch = self._epoch

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step + 1

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if outfeed.torch.should_stop(self._run.current):
            control.should_training_stop = True

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **others: Any) -> None:
        values = {_series_name(name): value for name, value in (logs or {}).items() if name != "epoch"}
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
        self._unhook()
        self._run.end()

    def _log(self, args: Any, state: Any, values: Mapping[str, Any], count: int) -> None:
        run = self._run.ensure(args.process_index, args.world_size)
        run.log(values, state.global_step, epoch=self._epoch, count=count)
        if self._hook is None:
            self._run.end()

    def _on_batch(self, model: Any, arguments: Any, keywords: Mapping[str, Any], output: Any) -> None:
        rows = row_count((arguments, keywords)) or 1
        self._rows_since_log += rows
        # Given labels, a model returns its loss under that name, or first.
        loss = output.get("loss") if isinstance(output, Mapping) else output[0] if isinstance(output, tuple) else None
        if isinstance(loss, torch.Tensor) and loss.ndim == 0 and self._run.current is not None:
            loss = _own_mean(loss.detach(), model, keywords)
            self._run.current.log({"batch/loss": loss}, self._step, epoch=self._epoch, count=rows)

    def _unhook(self) -> None:
        for installed in (self._hook, self._watcher):
            if installed is not None:
                installed.remove()
        self._hook = self._watcher = None


class _BatchHook:
    """A callback is shown no batches, so this shows it them. In a copy or a pickle of the model it does nothing."""

    def __init__(self, callback: RunCallback) -> None:
        self._callback = callback

    def __reduce__(self) -> tuple[Any, ...]:
        # A saved model must name nothing of Outfeed's. This callable of the standard library ignores its arguments.
        return getattr, (contextlib.nullcontext(), "__exit__")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, module: Any, arguments: Any, keywords: Any, output: Any) -> None:
        if module.training and torch.is_grad_enabled():
            self._callback._on_batch(module, arguments, keywords, output)


def _own_mean(loss: torch.Tensor, model: Any, keywords: Mapping[str, Any]) -> torch.Tensor:
    """A causal language model divides by the tokens of the whole step: of all accumulated batches and all ranks."""
    total, labels = keywords.get("num_items_in_batch"), keywords.get("shift_labels")
    if total is None or "CausalLM" not in str(getattr(model, "loss_type", "")):
        return loss
    if labels is None and keywords.get("labels") is not None:
        labels = keywords["labels"][..., 1:]
    if labels is None:
        return loss
    own = (labels != _IGNORED_LABEL).sum().clamp(min=1)
    scaled: torch.Tensor = loss * torch.as_tensor(total).to(loss.device).sum() / own.to(loss.device)
    return scaled


def _series_name(name: str) -> str:
    part, _, rest = name.partition("_")
    return f"{part}/{rest}" if rest and part in ("eval", "test") else f"train/{name}"


def _size(loader: Any) -> int:
    try:
        return max(1, len(loader.dataset))
    except (AttributeError, TypeError):  # A stream.
        return 1
