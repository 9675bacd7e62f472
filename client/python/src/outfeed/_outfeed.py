"""`OutfeedQueue` and `OutfeedCallback`: a table of tensor statistics at the end of each epoch."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from outfeed._base.arguments import listed
from outfeed._base.arrays import Array, Snapshot, snapshot, to_array
from outfeed._base.text import printable
from outfeed._logging.entries import Padding
from outfeed._run import Run


class Queue(Protocol):
    @property
    def enqueued(self) -> bool: ...

    def dequeue(self) -> Mapping[str, Any]: ...


class OutfeedQueue:
    """Collects named tensors of any framework, without waiting for a device.

        queue = outfeed.OutfeedQueue(filters=["dense"])
        queue.enqueue({"dense/kernel_grad": gradient, "conv/kernel_grad": other})  # Keeps only the first.

    Args:
        filters: keeps the names that contain one of these texts, or for which this function is true. None keeps all.
        max_steps: keeps only so many of each name's latest tensors.
    """

    def __init__(
        self, filters: str | Iterable[str] | Callable[[str], bool] | None = None, *, max_steps: int | None = None
    ) -> None:
        if max_steps is not None and max_steps < 1:
            raise ValueError(f"max_steps is {max_steps}; give 1 or more, or None to keep all")
        self._filters = filters if filters is None or callable(filters) else listed(filters)
        self._max_steps = max_steps
        self._tensors: dict[str, deque[tuple[Snapshot, Padding]]] = {}

    @property
    def enqueued(self) -> bool:
        return bool(self._tensors)

    def enqueue(self, tensors: Mapping[str, Any], *, valid_rows: Any = None, mask: Any = None) -> None:
        """Copies the tensors as they are now. `valid_rows` or `mask` says which rows of a padded batch to keep."""
        padding, taken = Padding.take(valid_rows, mask), {}
        for name in filter(self._keeps, tensors):
            try:
                taken[name] = tensor = snapshot(tensors[name])
                if isinstance(tensor, Array):
                    padding.real_rows(tensor.shape)  # Better refused now than at the end of the epoch.
            except (TypeError, ValueError) as error:
                raise ValueError(f"{name!r} cannot be enqueued: {error}") from None
        for name, tensor in taken.items():
            self._tensors.setdefault(name, deque(maxlen=self._max_steps)).append((tensor, padding))

    def dequeue(self) -> dict[str, NDArray[Any]]:
        """Empties the queue into one array a name, whose first dimension is the step.

        Batches of unequal size are joined row after row instead, and tensors that differ in more are flattened.
        """
        tensors, self._tensors = self._tensors, {}
        return {name: _join([_real_rows(*step) for step in steps]) for name, steps in tensors.items()}

    def _keeps(self, name: str) -> bool:
        if callable(self._filters):
            return self._filters(name)
        return self._filters is None or any(text in name for text in self._filters)


def _real_rows(tensor: Snapshot, padding: Padding) -> NDArray[Any]:
    array = tensor.fetch()
    data = array.data if array.data.dtype.name == array.dtype else array.to_float64().astype(np.float32)
    rows = padding.real_rows(array.shape)
    return data if rows is None else data[rows]


def _join(steps: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len({step.shape for step in steps}) == 1:
        return np.stack(steps)
    by_rows = len({(step.ndim, step.shape[1:]) for step in steps}) == 1
    return np.concatenate(steps, axis=0 if by_rows else None)


class OutfeedCallback:
    """Empties a queue at the end of each epoch, and prints a table of its tensors.

        callback = outfeed.OutfeedCallback(queue, name="Gradients")
        callback.on_epoch_end(epoch)

    `queue` is an `OutfeedQueue`, or anything else with `enqueued` and `dequeue()`. Given `run`, the tensors are also
    logged, at its latest step.
    """

    def __init__(self, queue: Queue, name: str = "OutfeedCallback", *, run: Run | None = None) -> None:
        self.name = name
        self._queue = queue
        self._run = run

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """`epoch` counts from 0, and is printed counting from 1."""
        lines = ["", self.name]
        tensors = self._queue.dequeue() if self._queue.enqueued else {}
        arrays = {printable(name): to_array(tensor) for name, tensor in tensors.items()}
        if arrays:
            width = max(map(len, arrays)) + 5
            lines += [f"key: {name} shape: {array.shape}" for name, array in arrays.items()]
            lines.append(f"Epoch {epoch + 1} - Summary Stats")
            lines.append(_row("Index", "Name", width, ("Mean", "Std", "Minimum", "Maximum", "NaNs", "infs")))
            lines += [_row(index, name, width, _statistics(arrays[name])) for index, name in enumerate(arrays)]
        else:
            lines.append("No data enqueued")
        print("\n".join(lines), flush=True)
        if self._run is not None:
            for name, tensor in tensors.items():
                self._run.log_tensor(name, tensor, self._run._writer.latest_step, epoch=epoch)


def _statistics(array: Array) -> list[str]:
    values = array.to_float64()
    with np.errstate(all="ignore"):
        numbers = [values.mean(), values.std(), values.min(), values.max()] if values.size else [np.nan] * 4
    return [*(f"{number:f}" for number in numbers), str(np.isnan(values).any()), str(np.isinf(values).any())]


def _row(index: int | str, name: str, name_width: int, cells: Sequence[str]) -> str:
    widths = (5, name_width, 12, 12, 12, 12, 7, 7)
    return " ".join(f"{cell:<{width}}" for cell, width in zip((index, name, *cells), widths, strict=True))
