"""`make_graphed_callables` refuses a module that has hooks, and its trial passes are no training."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch


@functools.cache
def around_graphing(context: Callable[[], AbstractContextManager[None]]) -> None:
    """From now on it runs in this context. The function is changed in place, since the job may have imported it."""
    function = inspect.unwrap(torch.cuda.graphs.make_graphed_callables)
    if function.__closure__ is not None:  # Its code cannot be exchanged.
        return
    original = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def graph(*arguments: Any, _context: Any, _original: Any, **keywords: Any) -> Any:
        with _context():
            return _original(*arguments, **keywords)

    function.__signature__ = inspect.signature(function)
    function.__code__, function.__defaults__ = graph.__code__, None
    function.__kwdefaults__ = {"_context": context, "_original": original}
