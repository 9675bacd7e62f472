"""Lines that callbacks print, and append to a file."""

from __future__ import annotations

import logging
import os
from pathlib import Path


def printable(name: object) -> str:
    """A user's name with its control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


class Report:
    """A file that cannot be written is warned of once, since that is no reason to lose a training run."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = Path(path) if path else None
        self._warned = False

    def add(self, line: str) -> None:
        print(line, flush=True)
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")
        except OSError as error:
            if not self._warned:
                logging.getLogger("outfeed").warning("outfeed: cannot append to %r: %s", str(self._path), error)
            self._warned = True
