"""What an operator does to a server and its files."""

import contextlib
import json
import subprocess

from tests.support.harness import BIN, cli


def offline(*arguments, status=0):
    """Runs one of outfeed-server's commands, checks its exit status, and returns all that it printed."""
    result = subprocess.run([BIN / "outfeed-server", *map(str, arguments)], capture_output=True, text=True, timeout=240)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def refused_start(data, *arguments):
    return offline("--data", data, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", *arguments, status=1)


def storage(server):
    return json.loads(cli(server, "--json", "storage").stdout)


def store_bytes(server):
    while True:
        with contextlib.suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in (server.data / "store").iterdir())


def flip_bit(path, offset, bit=0):
    damaged = bytearray(path.read_bytes())
    damaged[offset] ^= 1 << bit
    path.write_bytes(damaged)
