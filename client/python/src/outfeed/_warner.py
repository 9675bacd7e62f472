"""How the logging side reports trouble, since it must not raise."""

from __future__ import annotations

import logging

_MAX_WARNINGS = 1000

_logger = logging.getLogger("outfeed")


def quote(name: object) -> str:
    """A user's text, short enough for a message."""
    text = repr(name)
    return text if len(text) <= 100 else f"{text[:100]}..."


class Warner:
    """Reports each kind of trouble in a run once, to the "outfeed" logger. Any thread may call it."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._seen: dict[object, object] = {}

    def once(self, kind: object, message: str) -> None:
        mine = object()
        if len(self._seen) >= _MAX_WARNINGS or self._seen.setdefault(kind, mine) is not mine:
            return
        if len(self._seen) == _MAX_WARNINGS:
            message += " (no further warnings will be shown)"
        printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in f"{self._run}: {message}")
        _logger.warning("outfeed: %s", printable)

    def skipped(self, name: object, error: object) -> None:
        self.once(("skipped", quote(name)), f"{quote(name)} was not logged: {error}")
