"""Learns of SIGTERM and SIGINT, whatever handlers the job sets, and without the job's seeing any but its own.

Frameworks call, keep or replace the handler that they find, and decide by it whether to set one. So the two functions
under the `signal` module are wrapped, to put ours in front of whatever the job sets and to hide it from the job.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import faulthandler
import functools
import os
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from outfeed._logging.endings.termination import Termination, keeping_native_handler

_NUMBERS = (signal.SIGINT, signal.SIGTERM)
_set_handler, _get_handler = _signal.signal, _signal.getsignal


def handler_raised(error: BaseException) -> bool:
    """Whether the exception came out of the job's handler of SIGTERM."""
    code = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    # Python 3.10 leaves out the frames that the exception has passed since it was last caught.
    return any(frame.f_code is code for top in frames for frame in (top, top.f_back) if frame)


@dataclass(frozen=True)
class _ChainedHandler:
    handler: Any
    first: Callable[[str], None]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.first(signal.Signals(number).name)
            if callable(self.handler):
                self.handler(number, frame)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # Hides this frame, from 3.11 on.
            raise


def _behind(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _ChainedHandler) else handler


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Signals:
    """One for each process. It is active while a run is open.

    `on_handled` gets the name of a signal that a handler of the job is about to get. `close_runs` is called, on a
    thread of its own, before a SIGTERM that has no handler kills the process.
    """

    def __init__(self, on_handled: Callable[[str], None], close_runs: Callable[[], None]) -> None:
        self.termination = Termination(close_runs)
        self._on_handled = on_handled
        self._active = False
        self._masks: dict[int, set[Any]] = {}
        os.register_at_fork(before=self._block, after_in_parent=self._unblock, after_in_child=self._after_fork)

    def activate(self) -> None:
        if _signal.signal is _set_handler:
            _signal.signal, _signal.getsignal = self._set, lambda number: _behind(_get_handler(number))
            for name in ("register", "unregister"):
                setattr(faulthandler, name, self._making_way(getattr(faulthandler, name)))
        self._active = True
        for number in _NUMBERS:
            self._step_in(number)

    def deactivate(self) -> None:
        self._active = False
        self.termination.stop()
        for number in _NUMBERS:
            if isinstance(front := _get_handler(number), _ChainedHandler) and _on_main_thread():
                with keeping_native_handler(number):
                    _set_handler(number, front.handler)

    def _set(self, number: int, handler: Any) -> Any:
        previous = _behind(_set_handler(number, handler))
        if self._active and number in _NUMBERS:
            if number == signal.SIGTERM:
                self.termination.release()
            self._step_in(number)
        return previous

    def _making_way(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """faulthandler has one place for each signal, and the job comes first."""

        @functools.wraps(function)
        def call(signum: int, *arguments: Any, **options: Any) -> Any:
            if signum == signal.SIGTERM:
                self.termination.release()
            try:
                return function(signum, *arguments, **options)
            finally:
                if self._active and signum == signal.SIGTERM:
                    self._step_in(signum)

        return call

    def _step_in(self, number: int) -> None:
        handler, termination = _behind(_get_handler(number)), self.termination
        if callable(handler):
            if _on_main_thread():
                with keeping_native_handler(number):
                    _set_handler(number, _ChainedHandler(handler, self._on_handled))
        elif number == signal.SIGTERM and handler == signal.SIG_DFL and termination.prepare():
            if _on_main_thread():
                _set_handler(number, _ChainedHandler(handler, lambda _: termination.hold()))
            termination.catch(has_python_handler=_on_main_thread())

    def _block(self) -> None:
        """A child may be sent SIGTERM before it has let go of its parent's handler."""
        if self._active:
            self._masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _unblock(self) -> None:
        if (mask := self._masks.pop(threading.get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _after_fork(self) -> None:
        try:
            self.termination.abandon()
            self.deactivate()
        finally:
            self._unblock()
