"""The options with which a query chooses its run and points."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from typing import Any, Protocol, TypedDict

from outfeed._base.errors import InvalidArgumentError
from outfeed._reading.replies import UNIX_EPOCH
from outfeed._reading.results import Attempt

Time = datetime | str | int


class Named(Protocol):
    @property
    def name(self) -> str: ...


def name_of(thing: str | Named) -> str:
    return thing if isinstance(thing, str) else thing.name


def attempt_id_of(attempt: str | Attempt | None) -> str | None:
    return attempt.id if isinstance(attempt, Attempt) else attempt


class Range(TypedDict, total=False):
    """Both ends are included. A time is a datetime, ISO 8601 text or milliseconds since 1970; without a zone, UTC."""

    first_step: int | None
    last_step: int | None
    since: Time | None
    until: Time | None


def _milliseconds(time: Time | None, argument: str) -> int | None:
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time.replace("Z", "+00:00"))
        except ValueError:
            raise InvalidArgumentError(f"{argument} is {time!r}; write a time like 2026-01-31T14:05:09Z") from None
    if isinstance(time, datetime):
        return (time.replace(tzinfo=time.tzinfo or timezone.utc) - UNIX_EPOCH) // timedelta(milliseconds=1)
    return time


def selection(rank: int | None, attempt: str | Attempt | None, epoch: int | None, within: Range) -> dict[str, Any]:
    """The fields of a Selection message."""
    if unknown := within.keys() - Range.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    fields = {
        "rank": rank,
        "attempt_id": attempt_id_of(attempt),
        "epoch": epoch,
        "first_step": within.get("first_step"),
        "last_step": within.get("last_step"),
        "first_time_ms": _milliseconds(within.get("since"), "since"),
        "last_time_ms": _milliseconds(within.get("until"), "until"),
    }
    return {name: value for name, value in fields.items() if value is not None}
