"""Puts back what a second run of a pass or an update does to Python's objects, such as a list that a hook fills."""

from __future__ import annotations

import collections
import contextlib
import functools
import queue
import random
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from outfeed._base.stacks import package_of

_MAX_OBJECTS = 200_000
_ITEMS_FOLLOWED = 256
_MAX_ARRAY_BYTES = 1 << 20
_PLAIN = (str, bytes, int, float, bool, type(None))
# What holds one of these may be changed by another thread meanwhile, and that must not be undone.
_SHARED = (threading.Thread, threading.Condition, threading.Event, queue.Queue, type(threading.Lock()))


def _package_of(kind: type) -> str:
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    return "" if module is None or kind.__module__ == "__main__" else "python" if file is None else package_of(file)


class PythonState:
    """It follows containers, closures, and the job's own objects and functions with the globals that those name.

    Objects count as the job's own too if their class is from the package of a root's.

    Attributes:
        has_drawn: whether a random generator among them had to be put back.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.has_drawn = False
        self._undo: list[Callable[[], None]] = []
        waiting = collections.deque(roots)
        self._own = {"", *(_package_of(type(root)) for root in waiting)} - {"python", "torch"}
        seen: dict[int, Any] = {}
        while waiting and len(seen) < _MAX_OBJECTS:
            if type(value := waiting.popleft()) not in _PLAIN and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend(self._keep(value))

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _keep(self, value: Any) -> Iterable[Any]:
        """Returns what it leads to."""
        if isinstance(value, dict | list | set | collections.deque):
            items = list(dict.items(value) if isinstance(value, dict) else value)
            self._undo.append(functools.partial(_refill, value, items))
            return [item for _, item in items[:_ITEMS_FOLLOWED]] if isinstance(value, dict) else items[:_ITEMS_FOLLOWED]
        if isinstance(value, tuple):
            return value[:_ITEMS_FOLLOWED]
        if isinstance(value, np.ndarray) and value.flags.writeable and value.nbytes <= _MAX_ARRAY_BYTES:
            self._undo.append(functools.partial(np.copyto, value, value.copy()))
        elif isinstance(value, np.random.Generator):
            bits = value.bit_generator
            self._keep_stream(lambda: bits.state, functools.partial(setattr, bits, "state"))
        elif isinstance(value, np.random.RandomState):
            self._keep_stream(value.get_state, value.set_state)
        elif type(value) is random.Random:
            self._keep_stream(value.getstate, value.setstate)
        elif isinstance(value, types.FunctionType):
            return self._keep_variables(value)
        elif isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        elif isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        elif isinstance(value, type):
            return list(vars(value).values()) if _package_of(value) in self._own else ()
        elif isinstance(value, types.SimpleNamespace) or _package_of(type(value)) in self._own:
            attributes = getattr(value, "__dict__", {})
            return (
                ()
                if any(isinstance(one, _SHARED) for one in attributes.values())
                else (attributes, *type(value).__mro__)
            )
        return ()

    def _keep_stream(self, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        state = read()

        def undo() -> None:
            self.has_drawn |= repr(read()) != repr(state)
            write(state)

        self._undo.append(undo)

    def _keep_variables(self, function: types.FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is empty.
                self._undo.append(functools.partial(setattr, cell, "cell_contents", value := cell.cell_contents))
                yield value
        if not package_of(function.__code__.co_filename):
            yield function.__defaults__
            names = function.__globals__
            known = {name: names[name] for name in _names_in(function.__code__) if name in names}
            self._undo.append(functools.partial(names.update, known))
            yield from known.values()


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


def _refill(container: Any, items: list[Any]) -> None:
    if isinstance(container, dict):
        if [(key, id(one)) for key, one in dict.items(container)] == [(key, id(one)) for key, one in items]:
            return
        kind: Any = collections.OrderedDict if isinstance(container, collections.OrderedDict) else dict
        kind.clear(container)
        for key, one in items:
            kind.__setitem__(container, key, one)
    elif list(map(id, container)) != list(map(id, items)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
