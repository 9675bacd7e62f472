"""What a case is. A decorator enters a function, which takes a `Job`, into `CASES` with the answer that it expects.

A function asserts, without Outfeed's help, that its fault did happen or that its training went well. Only those that
sleep, hang or raise leave that out.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """`family` is "nan", "silent" or "healthy". Any of `kinds` is a right cause."""

    family: str
    script: Callable
    kinds: tuple[str, ...]
    line: str | None = None  # A piece of the source line that makes the NaN.
    tensor: str | None = None  # For a NaN that no line makes, a piece of its tensor's name.
    ranks: int = 1
    culprit: int | None = None  # The rank to blame, if only one is.
    launches: int = 1  # Each after the first is a resume, in new processes.
    timed: bool = False  # Whether it depends on the clock, and so on an idle machine.
    hangs: bool = False
    raises: type[Exception] | None = None

    @property
    def name(self):
        return f"{self.family}/{self.script.__name__}"


CASES = {}


def _decorator(family):
    def expect(*kinds, **details):
        def enter(script):
            case = Case(family, script, kinds, **details)
            assert CASES.setdefault(case.name, case) is case, f"two cases are named {case.name}"
            return script

        return enter

    return expect


nan, silent, healthy = map(_decorator, ("nan", "silent", "healthy"))
