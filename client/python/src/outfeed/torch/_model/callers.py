"""Finds the objects that are calling a hook. A model has no link to its wrappers, nor an optimizer to its scaler."""

from __future__ import annotations

import inspect
from collections.abc import Container
from typing import Any


def callers(methods: Container[str]) -> list[Any]:
    """The `self` of each running method of PyTorch or DeepSpeed that has one of these names, innermost first."""
    found, frame = [], inspect.currentframe()
    while frame is not None:
        # Reading a frame's variables keeps them alive for as long as it runs, so the job's own are left alone.
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name in methods and package in ("torch", "deepspeed"):
            found.append(frame.f_locals.get("self"))
        frame = frame.f_back
    return found
