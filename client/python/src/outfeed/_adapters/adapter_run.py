"""The run behind a framework's callback."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from outfeed._logging.endings.outcome import Ending
from outfeed._logging.identity import check_run_name
from outfeed._run import Run

_CUT_SHORT = "the training did not reach its end: the job caught an exception from it, or exited"
_MAX_BASELINES = 4

# Side jobs that evaluated a model at step 0. Each stays open, since how it ends says which run it belongs to.
_baselines: dict[AdapterRun, Run] = {}


@contextlib.contextmanager
def harmless(run: Run | None, what: str) -> Iterator[None]:
    """For all that reads the job's objects. It must hold no collective, which the other ranks would be left in."""
    try:
        yield
    except Exception as error:
        if run is not None:
            run._writer.warner.once(("adapter", what), f"the adapter left out {what}: {error!r}")


class AdapterRun:
    """A run that the user opened and will close, or a name to open once the trainer knows its rank and step.

    Either way it does not end as finished unless the training that began last has reached its end.
    """

    def __init__(self, run: Run | str, options: Mapping[str, Any]) -> None:
        if isinstance(run, Run):
            if options:
                raise TypeError(f"{', '.join(options)} cannot be set for a run that is open; give them to outfeed.Run")
        else:
            check_run_name(run)
            inspect.signature(Run).bind(run, **options)  # A misspelt option is refused now, not after the set-up.
        self.name = run if isinstance(run, str) else run.name
        self.current = run if isinstance(run, Run) else None
        self.training = False
        self._owned = isinstance(run, str)
        self._options = dict(options)

    def begin_training(self, resume_step: int, rank: int | None = None, world_size: int = 1) -> Run:
        """Starts an attempt that hides what earlier ones logged from `resume_step` on."""
        self.end()
        if (baseline := _baselines.pop(self, None)) is not None:
            baseline._ending_tracker.unfinished = Ending(
                "replaced"
            )  # So it is of the launch that this process opens next.
            baseline.close(error=None)
        run = self._open(rank, world_size, resume_step=resume_step)
        self.training, run._ending_tracker.unfinished = True, Ending("failed", _CUT_SHORT)
        return run

    def training_reached_end(self) -> None:
        if self.training and self.current is not None:
            self.current._ending_tracker.unfinished = None

    def ensure(self, rank: int | None = None, world_size: int = 1) -> Run:
        """Outside training it opens a side job, so that an evaluation neither hides anything nor changes the state."""
        self.current = self.current or _baselines.pop(self, None)
        return self._open(rank, world_size, side_job=True)

    def end(self, error: BaseException | None = None, *, untrained: bool = False) -> None:
        """Ends the training or the evaluation, and closes the run unless it is the user's.

        The evaluation of an `untrained` model goes to the training that begins next here, if one does.
        """
        if untrained and self._owned and self.current is not None and not self.training:
            self.current.flush()
            _baselines[self], self.current = self.current, None
            if len(_baselines) > _MAX_BASELINES:
                _baselines.pop(next(iter(_baselines))).close(error=None)
        if self.training and self.current is not None and error is not None:
            self.current._ending_tracker.note_training_error(error)
        self.training = False
        if self._owned and self.current is not None:
            self.current.close(error=error)
            self.current = None

    def _open(self, rank: int | None, world_size: int, **found: Any) -> Run:
        if self.current is None:
            if world_size > 1:  # A lone trainer may still be one of a launcher's ranks.
                found.update(rank=rank, world_size=world_size)
            self.current = Run(self.name, **{**found, **self._options})
        return self.current

    def add_config(self, config: Mapping[str, Any]) -> None:
        """Logs what the framework says of the job, on one rank, and then the user's own config over it."""
        if self.current is not None and self.current.rank == 0:
            self.current.update_config(config)
            if self._options.get("config") is not None:
                self.current.update_config(self._options["config"])
