"""./run cluster: a sharded MongoDB and two Outfeed servers on loopback, for trying them out. Its data is not kept."""

from __future__ import annotations

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.build import BIN
from tools.mongodb import ENDING_WITH_PARENT, LocalMongoDb
from tools.shell import StepError, say


@contextlib.contextmanager
def _server(folder: Path, uri: str, grpc: int, http: int) -> Iterator[tuple[int, dict[str, str]]]:
    """Gives its process id and its addresses."""
    port_file = folder / "ports.json"
    folder.mkdir()
    command: list[str | Path] = [BIN / "outfeed-server", "--store", uri, "--data", folder, "--port-file", port_file]
    command += ["--grpc", f"127.0.0.1:{grpc}", "--http", f"127.0.0.1:{http}"]
    with subprocess.Popen([*ENDING_WITH_PARENT, *command], start_new_session=True) as process:
        try:
            while not port_file.exists():
                if process.poll() is not None:
                    raise StepError("A server could not start; if its port is taken, choose others with --port.")
                time.sleep(0.05)
            yield process.pid, json.loads(port_file.read_text(encoding="utf-8"))
        finally:
            process.kill()


def _serve(first_port: int) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outfeed-cluster-")))
        say(f"Starting MongoDB in {folder}: a shard of three members, a shard of one, a config server and mongos")
        database = stack.enter_context(LocalMongoDb(folder, shards=(3, 1)))
        ports = [first_port + i if first_port else 0 for i in range(4)]
        servers = [
            stack.enter_context(_server(folder / f"server{i}", database.uri(), ports[2 * i], ports[2 * i + 1]))
            for i in range(2)
        ]
        print(f"\nexport OUTFEED_SERVER={','.join(addresses['grpc'] for _, addresses in servers)}\n")
        for pid, addresses in servers:
            print(f"Server {addresses['grpc']} (process {pid}), with its dashboard at http://{addresses['http']}/")
        primary = database.shards[0].primary()
        assert primary.process is not None
        print(f"MongoDB is at {database.uri()}; the larger shard's primary is process {primary.process.pid}.")
        print("Kill a server or that primary, and jobs go on. Ctrl-C stops all and deletes the data.", flush=True)
        signal.pause()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run cluster", description=__doc__)
    parser.add_argument("--port", type=int, default=7411, help="the first of the servers' four; 0 picks free ones")
    options = parser.parse_args()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _serve(options.port)
    except StepError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
