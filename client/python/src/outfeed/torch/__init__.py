"""Outfeed for PyTorch: `watch` records what goes on inside a model, and `should_stop` ends all ranks together."""

from outfeed.torch._stop import should_stop
from outfeed.torch._watcher import Watcher, watch

__all__ = ["Watcher", "should_stop", "watch"]
