"""A loopback TCP proxy that can fall silent, as a failed network does."""

import contextlib
import socket
import threading


class Valve:
    """Forwards `address` to `target`. While shut it refuses nothing and passes nothing.

    What was sent meanwhile arrives once it is opened, even if the sender has given up and gone. So writes that timed
    out take effect late. `inspect` sees all data first, and may block to hold up that one connection.
    """

    def __init__(self, target, inspect=lambda data: None):
        host, port = target.rsplit(":", 1)
        assert host == "127.0.0.1", "faults are injected on loopback only"
        self._target = (host, int(port))
        self._inspect = inspect
        self._open = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def open(self):
        self._open.set()

    def shut(self):
        self._open.clear()

    def __enter__(self):
        self.open()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._forward, args=(server, client), daemon=True)
            answers.start()
            self._forward(client, server)
            answers.join()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._inspect(data)
                self._open.wait()
                sink.sendall(data)
        self._open.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
