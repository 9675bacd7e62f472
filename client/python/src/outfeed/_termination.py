"""Puts off death by SIGTERM until the runs are closed."""

from __future__ import annotations

import _socket
import contextlib
import ctypes
import faulthandler
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

from outfeed import _last_resort

CLOSING_SECONDS = 5
_KILLING_SECONDS = 8

_libc = ctypes.CDLL(None)


@contextlib.contextmanager
def keeping_native_handler(number: int) -> Iterator[None]:
    """Native code may have put a handler in front of Python's, or changed its flags."""
    action = ctypes.create_string_buffer(512)
    _libc.sigaction(number, None, action)
    try:
        yield
    finally:
        _libc.sigaction(number, action, None)


def _native_handler() -> int:
    """Of SIGTERM: an address, or 0 for the default action."""
    action = (ctypes.c_size_t * 64)()
    _libc.sigaction(signal.SIGTERM, None, action)
    return int(action[0])


class Termination:
    """One for each process.

    A Python handler runs only once the main thread returns from native code, and only that thread can set one. So the
    signal is caught by faulthandler, whose report is what wakes a thread to close the runs and kill the process. Where
    there can be a Python handler too, it calls `hold`, so that the job does nothing after the signal.
    """

    def __init__(self, close_runs: Callable[[], None]) -> None:
        self._close_runs = close_runs
        self._sockets: list[int] = []  # The receiver, whose datagrams are never taken, and the sender.
        self._thread: threading.Thread | None = None
        self._handler = 0  # faulthandler's, while it is registered.
        self._closers: list[int] = []

    def prepare(self) -> bool:
        """Whether SIGTERM has its default action, and can be caught without keeping the process from dying of it."""
        # The first process of a container does not die of a signal that it has no handler for.
        if sys.platform != "linux" or not hasattr(_libc, "makecontext") or os.getpid() == 1 or _native_handler():
            return False
        try:
            if not self._sockets:
                receiver, sender = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)
                receiver.setblocking(True)
                sender.setblocking(False)
                sockets = [receiver.detach(), sender.detach()]
                _last_resort.start(_libc, sockets[0], _KILLING_SECONDS)
                self._sockets = sockets
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="outfeed SIGTERM", daemon=True)
                self._thread.start()
        except (OSError, RuntimeError):
            self._thread = None
            return False
        return True

    def catch(self, *, has_python_handler: bool) -> None:
        """Follows `prepare`."""
        # A report of one thread is empty if the signal reaches a native one.
        faulthandler.register(
            signal.SIGTERM, self._sockets[1], all_threads=not has_python_handler, chain=has_python_handler
        )
        self._handler = _native_handler()

    def release(self) -> None:
        """Gives SIGTERM its default action again, unless the job has set another since."""
        if handler := self._handler:
            self._handler = 0
            with keeping_native_handler(signal.SIGTERM):
                faulthandler.unregister(signal.SIGTERM)
            if _native_handler() == handler:
                _libc.signal(signal.SIGTERM, None)

    def stop(self) -> None:
        self.release()
        self._thread = None

    def abandon(self) -> None:
        """In a forked child, whose signals must not reach its parent."""
        self.stop()
        self._closers = []
        while self._sockets:
            os.close(self._sockets.pop())

    def has_begun(self) -> bool:
        flags = _socket.MSG_PEEK | _socket.MSG_DONTWAIT
        return bool(self._sockets) and _libc.recv(self._sockets[0], None, ctypes.c_size_t(0), flags) == 0

    def hold(self) -> None:
        """The Python handler. It returns only into a `closing` block."""
        if self._thread is None:
            self._die()
        with contextlib.suppress(OSError):
            os.write(self._sockets[1], b"!")
        if threading.get_ident() not in self._closers:
            self._await_death()

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """A run that is being closed is not left half way. The signal takes effect after the block."""
        closers, me = self._closers, threading.get_ident()
        closers.append(me)
        try:
            yield
        finally:
            closers.remove(me)
            if me not in closers and self.has_begun():
                self._await_death()

    def _watch(self) -> None:
        poller = select.poll()
        poller.register(self._sockets[0], select.POLLIN)
        while not poller.poll(1000) and self._thread is threading.current_thread():
            pass
        if self.has_begun():
            self._closers.append(threading.get_ident())
            try:
                self._close_runs()
            finally:
                self._die()

    def _await_death(self) -> None:
        while True:
            # Other handlers may raise, as a data loader's does when its workers die of the same signal.
            with contextlib.suppress(BaseException):
                time.sleep(1)

    def _die(self) -> None:
        _libc.signal(signal.SIGTERM, None)
        os.kill(os.getpid(), signal.SIGTERM)
