"""Turns the server's replies into results."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outfeed._base.api import BINS_PER_OCTAVE, DTYPE, ROLE, Enum, from_message, optional
from outfeed._reading import results

AVERAGE_RULE = Enum("AverageRule")
RUN_STATE = Enum("RunState")
SERIES_KIND = Enum("SeriesKind")
_EDIT_KIND = Enum("EditKind")

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def to_datetime(milliseconds: int) -> datetime:
    return UNIX_EPOCH + timedelta(milliseconds=milliseconds)


def run_info(run: Any) -> results.RunInfo:
    return from_message(
        results.RunInfo,
        run,
        state=RUN_STATE.name(run.state),
        config=json.loads(run.config_json or "{}"),
        tags=list(run.tags),
        created=to_datetime(run.created_time_ms),
        updated=to_datetime(run.updated_time_ms),
        stop_reason=run.stop.reason if run.HasField("stop") else None,
    )


def deleted_run(run: Any) -> results.DeletedRun:
    return from_message(
        results.DeletedRun,
        run,
        deleted=to_datetime(run.deleted_time_ms),
        expires=to_datetime(run.expires_time_ms),
        import_id=run.import_id or None,
    )


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _attempts(attempts: Sequence[Any]) -> Iterator[results.Attempt]:
    config_json = ""
    for attempt in attempts:
        config_json = attempt.config_json if attempt.HasField("config_json") else config_json
        yield _attempt(attempt, config_json)


def _attempt(attempt: Any, config_json: str) -> results.Attempt:
    return from_message(
        results.Attempt,
        attempt,
        started=to_datetime(attempt.start_time_ms),
        resume_step=optional(attempt, "resume_step"),
        state=RUN_STATE.name(attempt.state),
        ranks=[_rank_status(rank) for rank in attempt.ranks],
        config=json.loads(config_json or "{}"),
        config_changes=[
            results.ConfigChange(key=change.key, before=_json_or_text(change.before), after=_json_or_text(change.after))
            for change in attempt.config_changes
        ],
        failed_rank=optional(attempt, "failed_rank"),
        failure=attempt.failure if attempt.HasField("failed_rank") else None,
    )


def _rank_status(rank: Any) -> results.RankStatus:
    last_seen = to_datetime(rank.last_seen_time_ms)
    return from_message(results.RankStatus, rank, state=RUN_STATE.name(rank.state), last_seen=last_seen)


def run_details(reply: Any) -> results.RunDetails:
    gaps = [
        from_message(results.Gap, gap, attempt=gap.attempt_id, first_batch=gap.first_number, last_batch=gap.last_number)
        for gap in reply.gaps
    ]
    attempts = list(_attempts(reply.attempts))
    return from_message(results.RunDetails, reply, **vars(run_info(reply.run)), attempts=attempts, gaps=gaps)


def series(entry: Any) -> results.Series:
    # A run may list tens of thousands, so this spares even the loop of `from_message`.
    made = object.__new__(results.Series)
    fields = vars(made)
    fields["name"], fields["kind"], fields["count"] = entry.name, SERIES_KIND.name(entry.kind), entry.count
    fields["first_step"], fields["last_step"] = entry.first_step, entry.last_step
    return made


def _array(values: Sequence[Any], dtype: Any) -> NDArray[Any]:
    return np.fromiter(values, dtype, len(values))


def history(name: str, replies: Sequence[Any]) -> results.History:
    pages = [reply.points for reply in replies]

    def column(field: str, dtype: Any) -> NDArray[Any]:
        return np.concatenate([_array(getattr(page, field), dtype) for page in pages])

    attempts = [np.array(list(page.attempt_ids), object)[_array(page.attempt_indexes, np.intp)] for page in pages]
    return results.History(
        name=name,
        steps=column("steps", np.int64),
        values=column("values", np.float64),
        counts=column("counts", np.uint64),
        ranks=column("ranks", np.int64),
        epochs=column("epochs", np.int64),
        times=column("times_ms", np.int64),
        attempts=np.concatenate(attempts),
        pending=max(reply.pending_evaluations for reply in replies),
    )


def averages(reply: Any) -> results.Averages:
    found = results.Averages((average.name, average.value) for average in reply.averages)
    found.last_value_names = [a.name for a in reply.averages if AVERAGE_RULE.name(a.rule) == "last"]
    found.skipped_names = list(reply.skipped_names)
    return found


def chart(c: Any) -> results.Chart:
    columns = {
        "first_step": c.first_steps,
        "last_step": c.last_steps,
        "min": c.mins,
        "max": c.maxes,
        "mean": c.means,
        "count": c.counts,
        "nan_count": c.nan_counts,
        "inf_count": c.inf_counts,
        "first_time_ms": c.first_times_ms,
        "last_time_ms": c.last_times_ms,
        "epoch": c.epochs,
    }
    buckets = []
    for row in zip(*columns.values(), strict=True):
        buckets.append(bucket := object.__new__(results.Bucket))  # Without __init__, which is slow.
        vars(bucket).update(zip(columns, row))  # noqa: B905 (They are of one length, and the keyword is slow.)
    return results.Chart(run=c.run, name=c.name, rank=optional(c, "rank"), buckets=buckets)


def tail_points(reply: Any) -> Iterator[results.Point]:
    p = reply.points
    columns = (reply.name_indexes, p.steps, p.values, p.counts, p.ranks, p.epochs, p.times_ms, p.attempt_indexes)
    for name, step, value, count, rank, epoch, time_ms, attempt in zip(*columns, strict=True):
        yield results.Point(
            name=reply.names[name],
            step=step,
            value=value,
            count=count,
            rank=rank,
            epoch=epoch,
            time_ms=time_ms,
            attempt=p.attempt_ids[attempt],
        )


def _lower_edges(bins: NDArray[np.int32]) -> NDArray[np.float64]:
    octave, part = np.divmod(bins, BINS_PER_OCTAVE)
    with np.errstate(all="ignore"):  # The last bin ends past the largest double.
        return np.asarray(np.ldexp(1 + part / BINS_PER_OCTAVE, octave))


def _histogram(summary: Any) -> results.Histogram:
    sides = summary.histogram
    negative, positive = _array(sides.negative_bins, np.int32)[::-1], _array(sides.positive_bins, np.int32)
    zeros = [summary.zero_count] if summary.zero_count else []
    zero = np.zeros(len(zeros))
    return results.Histogram(
        lows=np.concatenate([-_lower_edges(negative + 1), zero, _lower_edges(positive)]),
        highs=np.concatenate([-_lower_edges(negative), zero, _lower_edges(positive + 1)]),
        counts=np.array([*reversed(sides.negative_counts), *zeros, *sides.positive_counts], np.int64),
    )


def tensor_summary(merged: Any) -> results.TensorSummary:
    """From a TensorStats or a TensorBucket."""
    return from_message(
        results.TensorSummary,
        merged.summary,
        records=merged.records,
        first_step=merged.first_step,
        last_step=merged.last_step,
        histogram=_histogram(merged.summary),
    )


def tensor_stats(stats: Any) -> results.TensorStats:
    return results.TensorStats(
        **vars(tensor_summary(stats)),
        name=stats.name,
        shape=tuple(stats.shape),
        dtype=DTYPE.name(stats.dtype),
        role=ROLE.name(stats.role) if stats.role else "other",
    )


def _edits(edits: Sequence[Any]) -> list[results.Edit]:
    return [from_message(results.Edit, edit, kind=_EDIT_KIND.name(edit.kind)) for edit in edits]


def ctc_examples(reply: Any) -> results.CtcExamples:
    found = results.CtcExamples(
        from_message(
            results.CtcExample,
            example,
            character_alignment=_edits(example.character_alignment),
            word_alignment=_edits(example.word_alignment),
        )
        for example in reply.examples
    )
    found.step = optional(reply, "step")
    found.rows, found.pending = reply.rows, reply.pending_evaluations
    return found
