"""How the logging side reports trouble, since it must not raise."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import NamedTuple

from outfeed._base.text import printable, quote

_MAX_WARNINGS = 1000

_logger = logging.getLogger("outfeed")


class Tally(NamedTuple):
    """A number of records of each kind."""

    points: int = 0
    tensors: int = 0
    evaluations: int = 0

    def plus(self, other: Tally) -> Tally:
        return Tally(self.points + other.points, self.tensors + other.tensors, self.evaluations + other.evaluations)


_ONE_POINT = Tally(points=1)


class Warner:
    """Reports each kind of trouble in a run once, to the "outfeed" logger. Any thread may call it.

    `on_refusal` is told every time that something is not logged: how much, and why.
    """

    def __init__(self, run: str, on_refusal: Callable[[Tally, str], None] | None = None) -> None:
        self._run = run
        self._on_refusal = on_refusal
        self._seen: dict[object, object] = {}
        self._held: dict[str, list[str]] = {}

    def once(self, kind: object, message: str) -> None:
        mine = object()
        if len(self._seen) >= _MAX_WARNINGS or self._seen.setdefault(kind, mine) is not mine:
            return
        if len(self._seen) == _MAX_WARNINGS:
            message += " (no further warnings will be shown)"
        _logger.warning("outfeed: %s", printable(f"{self._run}: {message}"))

    def notice(self, writer_id: str, notice: str) -> None:
        """What the server says of a writer's place in its run."""
        if (held := self._held.get(writer_id)) is not None:
            held.append(notice)
        if writer_id not in self._held:
            self.once(("notice", notice), notice)

    def hold_notices(self, writer_id: str) -> None:
        self._held[writer_id] = []

    def release_notices(self, writer_id: str) -> None:
        for notice in self._held.pop(writer_id, ()):
            self.notice(writer_id, notice)

    def refused(self, kind: object, message: str, lost: Tally) -> None:
        if self._on_refusal is not None:
            self._on_refusal(lost, message)
        self.once(kind, message)

    def skipped(self, name: object, error: object, lost: Tally = _ONE_POINT) -> None:
        self.refused(("skipped", quote(name)), f"{quote(name)} was not logged: {error}", lost)
