"""A loopback TCP proxy that cuts connections, for tests of exactly-once delivery."""

import contextlib
import random
import select
import socket
import threading
import time
from collections import Counter

_DEAF_SECONDS = 0.1


class CuttingProxy:
    """Forwards `address` to `target`, and cuts each connection after a seeded random number of the client's bytes.

    A cut is "request" (in the middle of what the client sends) or "acknowledgement" (the server goes on receiving and
    committing for a moment, but its answers are thrown away). `cuts` counts them. The target may be down or restart.

        with CuttingProxy(server.address, seed=1) as proxy:
            ...  # Log to proxy.address.
            proxy.heal()
    """

    def __init__(self, target, seed, mean_bytes=20_000):
        host, port = target.rsplit(":", 1)
        assert host == "127.0.0.1", "faults are injected on loopback only"
        self._target = (host, int(port))
        self._random = random.Random(seed)
        self._mean_bytes = mean_bytes
        self._cutting = True
        self._closed = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._threads = [threading.Thread(target=self._accept, daemon=True)]
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.cuts = Counter()

    def heal(self):
        """Cuts no more."""
        self._cutting = False

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self):
        while not self._closed.is_set():
            if select.select([self._listener], [], [], 0.05)[0]:
                client, _ = self._listener.accept()
                budget = int(self._random.expovariate(1 / self._mean_bytes))
                kind = self._random.choice(["request", "acknowledgement"])
                thread = threading.Thread(target=self._serve, args=(client, budget, kind), daemon=True)
                self._threads.append(thread)
                thread.start()

    def _serve(self, client, budget, kind):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target, timeout=5) as server:
            for end in (client, server):
                end.settimeout(5)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._forward(client, server, budget, kind)

    def _forward(self, client, server, budget, kind):
        deaf_since = None
        swallowed = False
        while not self._closed.is_set():
            if deaf_since is not None and time.monotonic() - deaf_since > _DEAF_SECONDS:
                self.cuts[kind] += swallowed
                return
            for source in select.select([client, server], [], [], 0.02)[0]:
                if not (data := source.recv(1 << 16)):
                    return
                if source is server:
                    if deaf_since is None:
                        client.sendall(data)
                    else:
                        swallowed = True
                    continue
                if self._cutting and deaf_since is None and len(data) > budget:
                    if kind == "request":
                        server.sendall(data[:budget])
                        self.cuts[kind] += 1
                        return
                    deaf_since = time.monotonic()
                budget -= len(data)
                server.sendall(data)
