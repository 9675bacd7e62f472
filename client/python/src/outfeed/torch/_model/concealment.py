"""Keeps hooks out of a module's copies and pickles, and away from TorchScript, which would try to compile them."""

from __future__ import annotations

import copy
import weakref
from collections import OrderedDict
from typing import Any

from torch.utils.hooks import RemovableHandle


class _Concealed:
    """Calling a module reads its hooks with `items`, while TorchScript and quantization read them with `values`.

    The methods are set on the dict itself. It cannot give way to a subclass, since other hooks' handles point to it.
    """

    def __init__(self, hooks: Any) -> None:
        self.keys: set[int] = set()
        self._hooks = weakref.proxy(hooks)
        vars(hooks).update(concealed=self, values=self._values, __reduce_ex__=self._reduce)

    def _others(self) -> OrderedDict[int, Any]:
        return OrderedDict((key, hook) for key, hook in self._hooks.items() if key not in self.keys)

    def _values(self) -> Any:
        return self._others().values()

    def _reduce(self, protocol: int) -> Any:
        return self._others().__reduce_ex__(protocol)


def unconcealed_copy(container: Any) -> Any:
    """A shallow copy. That of a module's hooks lacks the watcher's."""
    concealed = getattr(container, "__dict__", {}).get("concealed")
    return concealed._others() if isinstance(concealed, _Concealed) else copy.copy(container)


class ConcealedHook:
    def __init__(self, handle: RemovableHandle) -> None:
        self._handle = handle
        self._paused: Any = None
        for hooks in self._dicts():
            (vars(hooks).get("concealed") or _Concealed(hooks)).keys.add(handle.id)

    def run_last(self) -> None:
        for hooks in self._dicts():
            if self._handle.id in hooks and next(reversed(hooks)) != self._handle.id:
                hooks[self._handle.id] = hooks.pop(self._handle.id)

    def pause(self, is_paused: bool) -> None:
        """A module with no hook at all is called more quickly. Among the job's own, it keeps its place."""
        hooks: Any = self._handle.hooks_dict_ref()
        if is_paused and hooks is not None and self._handle.id in hooks and hooks.keys() <= hooks.concealed.keys:
            self._paused = hooks.pop(self._handle.id)
        elif not is_paused and self._paused is not None and hooks is not None:
            hooks[self._handle.id], self._paused = self._paused, None

    def remove(self) -> None:
        self._handle.remove()
        for hooks in self._dicts():
            hooks.concealed.keys.discard(self._handle.id)
            if not hooks.concealed.keys:
                vars(hooks).clear()

    def _dicts(self) -> list[Any]:
        found = (reference() for reference in (self._handle.hooks_dict_ref, *self._handle.extra_dict_ref))
        return [hooks for hooks in found if hooks is not None]
