"""Kills the process by SIGTERM even if native code holds the interpreter for ever, so that no Python can run."""

from __future__ import annotations

import ctypes
import os
import signal
import socket

_CONTEXT_BYTES = 8192  # More than a ucontext_t has on any processor.
_STACK_BYTES = 65536


class _ContextHead(ctypes.Structure):
    _fields_ = (
        ("flags", ctypes.c_ulong),
        ("link", ctypes.c_void_p),
        ("stack", ctypes.c_void_p),
        ("stack_flags", ctypes.c_int),
        ("stack_bytes", ctypes.c_size_t),
    )


def start(libc: ctypes.CDLL, receiver: int, seconds: int) -> None:
    """Starts a native thread that kills so many seconds after a datagram arrives. It needs glibc, and raises OSError.

    The client has no compiled code, so the thread's program is a chain of contexts, each of which makes one call.
    """
    calls = (
        (libc.recv, receiver, 0, 0, socket.MSG_PEEK),
        (libc.sleep, seconds),
        (libc.signal, signal.SIGTERM, signal.SIG_DFL),
        (libc.kill, os.getpid(), signal.SIGTERM),
        (libc.pause,),  # The end of the chain would be an exit with status 0.
    )
    libc.calloc.restype = ctypes.c_void_p
    # The thread and its contexts take this mask, so no signal cuts a wait short.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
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
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
