"""Batches and outputs: tensors in dicts, tuples, lists and dataclasses, to any depth."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any


def leaves(nest: Any, path: str = "") -> list[tuple[str, Any]]:
    """Each value that is no container, with a path such as ".hidden.0"."""
    if isinstance(nest, Mapping):
        children = list(nest.items())
    elif isinstance(nest, tuple | list):
        children = list(zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True))
    elif _is_dataclass(nest):
        children = [(name, getattr(nest, name, None)) for name in nest.__dataclass_fields__]
    else:
        return [(path, nest)]
    return [leaf for key, child in children for leaf in leaves(child, f"{path}.{key}")]


def map_leaves(function: Callable[[str, Any], Any], nest: Any, path: str = "") -> Any:
    """Containers of the same types, holding `function(path, leaf)`."""
    if isinstance(nest, Mapping):
        mapped = {key: map_leaves(function, child, f"{path}.{key}") for key, child in nest.items()}
        if not isinstance(nest, MutableMapping):
            return type(nest)(mapped)  # type: ignore[call-arg]
        result = copy.copy(nest)  # Keeps what a constructor would need, such as a defaultdict's factory.
        for key, child in mapped.items():
            result[key] = child
        return result
    if isinstance(nest, tuple | list):
        children = [map_leaves(function, child, f"{path}.{index}") for index, child in enumerate(nest)]
        return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)
    if _is_dataclass(nest):
        names = [field.name for field in dataclasses.fields(nest) if field.init]
        return dataclasses.replace(nest, **{n: map_leaves(function, getattr(nest, n), f"{path}.{n}") for n in names})
    return function(path, nest)


def first_tensor(nest: Any) -> Any:
    """Of any framework, or None."""
    return next((leaf for _, leaf in leaves(nest) if hasattr(leaf, "shape")), None)


def row_count(batch: Any) -> int | None:
    """The first dimension of the first tensor that has one."""
    with contextlib.suppress(Exception):  # A batch may be anything, such as a nested tensor, which has no shape.
        return next(int(leaf.shape[0]) for _, leaf in leaves(batch) if len(getattr(leaf, "shape", ())))
    return None


def _is_dataclass(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__")
