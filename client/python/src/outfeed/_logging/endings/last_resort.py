"""Kills the process by SIGTERM even if native code holds the interpreter for ever, so that no Python can run."""

from __future__ import annotations

import ctypes
import os
import signal
import socket
from collections.abc import Callable

from outfeed._base.threads import signals_blocked

_CONTEXT_BYTES = 8192  # More than a ucontext_t has on any processor.
_STACK_BYTES = 65536
_MUTEX_BYTES = 64


class _ContextHead(ctypes.Structure):
    _fields_ = (
        ("flags", ctypes.c_ulong),
        ("link", ctypes.c_void_p),
        ("stack", ctypes.c_void_p),
        ("stack_flags", ctypes.c_int),
        ("stack_bytes", ctypes.c_size_t),
    )


def start(libc: ctypes.CDLL, receiver: int, seconds: int) -> Callable[[], object]:
    """Starts a native thread that kills so many seconds after a datagram arrives. It needs glibc, and raises OSError.

    The client has no compiled code, so the thread's program is a chain of contexts, each of which makes one call.
    Returns a function that calls the killing off for good.
    """
    libc.calloc.restype = ctypes.c_void_p
    if not (gate := libc.calloc(1, _MUTEX_BYTES)):
        raise OSError("cannot make a mutex")
    calls = (
        (libc.recv, receiver, 0, 0, socket.MSG_PEEK),
        (libc.sleep, seconds),
        (libc.pthread_mutex_lock, gate),
        (libc.signal, signal.SIGTERM, signal.SIG_DFL),
        (libc.kill, os.getpid(), signal.SIGTERM),
        (libc.sigrelse, signal.SIGTERM),  # The job may have blocked it since.
        (libc.pause,),  # The end of the chain would be an exit with status 0.
    )
    # The thread and its contexts take this mask, so no signal cuts a wait short.
    with signals_blocked():
        context = ctypes.c_void_p()
        for function, *arguments in reversed(calls):
            link, address = context, libc.calloc(1, _CONTEXT_BYTES + _STACK_BYTES)  # It outlives the interpreter.
            if not address or libc.getcontext(context := ctypes.c_void_p(address)) != 0:
                raise OSError("cannot make a context")
            head = _ContextHead.from_address(address)
            head.link, head.stack, head.stack_bytes = link, address + _CONTEXT_BYTES, _STACK_BYTES
            libc.makecontext(context, function, len(arguments), *map(ctypes.c_long, arguments))
        if error := libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.setcontext, context):
            raise OSError(error, "cannot start a thread")
    return lambda: libc.pthread_mutex_trylock(ctypes.c_void_p(gate))
