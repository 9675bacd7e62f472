"""Snapshots of the numbers that a job passes in."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from outfeed._base.arrays import Array, DeviceArray, is_on_host, snapshot, to_array
from outfeed._base.warner import Warner

# These cannot change once they have been logged, so they need no snapshot.
PLAIN_TYPES = frozenset(
    {float, int, bool, np.bool_, np.float16, np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64}
)

_MAX_DEPTH = 32

Number = int | float | DeviceArray


def take_number(value: Any) -> Number:
    """A number that stays as it is now. One on a device is read later, with `read_number`."""
    if type(value) in (float, int):
        return value  # type: ignore[no-any-return]
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) or type(value).__name__ == "Decimal":
        return float(value)
    if is_on_host(value):
        if type(value).__module__ == "torch" and value.ndim == 0 and not value.is_complex():
            return value.item()  # type: ignore[no-any-return]
        _check_single(getattr(value, "shape", ()))
        return _only_element(to_array(value))
    _check_single(value.shape)
    taken = snapshot(value)
    return taken if isinstance(taken, DeviceArray) else _only_element(taken)


def read_number(value: Any) -> Any:
    return _only_element(value.fetch()) if isinstance(value, DeviceArray) else value


def _check_single(shape: Any) -> None:
    if any(size != 1 for size in shape):
        raise ValueError(f"its shape is {tuple(shape)}, not one number; use log_tensor for tensors")


def _only_element(array: Array) -> int | float:
    _check_single(array.shape)
    return int(array.data.item()) if "int" in array.dtype else float(array.to_float64().item())


def take_values(values: Any, warner: Warner) -> dict[Any, Number]:
    """Flattens nested dicts into names like "train/loss", and leaves out with a warning what is no number."""
    taken = {}
    for name, value in _leaves(values, "", 0):
        try:
            taken[name] = take_number(value)
        except Exception as error:
            warner.skipped(name, error)
    return taken


def _leaves(values: Any, prefix: str, depth: int) -> Iterator[tuple[Any, Any]]:
    for key, value in list(values.items()):
        name = f"{prefix}{key}" if prefix else key
        if type(value) not in PLAIN_TYPES and isinstance(value, Mapping) and value is not values and depth < _MAX_DEPTH:
            yield from _leaves(value, f"{name}/", depth + 1)
        else:
            yield name, value


def may_be_loss(name: object) -> bool:
    """Wider than the server's test, since taking something else for a loss costs only a closer look."""
    return "loss" in str(name).lower()
