"""Checks of the arguments that many methods take. Each raises a ValueError that says what is wrong."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

_MAX_NAME_BYTES = 1024


def listed(items: str | Iterable[Any]) -> list[Any]:
    """One text stands for a list of it."""
    return [items] if isinstance(items, str) else list(items)


def check_name(name: Any) -> str:
    """Whole numbers, such as the classes in a dict of accuracies, are names too."""
    text = str(name) if hasattr(name, "__index__") else name
    if not isinstance(text, str) or not text:
        raise ValueError("a name must be text, and not empty")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise ValueError("the name is not valid Unicode") from None
    if size > _MAX_NAME_BYTES:
        raise ValueError(f"the name has {size} bytes, and the limit is {_MAX_NAME_BYTES}")
    return text


def check_integer(value: Any, argument: str, lowest: int = -(2**63)) -> int:
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if not isinstance(number, int) or not lowest <= number < 2**63:
        raise ValueError(f"{argument} is {value!r}, not a 64-bit whole number{' of 0 or more' if lowest == 0 else ''}")
    return int(number)


def check_count(value: Any, argument: str, lowest: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < lowest:
        raise ValueError(f"{argument} is {value!r}; give an int, {lowest} or more")
    return int(value)
