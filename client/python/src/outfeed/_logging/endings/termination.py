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

from outfeed._base.threads import signals_blocked
from outfeed._logging.endings import last_resort

CLOSING_SECONDS = 5
_KILLING_SECONDS = 8
_POLL_MS = 250

_libc = ctypes.CDLL(None)
_register, _unregister = faulthandler.register, faulthandler.unregister  # `Signals` wraps them.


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


def _last_noted() -> ctypes.c_ulong:
    """glibc's `re_set_syntax` only stores its argument here, so it can serve as a handler that notes a signal.

    No syntax that a program would choose has the number of SIGTERM.
    """
    return ctypes.c_ulong.in_dll(_libc, "re_syntax_options")


class Termination:
    """One for each process.

    A Python handler runs only once the main thread returns from native code, and only that thread can set one. So the
    signal is caught by faulthandler, whose report is what wakes a thread to close the runs and kill the process. Where
    there can be a Python handler too, it calls `hold`, so that the job does nothing after the signal.
    faulthandler reports nothing from a thread that runs no Python, so otherwise it passes the signal on to be noted.
    """

    def __init__(self, close_runs: Callable[[], None]) -> None:
        self._close_runs = close_runs
        self._sockets: list[_socket.socket] = []  # The receiver, which keeps our own datagrams, and the sender.
        self._pid = 0
        self._call_off: Callable[[], object] = lambda: None
        self._thread: threading.Thread | None = None
        self._handler = 0  # faulthandler's, while it is registered.
        self._closers: list[int] = []

    def prepare(self) -> bool:
        """Whether SIGTERM has its default action, and can be caught without keeping the process from dying of it."""
        # The first process of a container does not die of a signal that it has no handler for.
        if (
            sys.platform != "linux"
            or not hasattr(_libc, "gnu_get_libc_version")
            or os.getpid() == 1
            or _native_handler()
        ):
            return False
        try:
            if not self._sockets:
                receiver, sender = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)
                receiver.setblocking(True)
                sender.setblocking(False)
                receiver.setsockopt(_socket.SOL_SOCKET, _socket.SO_PASSCRED, True)
                self._call_off = last_resort.start(_libc, receiver.fileno(), _KILLING_SECONDS)
                self._sockets, self._pid = [receiver, sender], os.getpid()
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._sockets))  # They outlive the interpreter.
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="outfeed SIGTERM", daemon=True)
                with signals_blocked():
                    self._thread.start()
        except (OSError, RuntimeError):
            self._thread = None
            return False
        return True

    def catch(self, *, has_python_handler: bool) -> None:
        """Follows `prepare`."""
        if not has_python_handler:
            _libc.signal(signal.SIGTERM, _libc.re_set_syntax)
        # A report of all threads reads their frames while they run, and now and then crashes.
        _register(signal.SIGTERM, self._sockets[1], all_threads=False, chain=True)
        self._handler = _native_handler()

    def release(self) -> None:
        """Gives SIGTERM its default action again, unless the job has set another since."""
        if handler := self._handler:
            self._handler = 0
            with keeping_native_handler(signal.SIGTERM):
                _unregister(signal.SIGTERM)
            if _native_handler() == handler:
                _libc.signal(signal.SIGTERM, None)

    def stop(self) -> None:
        self.release()
        self._thread = None

    def abandon(self) -> None:
        """In a forked child, whose signals must not reach its parent."""
        self.stop()
        self._closers = []
        if self._sockets and _last_noted().value == signal.SIGTERM:
            _last_noted().value = 0
        while self._sockets:
            self._sockets.pop().close()

    def has_begun(self) -> bool:
        if self._handler and _last_noted().value == signal.SIGTERM:
            self._report()
        return self._signalled_pid() == os.getpid()

    def hold(self) -> None:
        """The Python handler. It returns only into a `closing` block."""
        if self._thread is None or self._pid != os.getpid():
            self._die()
        self._report()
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

    def _report(self) -> None:
        with contextlib.suppress(OSError):
            self._sockets[1].send(b"!")

    def _watch(self) -> None:
        poller = select.poll()
        poller.register(self._sockets[0], select.POLLIN)
        while not self.has_begun() and self._thread is threading.current_thread():
            if poller.poll(_POLL_MS):
                self._ignore_children()
        if self.has_begun():
            self._closers.append(threading.get_ident())
            try:
                self._close_runs()
            finally:
                self._die()

    def _signalled_pid(self) -> int | None:
        """Who sent the first datagram, if there is one."""
        try:
            notes = self._sockets[0].recvmsg(1, 64, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)[1]
        except (IndexError, OSError):
            return None
        return int.from_bytes(notes[0][2][:4], sys.byteorder) if notes else self._pid

    def _ignore_children(self) -> None:
        """One that native code has forked still has our handler and sockets, and reports its own SIGTERM."""
        if self._signalled_pid() not in (None, self._pid):
            self._call_off()
            with contextlib.suppress(OSError):
                while self._signalled_pid() not in (None, self._pid):
                    self._sockets[0].recv(1, _socket.MSG_DONTWAIT)
                self._call_off = last_resort.start(_libc, self._sockets[0].fileno(), _KILLING_SECONDS)

    def _await_death(self) -> None:
        while True:
            # Other handlers may raise, as a data loader's does when its workers die of the same signal.
            with contextlib.suppress(BaseException):
                time.sleep(1)

    def _die(self) -> None:
        _libc.signal(signal.SIGTERM, None)
        os.kill(os.getpid(), signal.SIGTERM)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # The job may have blocked it since.
