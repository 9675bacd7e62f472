"""Reaches into a trainer for what it shows no callback, for as long as it trains."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def caller(kind: type[T]) -> T | None:
    """The innermost object of this type that has a method running in this thread."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(found := frame.f_locals.get("self"), kind):
            return found
    return None


class Patches:
    """Wraps methods of single objects, never of classes."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, str, bool, _Wrapped]] = []

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Calls of the method, if there is one, become `wrapper(method, ...)`."""
        if callable(method := getattr(owner, name, None)):
            wrapped = _Wrapped(method, wrapper)
            self._made.append((owner, name, name in vars(owner), wrapped))
            setattr(owner, name, wrapped)

    def undo(self) -> None:
        while self._made:
            owner, name, was_its_own, wrapped = self._made.pop()
            wrapped.wrapper = None  # For one that someone else has wrapped in turn, and so has to stay.
            if vars(owner).get(name) is wrapped:
                setattr(owner, name, wrapped.__wrapped__) if was_its_own else delattr(owner, name)


class _Wrapped:
    def __init__(self, method: Callable[..., Any], wrapper: Callable[..., Any]) -> None:
        self.__wrapped__ = method
        self.wrapper: Callable[..., Any] | None = wrapper

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self.wrapper is None:
            return self.__wrapped__(*arguments, **keywords)
        return self.wrapper(self.__wrapped__, *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self.__wrapped__,)  # A copy or a pickle has the plain method.
