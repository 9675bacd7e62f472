"""Tells a framework's objects without importing it: if a value belongs to one, that is already loaded."""

from __future__ import annotations

import sys
from typing import Any


def is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensorflow(value: Any) -> bool:
    return any(is_a(value, "tensorflow", name) for name in ("Tensor", "Variable", "IndexedSlices", "SparseTensor"))
