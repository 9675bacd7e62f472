"""What a run's writer says of how its job ended."""

from __future__ import annotations

import ast
import contextlib
import linecache
import sys
import time
import traceback
from typing import Any, NamedTuple

from outfeed._base.api import OUTCOME, messages
from outfeed._base.stacks import Frames, frames_of
from outfeed._base.text import valid_text
from outfeed._logging.endings import signals
from outfeed._logging.endings.exits import UnknownExit

_MAX_MESSAGE_BYTES = 4096


class Ending(NamedTuple):
    outcome: str
    message: str = ""
    time_ns: int = 0  # 0 is now.
    frames: Frames | None = None  # Where the exception of a failure was raised.

    def to_message(self) -> Any:
        return messages.End(
            outcome=OUTCOME.numbers[self.outcome],
            message=valid_text(self.message, _MAX_MESSAGE_BYTES),
            time_us=(self.time_ns or time.time_ns()) // 1000,
        )


def judge(error: object, signal: str | None) -> Ending | None:
    """From what ended the job, and the signal that asked it to end. None for an ordinary end."""
    if isinstance(error, BaseException):
        # Lightning raises its exception on all ranks, even those that got no signal.
        if type(error).__name__ == "SIGTERMException" or signals.handler_raised(error):
            return Ending("stopped", "SIGTERM")
        cause = error.__context__
        if isinstance(error, SystemExit) and cause is not None and not isinstance(cause, SystemExit):
            error = cause if isinstance(cause, KeyboardInterrupt) or _fails(error) else error
        if isinstance(error, KeyboardInterrupt):
            return Ending("stopped", _describe(error))
        if isinstance(error, UnknownExit) and not signal:
            return Ending("lost", "it exited early, with a status that this version of Python does not tell")
        if _fails(error) and not (signal and isinstance(error, SystemExit | UnknownExit)):
            return Ending("failed", _describe(error), frames=frames_of(error.__traceback__))
    elif error is not None:
        return Ending("failed", str(error))
    return None if signal is None else Ending("stopped", signal)


def unhandled_error(earlier: int) -> BaseException | None:
    """The exception that the caller is cleaning up after, unless its id is `earlier` or the job has dealt with it."""
    error = sys.exc_info()[1]
    if error is None or id(error) == earlier or isinstance(error, GeneratorExit):
        return None
    return None if isinstance(error, Exception) and _is_expected(error) else error


def _is_expected(error: Exception) -> bool:
    """Whether it is in an `except` clause that names a kind of error, and that neither raises nor exits."""
    if error.__traceback__ is None or isinstance(error, MemoryError) or "out of memory" in str(error).lower():
        return False
    frame, clause = error.__traceback__.tb_frame, None
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))):
            if isinstance(node, ast.ExceptHandler) and _holds([node], frame.f_lineno):
                clause = node
            elif isinstance(node, ast.Try) and _holds(node.finalbody, frame.f_lineno):
                clause = None
    if clause is None or clause.type is None or _names(clause.type) & {"Exception", "BaseException", "RuntimeError"}:
        return False
    return not (_names(clause) & {"exit", "_exit", "quit"} or any(isinstance(n, ast.Raise) for n in ast.walk(clause)))


def _holds(nodes: list[Any], line: int) -> bool:
    return any(node.lineno <= line <= node.end_lineno for node in nodes)


def _names(tree: ast.AST) -> set[str]:
    return {getattr(node, "id", "") or getattr(node, "attr", "") for node in ast.walk(tree)}


def _fails(error: BaseException) -> bool:
    return not isinstance(error, SystemExit) or not isinstance(error.code, int | None) or bool(error.code)


def _describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
