"""Finds the objects that are calling a hook. A model has no link to its wrappers, nor an optimizer to its scaler."""

from __future__ import annotations

import gc
import inspect
import math
import weakref
from collections.abc import Container
from typing import Any


def callers(methods: Container[str], most: float = math.inf) -> list[Any]:
    """The `self` of each running method of PyTorch or DeepSpeed that has one of these names, innermost first."""
    found: list[Any] = []
    frame = inspect.currentframe()
    while frame is not None and len(found) < most:
        # Reading a frame's variables keeps them alive for as long as it runs, so the job's own are left alone.
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name in methods and package in ("torch", "deepspeed"):
            found.append(frame.f_locals.get("self"))
        frame = frame.f_back
    return found


def instances_of(kind: type) -> list[weakref.ref[Any]]:
    """All that the process has, also of subclasses. It costs what one full garbage collection does."""
    kinds = [kind]
    for known in kinds:
        kinds += type.__subclasses__(known)
    return [weakref.ref(found) for found in gc.get_referrers(*kinds) if type(found) in kinds]
