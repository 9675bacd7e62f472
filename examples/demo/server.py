"""An outfeed-server for the length of the demo."""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_DEFAULT_PORTS = {"--grpc": 7411, "--http": 7412}


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    grpc: str
    http: str


def _if_free(port: int) -> int:
    """The port, or 0 to let the server choose."""
    try:
        with socket.create_server(("127.0.0.1", port)):
            return port
    except OSError:
        return 0


@contextlib.contextmanager
def serving(data: Path, scratch: Path, any_port: bool) -> Iterator[Server]:
    port_file, log = scratch / "ports.json", scratch / "server.log"
    command = ["outfeed-server", "--data", str(data), "--port-file", str(port_file)]
    for flag, port in _DEFAULT_PORTS.items():
        command += [flag, f"127.0.0.1:{0 if any_port else _if_free(port)}"]
    # In a session of its own, so that after Ctrl-C it is still there for the run's last points.
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        while not port_file.exists():
            if process.poll() is not None:
                raise SystemExit(f"The server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.02)
        yield Server(process, **json.loads(port_file.read_text()))
    finally:
        process.terminate()
        process.wait()
