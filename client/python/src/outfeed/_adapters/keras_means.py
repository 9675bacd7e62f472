"""Each batch's own part of the running means that Keras keeps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from outfeed._base.arrays import to_array
from outfeed._logging import process_group

Sums = dict[str, tuple[float, float]]  # The total and the weight of each metric that is a mean.


class BatchMeans:
    """Keras's totals are float32, so late in an epoch their change holds few of a batch's digits.

    `train` therefore runs a step on totals of zero, and then adds what they were. Keras reports what it would have.
    """

    def __init__(self) -> None:
        self._before: Sums = {}
        self._own: Sums = {}

    def begin_epoch(self) -> None:
        self._before, self._own = {}, {}

    def take(self, model: Any) -> Sums:
        """The sums of the batch that has just ended."""
        before, self._before = self._before, sums(model)
        changes = {}
        for name, (total, weight) in self._before.items():
            total_before, weight_before = before.get(name, (0.0, 0.0))
            if math.isfinite(total_before):  # Or else one bad batch has left the total unable to tell of the others.
                changes[name] = total - total_before, weight - weight_before
        own, self._own = self._own, {}
        return changes | own

    def train(self, model: Any, step: Callable[..., Any], *arguments: Any) -> Any:
        """A wrapper of `train_function`, for a model of which `can_restart_totals` holds."""
        means = _means(model)
        variables = [variable for mean in means for variable in (mean.total, mean.count)]
        if keras.backend.backend() == "jax":
            logs, state, own, whole = _on_zeros_in_state(model, variables, step, *arguments)
        else:
            logs, own, whole = _on_zeros(variables, step, *arguments)
        for index, mean in enumerate(means):
            self._own[mean.name] = float(own[2 * index]), float(own[2 * index + 1])
            if mean.name in logs:
                total, weight = whole[2 * index : 2 * index + 2]
                logs[mean.name] = float(total / weight) if weight else 0.0
        if keras.backend.backend() == "torch" and process_group.place(inherited=True):
            logs = model.get_metrics_result()  # There it reports the means over all ranks.
        return (logs, state) if keras.backend.backend() == "jax" else logs


def can_restart_totals(model: Any) -> bool:
    """Not if the model's own code may read them in mid-step, and steer by them; nor if each replica has its own."""
    stock = all(
        getattr(getattr(model, name), "__func__", None) is getattr(keras.Model, name)
        for name in ("train_step", "compute_metrics", "get_metrics_result")
    )
    return stock and getattr(getattr(model, "distribute_strategy", None), "num_replicas_in_sync", 1) == 1


def metrics(model: Any) -> list[Any]:
    return [inner for metric in model.metrics for inner in getattr(metric, "metrics", None) or [metric]]


def sums(model: Any) -> Sums:
    return {mean.name: (float(_read(mean.total)), float(_read(mean.count))) for mean in _means(model)}


def _means(model: Any) -> list[Any]:
    # RootMeanSquaredError, for one, derives from Mean but reports something else.
    return [metric for metric in metrics(model) if getattr(type(metric), "result", None) is keras.metrics.Mean.result]


def _read(value: Any) -> Any:
    array = to_array(value)
    return array.to_float64()[()] if array.dtype == "bfloat16" else array.data[()]


def _on_zeros(variables: list[Any], step: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any], list[Any]]:
    """The step's logs, and each variable's own and whole value."""
    before = [_read(variable) for variable in variables]
    for variable in variables:
        variable.assign(0)
    try:
        logs = step(*arguments)
    finally:  # The end of a dataset is an exception too, and the epoch's means are read after it.
        own = [_read(variable) for variable in variables]
        with np.errstate(all="ignore"):
            whole = [earlier + part for earlier, part in zip(before, own, strict=True)]
        for variable, value in zip(variables, whole, strict=True):
            variable.assign(value)
    return dict(logs), own, whole


def _on_zeros_in_state(
    model: Any, variables: list[Any], step: Callable[..., Any], state: Any, *arguments: Any
) -> tuple[Any, Any, list[Any], list[Any]]:
    """The same on JAX, where values go in and come out as the last part of a state."""
    positions = {id(variable): index for index, variable in enumerate(model.metrics_variables)}
    places, before = [positions[id(variable)] for variable in variables], state[-1]
    zeros = [keras.ops.zeros_like(value) if index in places else value for index, value in enumerate(before)]
    logs, state = step((*state[:-1], zeros), *arguments)
    after = [before[index] + value if index in places else value for index, value in enumerate(state[-1])]
    own, whole = ([_read(values[index]) for index in places] for values in (state[-1], after))
    return dict(logs), (*state[:-1], after), own, whole
