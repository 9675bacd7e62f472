"""Real Outfeed processes, for tests and benchmarks."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("OUTFEED_TEST_BIN", ROOT / "dist" / "bin"))

# Or every server of a test would write to the user's own database.
os.environ.pop("OUTFEED_STORE", None)


def wait_until(condition, what, timeout=60):
    """Returns the first true value of `condition()`."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"timed out waiting for {what}"
        time.sleep(min(0.01 + waited / 20, 0.1))  # Asking takes the cores from what is awaited.
    return value


def reserve_port(stack, port=0):
    """A loopback port that the system gives to no one else, but that a server or a launcher can still listen on."""
    reserved = stack.enter_context(socket.socket())
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", port))
    return reserved.getsockname()[1]


class Server:
    """An outfeed-server on loopback. It keeps its folder and its ports when started again."""

    def __init__(self, folder, *arguments):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        self.program = [BIN / "outfeed-server"]
        self.arguments = [str(argument) for argument in arguments]
        self.address = self.http = "127.0.0.1:0"
        self.process = None
        self._reserved = contextlib.ExitStack()

    def start(self):
        port_file = self.folder / "ports.json"
        port_file.unlink(missing_ok=True)
        command = [*self.program, "--data", self.data, "--port-file", port_file]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--grpc", self.address, "--http", self.http, *self.arguments], stdout=log, stderr=log
            )
        wait_until(lambda: port_file.exists() or self.process.poll() is not None, "the server to start")
        self._reserved.close()
        assert port_file.exists(), self.log.read_text()
        ports = json.loads(port_file.read_text())
        self.address, self.http = ports["grpc"], ports["http"]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        for address in (self.address, self.http):  # Or a connection may get the port before the next start.
            with contextlib.suppress(OSError, ValueError):
                reserve_port(self._reserved, int(address.rpartition(":")[2]))

    def stop(self):
        """Ends the server as an operator would, and checks that it exits cleanly."""
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0, self.log.read_text()
        finally:
            self.kill()

    def restart(self):
        self.stop()
        return self.start()

    def scrape(self):
        with contextlib.closing(http.client.HTTPConnection(self.http, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def await_sealing(self):
        """Waits until it has sealed something since it started, and has nothing left to seal."""

        def sealed():
            text = self.scrape()
            found = dict(re.findall(r"^outfeed_seal_(seconds_count|backlog_bytes) (\S+)$", text, re.MULTILINE))
            return float(found["seconds_count"]) > 0 and float(found["backlog_bytes"]) == 0

        wait_until(sealed, "the journal to be sealed")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        with self._reserved:
            if self.process.poll() is None:
                self.stop()
            else:
                assert self.process.returncode in (0, -signal.SIGKILL), self.log.read_text()


def cli(server, *arguments, status=0, **options):
    """Runs `outfeed` against a Server (or none), and checks its exit status."""
    target = ["--server", server.address] if server else []
    result = subprocess.run(
        [BIN / "outfeed", *target, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result
