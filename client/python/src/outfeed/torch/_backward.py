"""A call at the very end of a backward pass, when the gradients have been reduced and not yet clipped."""

from __future__ import annotations

from collections.abc import Callable

import torch

from outfeed.torch._model.hooks import hidden


class AfterBackward:
    def __init__(self) -> None:
        self._task = -1

    def request(self, action: Callable[[], None]) -> None:
        """Call it from a hook. Only the first request of a pass counts."""
        if (task := torch._C._current_graph_task_id()) not in (-1, self._task):
            self._task = task
            # DDP and FSDP finish in callbacks too, and one that a callback adds runs after all of those.
            _queue(lambda: _queue(lambda: self._finish(action)))

    def _finish(self, action: Callable[[], None]) -> None:
        self._task = -1
        if (outer := torch._C._current_autograd_node()) is None:
            hidden(action)
        else:  # Reentrant checkpointing runs a backward pass inside a node of another.
            outer.register_hook(lambda *_: self.request(action))


def _queue(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)
