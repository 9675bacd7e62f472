"""Outfeed for MindSpore's `Model.train`, `fit` and `eval`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mindspore
import numpy as np
from mindspore import communication

import outfeed
from outfeed._adapters.adapter_run import AdapterRun
from outfeed._adapters.checkpoints import CheckpointGuard
from outfeed._adapters.patches import Patches
from outfeed._base.arguments import check_count, listed
from outfeed._base.nested import leaves, map_leaves, row_count
from outfeed._logging.stops import Stop

__all__ = ["EvalCallback", "LossCallback", "RunCallback"]


class _Stopping(mindspore.train.Callback):
    """Ends a training on all ranks, at the cost of no good checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self._patches = Patches()
        self._guard = CheckpointGuard()
        self._reached_end = False

    def on_train_end(self, run_context: Any) -> None:
        self._reached_end = True  # Later callbacks have yet to save their last checkpoint.

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._reached_end or error is not None:  # Each evaluation within `fit` exits too.
            self._end(error)

    def _end(self, error: BaseException | None) -> None:
        self._patches.undo()
        self._reached_end = False

    def _guard_checkpoints(self, state: Any, run: outfeed.Run | None) -> None:
        self._patches.undo()
        self._guard = CheckpointGuard(run, functools.partial(_non_finite_weights, state.train_network))
        for other in state.get("list_callback") or ():
            if isinstance(other, mindspore.train.ModelCheckpoint):
                self._patches.wrap(other, "_check_save_ckpt", self._should_save)
                self._patches.wrap(getattr(other, "_manager", None), "remove_ckpoint_file", self._guard.unless_stopping)

    def _should_save(self, is_due: Callable[..., bool], *arguments: Any, **keywords: Any) -> bool:
        return is_due(*arguments, **keywords) and self._guard.allows_saving()

    def _stop_if_asked(self, run_context: Any, losses: Sequence[Any], stop: Stop | None) -> None:
        self._guard.note(float(sum(losses)))
        if _on_any_rank(stop is not None):
            self._guard.stop = stop or Stop("another rank was asked to stop")
            run_context.request_stop()


class RunCallback(_Stopping):
    """Logs the losses and the evaluations, and ends the training when the run should stop.

        model.fit(epochs, training, held_out, callbacks=[outfeed.mindspore.RunCallback("ads/baseline")])

    Args:
        run: an open run, or the name of one to open for each `train`, `fit` or `eval`.
        names: of the numbers that a step returns. By default the first is "loss", and the others are left out.
        options: for `outfeed.Run`, with a name.
    """

    def __init__(self, run: outfeed.Run | str, *, names: str | Sequence[str] = "loss", **options: Any) -> None:
        super().__init__()
        self._run = AdapterRun(run, options)
        self._names = listed(names)
        self._step = 0
        self._epoch: int | None = None
        self._evaluation_rows = 0

    @property
    def run(self) -> outfeed.Run | None:
        """The run, while it is open."""
        return self._run.current

    def on_train_epoch_begin(self, run_context: Any) -> None:
        state = run_context.original_args()
        if self._epoch is None:
            done = (state.cur_epoch_num - 1) * state.batch_num + state.cur_step_num % state.batch_num
            self._guard_checkpoints(state, self._run.begin_training(done + 1 if done else 0, *_place()))
            parts = {name: state.get(name) for name in ("network", "loss_fn", "optimizer")}
            config = {name: type(part).__name__ for name, part in parts.items() if part is not None}
            epochs = state.cur_epoch_num - 1 + state.epoch_num
            self._run.add_config({**config, "epochs": epochs, "steps_per_epoch": state.batch_num})
        self._epoch = state.cur_epoch_num

    def on_train_step_end(self, run_context: Any) -> None:
        state, run = run_context.original_args(), self._run.ensure()
        self._step = _global_step(state)
        values = {f"train/{name}": loss for name, loss in zip(self._names, _losses(state), strict=False)}
        run.log(values, self._step, epoch=self._epoch, count=row_count(state.train_dataset_element) or 1)
        self._stop_if_asked(run_context, list(values.values()), run._stop_alone())

    def on_train_end(self, run_context: Any) -> None:
        super().on_train_end(run_context)
        self._run.training_reached_end()

    def on_eval_begin(self, run_context: Any) -> None:
        self._evaluation_rows = 0

    def on_eval_step_end(self, run_context: Any) -> None:
        self._evaluation_rows += row_count(run_context.original_args().eval_dataset_element) or 1

    def on_eval_end(self, run_context: Any) -> None:
        state = run_context.original_args()
        results = _on_host(state.get("eval_results") or state.metrics)
        values = {f"eval/{name.removeprefix('eval_')}": value for name, value in results.items()}
        self._run.ensure(*_place()).log(values, self._step, epoch=self._epoch, count=max(1, self._evaluation_rows))
        if self._epoch is None:
            self._run.end(untrained=not self._step)

    def _end(self, error: BaseException | None) -> None:
        super()._end(error)
        self._epoch = None
        self._run.end(error)


class LossCallback(_Stopping):
    """`outfeed.LossCallback`, with the signature that it has in MindSpore's Wide & Deep model.

    It appends to `config.loss_file_name`. A NaN or infinite loss on any rank ends the training on all, and so does
    a `run` that should stop.
    """

    def __init__(
        self,
        config: Any = None,
        per_print_times: int = 1,
        *,
        names: str | Sequence[str] = ("wide_loss", "deep_loss"),
        verbose: bool = False,
        run: outfeed.Run | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self._per_print_times = check_count(per_print_times, "per_print_times")
        self._names = listed(names)
        self._verbose = verbose
        self._run = run
        self._report: tuple[int, outfeed.LossCallback] | None = None

    def on_train_begin(self, run_context: Any) -> None:
        self._guard_checkpoints(run_context.original_args(), self._run)

    def on_train_step_end(self, run_context: Any) -> None:
        state = run_context.original_args()
        if self._report is None or self._report[0] != state.batch_num:
            file = getattr(self.config, "loss_file_name", None)
            options: dict[str, Any] = {"loss_file": file, "verbose": self._verbose, "run": self._run}
            self._report = state.batch_num, outfeed.LossCallback(state.batch_num, self._per_print_times, **options)
        losses = dict(zip(self._names, _losses(state), strict=False))
        stop = None if self._run is None else self._run._stop_alone()
        try:
            count = row_count(state.get("train_dataset_element")) or 1
            self._report[1].on_step_end(_global_step(state), losses, count=count)
        except outfeed.NonFiniteLossError as error:
            print(error, flush=True)
            stop = stop or Stop(str(error))
        self._stop_if_asked(run_context, list(losses.values()), stop)


class EvalCallback(mindspore.train.Callback):
    """`outfeed.EvalCallback`, with the signature that it has in MindSpore's Wide & Deep model.

    At the end of each epoch it clears `auc_metric`, calls `model.eval(eval_dataset)`, and appends the results to
    `config.eval_file_name`. As there, `print_per_step` is checked and has no other effect.
    """

    def __init__(
        self,
        model: Any,
        eval_dataset: Any,
        auc_metric: Any,
        config: Any,
        print_per_step: int = 1,
        *,
        run: outfeed.Run | None = None,
    ) -> None:
        super().__init__()
        self.print_per_step = check_count(print_per_step, "print_per_step")
        file = getattr(config, "eval_file_name", None)
        self._report = outfeed.EvalCallback(
            lambda: _on_host(model.eval(eval_dataset)), auc_metric, eval_file=file, run=run
        )

    def on_train_epoch_end(self, run_context: Any) -> None:
        state = run_context.original_args()
        self._report.on_epoch_end(state.cur_epoch_num, step=_global_step(state))


def _global_step(state: Any) -> int:
    """MindSpore's own count starts again at 1 when the training resumes from `initial_epoch`."""
    return int((state.cur_epoch_num - 1) * state.batch_num + (state.cur_step_num - 1) % state.batch_num + 1)


def _on_host(nest: Any) -> Any:
    def read(_: str, value: Any) -> Any:
        if not isinstance(value, mindspore.Tensor):
            return value
        return (value.float() if value.dtype == mindspore.bfloat16 else value).asnumpy()

    return map_leaves(read, nest)


def _non_finite_weights(network: Any) -> dict[str, Any]:
    weights = (weight for weight in network.trainable_params() if not weight.has_init)
    return {weight.name: weight for weight in weights if not mindspore.ops.isfinite(weight).all()}


def _losses(state: Any) -> list[Any]:
    """A loss that was not reduced counts as its mean."""
    return [np.mean(loss) for _, loss in leaves(_on_host(state.net_outputs)) if loss is not None]


def _place() -> tuple[int, int]:
    return (communication.get_rank(), communication.get_group_size()) if communication.GlobalComm.INITED else (0, 1)


def _on_any_rank(asked: bool) -> bool:
    if _place()[1] == 1:
        return asked
    votes = mindspore.Tensor([float(asked)], mindspore.float32)
    return bool(mindspore.ops.AllReduce()(votes).asnumpy()[0])
