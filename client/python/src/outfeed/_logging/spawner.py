"""How ranks tell the process that spawned them that it is no rank itself, if it has their run open too."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import socket
import zlib


def _address(pid: int | None, run: str) -> bytes:
    """In Linux's abstract namespace, so nothing is left behind."""
    return f"\0outfeed-{pid}-{zlib.crc32(run.encode())}".encode()


def _new_socket() -> socket.socket:
    made = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    made.setblocking(False)
    return made


def announce_rank(run: str) -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        with contextlib.suppress(OSError), _new_socket() as sender:
            sender.sendto(b"", _address(parent.pid, run))


class RankListener:
    def __init__(self, run: str) -> None:
        self._socket: socket.socket | None = None
        with contextlib.suppress(OSError):
            self._socket = _new_socket()
            self._socket.bind(_address(os.getpid(), run))

    def has_heard(self) -> bool:
        """True once, after which it is closed."""
        with contextlib.suppress(OSError):
            if (listening := self._socket) is not None:
                listening.recv(1)
                self.close()
                return True
        return False

    def close(self) -> None:
        listening, self._socket = self._socket, None
        if listening is not None:
            listening.close()
