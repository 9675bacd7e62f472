"""The default process group of `torch.distributed`, if the job has one. This never imports PyTorch."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

_inherited: Any = None  # The group of the process that this one was forked from.
_watching = False


def _module() -> Any:
    return sys.modules.get("torch.distributed.distributed_c10d")


def _group() -> Any:
    with contextlib.suppress(AttributeError):  # It is not imported, or only in part.
        return _module().GroupMember.WORLD


def place(*, inherited: bool) -> tuple[int, int] | None:
    """The rank and world size. A group that a fork has copied counts only with `inherited`."""
    group = _group()
    if group is None or (group is _inherited and not inherited):
        return None
    return group.rank(), group.size()


def watch(on_change: Callable[[], None]) -> None:
    """From when PyTorch is imported and this is called, `init_process_group` calls `on_change`, which must not raise.

    Polling alone would miss a group that lives briefly.
    """
    global _watching
    if _watching or (update := getattr(_module(), "_update_default_pg", None)) is None:
        return
    _watching = True

    @functools.wraps(update)
    def update_and_tell(*arguments: Any, **options: Any) -> Any:
        result = update(*arguments, **options)
        on_change()
        return result

    _module()._update_default_pg = update_and_tell


def _after_fork() -> None:
    global _inherited
    _inherited = _group()


os.register_at_fork(after_in_child=_after_fork)
