"""Ranks that no wrapper joins may hold copies, stages or different models, so their records are kept apart."""

from __future__ import annotations

from outfeed._run import Run
from outfeed.torch._model.layouts import own_rank, world_size
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Parameters

_MAX_SERIES = 50_000  # Half of what a server allows a run by default.
_SERIES_EACH = 6  # At most, of a weight or of a module with one output: summaries, probes and the update ratio.


class Group:
    """The ranks that are known to hold one model with this one. It outlasts the process group."""

    def __init__(self, run: Run, modules: Modules, parameters: Parameters) -> None:
        self._run = run
        self._modules = modules
        self._parameters = parameters
        self._rank, self._world_size = 0, 1
        self.update()

    def update(self) -> None:
        if world_size() > 1:
            self._rank, self._world_size = own_rank(), world_size()

    @property
    def size(self) -> int:
        return len(self._parameters.layout.holders)

    @property
    def all_ranks(self) -> int:
        """A job may have more than its process group has, as under MPI."""
        return max(self._world_size, self._run.world_size or 1)

    @property
    def is_apart(self) -> bool:
        return self.size < self.all_ranks

    @property
    def prefix(self) -> str | None:
        """Of its series' names. None if those of the groups before it could fill the run."""
        if not self.is_apart:
            return ""
        first = min(self._parameters.layout.holders)
        if self.all_ranks > self._world_size:
            first += self._run.rank - self._rank
        series = _SERIES_EACH * (len(self._modules.by_id) + len(self._parameters.weights))
        return f"rank{first}/" if min(first, self.all_ranks // self.size - 1) * series <= _MAX_SERIES else None
