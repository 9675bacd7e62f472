"""`Client`: reads what was logged, and manages runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from outfeed._base.api import Enum
from outfeed._base.arguments import listed
from outfeed._base.errors import InvalidArgumentError, NotFoundError
from outfeed._decoding.client import DecodingClient
from outfeed._reading import replies
from outfeed._reading.results import (
    Attempt,
    Averages,
    Bucket,
    Chart,
    CtcExamples,
    DeletedRun,
    History,
    Point,
    RunDetails,
    RunInfo,
    Series,
    TensorStats,
    TensorSummary,
)
from outfeed._reading.selection import Named, Range, name_of, selection
from outfeed._reading.watchdog import WatchdogClient
from outfeed._transport.connection import Connection

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_TAIL_WAIT_SECONDS = 2


def _choice(enum: Enum, name: str, argument: str) -> int:
    try:
        return enum.number(name, argument)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None


def _deletion(run: str | Named) -> dict[str, Any]:
    return {"run": name_of(run), "id": run.id if isinstance(run, DeletedRun) else None}


class Client(DecodingClient, WatchdogClient):
    """Queries a server, from any thread. Failures raise subclasses of `outfeed.Error`.

        client = outfeed.Client()
        for run in client.runs(project="speech"):
            print(run.name, run.state, client.average(run, last=100))

    `server` and `token` default to OUTFEED_SERVER and OUTFEED_TOKEN. `timeout` is in seconds, for each call. A run is
    given by its name, or as a `Run` or `RunInfo`. Queries of points leave out those that a restart superseded, unless
    `attempt` is given, and also take `first_step`, `last_step`, `since` and `until`.
    """

    def __init__(self, server: str | None = None, *, token: str | None = None, timeout: float | None = 300) -> None:
        self._connection = Connection(server, token, timeout)

    def runs(
        self,
        project: str | None = None,
        *,
        pattern: str | None = None,
        state: str | Iterable[str] = (),
        tags: str | Iterable[str] = (),
        config: Mapping[str, Any] | None = None,
    ) -> list[RunInfo]:
        """The runs that meet every condition, by name. `pattern` may hold * and ?, and a `config` key dots."""
        pages = self._connection.pages(
            "ListRuns",
            project=project,
            name_pattern=pattern,
            states=[_choice(replies.RUN_STATE, name, "state") for name in listed(state)],
            tags=listed(tags),
            config={key: json.dumps(value, default=str) for key, value in (config or {}).items()},
        )
        return [replies.run_info(run) for page in pages for run in page.runs]

    def run(self, run: str | Named) -> RunDetails:
        """One run with its attempts, their ranks, and whatever was dropped or rejected."""
        return replies.run_details(self._connection.call("GetRun", run=name_of(run)))

    def attempts(self, run: str | Named) -> list[Attempt]:
        """The launches of the job, oldest first, with those of earlier runs of the name."""
        return self.run(run).attempts

    def series(self, run: str | Named, *, kind: str = "scalar", pattern: str | None = None) -> list[Series]:
        """The "scalar" or "tensor" series, in first-logged order."""
        number = _choice(replies.SERIES_KIND, kind, "kind")
        reply = self._connection.call("ListSeries", run=name_of(run), kind=number, name_pattern=pattern)
        return [replies.series(entry) for entry in reply.series]

    def history(
        self,
        run: str | Named,
        name: str,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        *,
        epoch: int | None = None,
        **within: Unpack[Range],
    ) -> History:
        """Every point of one series, never sampled."""
        pages = self._connection.pages(
            "GetHistory", run=name_of(run), name=name, selection=selection(rank, attempt, epoch, within)
        )
        return replies.history(name, list(pages))

    def average(
        self,
        run: str | Named,
        last: int = 0,
        *,
        rules: Mapping[str, str] | None = None,
        include_system: bool = False,
        include_cleared: bool = False,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        epoch: int | None = None,
        **within: Unpack[Range],
    ) -> Averages:
        """For each name, the count-weighted mean of each rank's `last` points; 0 means all.

        A name with the word "time" gives its last value instead, and otherwise one with the word "image" is skipped.
        `rules` overrides that for the names it maps to "mean", "last" or "skip".
        """
        if last < 0:
            raise InvalidArgumentError(f"last is {last}; give the number of points, or 0 for all")
        reply = self._connection.call(
            "GetAverage",
            run=name_of(run),
            last=last,
            rules={
                name: _choice(replies.AVERAGE_RULE, rule, f"rules[{name!r}]") for name, rule in (rules or {}).items()
            },
            include_system=include_system,
            include_cleared=include_cleared,
            selection=selection(rank, attempt, epoch, within),
        )
        return replies.averages(reply)

    def clear_average(self, run: str | Named) -> None:
        """Later averages take in only what is acknowledged from now on. No history is deleted."""
        self._connection.call("ClearAverage", run=name_of(run))

    def chart(
        self,
        run: str | Named,
        name: str,
        buckets: int = 1000,
        *,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        epoch: int | None = None,
        **within: Unpack[Range],
    ) -> list[Bucket]:
        """A series in at most so many buckets of steps, each exact, so that no spike is hidden."""
        if found := self.charts([run], [name], buckets, rank=rank, attempt=attempt, epoch=epoch, **within):
            return found[0].buckets
        if any(series.name == name for series in self.series(run)):
            return []
        raise NotFoundError(f"run {name_of(run)!r} has no series {name!r}; series() lists those it has")

    def charts(
        self,
        runs: str | Named | Iterable[str | Named],
        names: str | Iterable[str],
        buckets: int = 1000,
        *,
        split_by_rank: bool = False,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        epoch: int | None = None,
        **within: Unpack[Range],
    ) -> list[Chart]:
        """Each of `names` for each of `runs` that has it, in one call."""
        reply = self._connection.call(
            "GetCharts",
            runs=[name_of(run) for run in (listed(runs) if isinstance(runs, Iterable) else [runs])],
            names=listed(names),
            buckets=buckets,
            split_by_rank=split_by_rank,
            selection=selection(rank, attempt, epoch, within),
        )
        return [replies.chart(chart) for chart in reply.charts]

    def tensor_stats(
        self,
        run: str | Named,
        step: int | None = None,
        epoch: int | None = None,
        rank: int | None = None,
        *,
        attempt: str | Attempt | None = None,
        pattern: str | None = None,
        histograms: bool = True,
        **within: Unpack[Range],
    ) -> dict[str, TensorStats]:
        """Each tensor's summaries, merged over the steps and ranks chosen. `quantile` needs the `histograms`."""
        if step is not None:
            within.update({"first_step": step, "last_step": step})
        reply = self._connection.call(
            "GetTensorStats",
            run=name_of(run),
            name_pattern=pattern,
            include_histograms=histograms,
            selection=selection(rank, attempt, epoch, within),
        )
        return {stats.name: replies.tensor_stats(stats) for stats in reply.tensors}

    def tensor_charts(
        self,
        run: str | Named,
        names: str | Iterable[str] = (),
        buckets: int = 100,
        *,
        pattern: str | None = None,
        histograms: bool = False,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        epoch: int | None = None,
        **within: Unpack[Range],
    ) -> dict[str, list[TensorSummary]]:
        """The summaries of these tensors, or else of all that match `pattern`, in buckets of steps."""
        reply = self._connection.call(
            "GetTensorCharts",
            run=name_of(run),
            names=listed(names),
            name_pattern=pattern,
            buckets=buckets,
            include_histograms=histograms,
            selection=selection(rank, attempt, epoch, within),
        )
        return {chart.name: [replies.tensor_summary(bucket) for bucket in chart.buckets] for chart in reply.charts}

    def ctc_examples(
        self,
        run: str | Named,
        name: str,
        step: int | None = None,
        *,
        limit: int = 20,
        rank: int | None = None,
        attempt: str | Attempt | None = None,
        epoch: int | None = None,
    ) -> CtcExamples:
        """The worst decodings of what `Run.log_ctc` logged under `name`, at `step` or else the highest."""
        chosen = selection(rank, attempt, epoch, {"first_step": step, "last_step": step})
        reply = self._connection.call("GetCtcExamples", run=name_of(run), name=name, limit=limit, selection=chosen)
        return replies.ctc_examples(reply)

    def tail(
        self, run: str | Named, names: str | Iterable[str] = (), *, last: int | None = 10, follow: bool = True
    ) -> Iterator[Point]:
        """Yields the `last` points of each name (all if None) and then, with `follow`, new ones while the run runs.

        `names` may hold * and ?. By default they are all but those under "system/".
        """
        fields = {"run": name_of(run), "name_patterns": listed(names)}
        reply = self._connection.call("Tail", **fields, last=last, from_start=last is None)
        was_running = False
        while True:
            yield from replies.tail_points(reply)
            # One more call after the run has ended, for what it logged while that reply was being made.
            if not (reply.more or (follow and (reply.running or was_running))):
                return
            was_running = reply.running
            wait = _TAIL_WAIT_SECONDS if reply.running else 0
            timeout = self._connection.timeout and self._connection.timeout + wait
            reply = self._connection.call("Tail", timeout, **fields, cursor=reply.cursor, wait_ms=1000 * wait)

    def stop(self, run: str | Named, reason: str = "") -> None:
        """Sets `should_stop` in the run's jobs. The request holds through restarts until `clear_stop`."""
        self._connection.call("StopRun", run=name_of(run), reason=reason)

    def clear_stop(self, run: str | Named) -> None:
        self._connection.call("StopRun", run=name_of(run), clear=True)

    def rename(self, run: str | Named, new_name: str) -> None:
        """Jobs that are logging to the run follow it."""
        self._connection.call("RenameRun", run=name_of(run), new_name=new_name)

    def delete(self, run: str | Named, *, purge: bool = False) -> None:
        """`undelete` brings the run back for some days, unless it is purged or the server needs the room."""
        self._connection.call("DeleteRun", run=name_of(run), purge=purge)

    def deleted_runs(self, project: str | None = None) -> list[DeletedRun]:
        """The deleted runs and undone imports that can be brought back, in the order in which they were deleted."""
        pages = self._connection.pages("ListDeletedRuns", project=project)
        return [replies.deleted_run(run) for page in pages for run in page.runs]

    def undelete(self, run: str | Named, *, new_name: str | None = None) -> str:
        """Brings back one of `deleted_runs`, or the run of that name that was deleted last. Returns its name.

        If another run has taken the name, give `new_name`.
        """
        return str(self._connection.call("UndeleteRun", **_deletion(run), new_name=new_name).run)

    def purge(self, run: str | Named) -> None:
        """Erases a deleted run for good, given as for `undelete`. Neither its jobs nor their spools bring it back."""
        self._connection.call("PurgeRun", **_deletion(run))

    def undo_import(self, run: str | Named, import_id: str | None = None) -> DeletedRun:
        """Leaves the run as it was before an `outfeed import`: by default, its latest."""
        return replies.deleted_run(self._connection.call("UndoImport", run=name_of(run), import_id=import_id).deleted)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
