"""What a call of the C++ client's Log costs, and how fast its points become durable."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.harness import ROOT, Server, cli

TARGETS = ["//client/cpp:run_benchmark"]

# Series in a row, and rows.
SHAPES = [(1, 2_000_000), (10, 1_000_000), (100, 400_000)]


def measure(series, rows):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        variables = {**os.environ, "OUTFEED_SERVER": server.address, "OUTFEED_SPOOL_DIR": str(Path(folder, "spool"))}
        command = [ROOT / "bazel-bin/client/cpp/run_benchmark", "bench/cpp", str(series), str(rows)]
        result = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)
        stored = json.loads(cli(server, "series", "bench/cpp", "train/*", "--json").stdout)
        assert sum(entry["count"] for entry in stored) == result["points"]
    return result


def main():
    print("Values a row   ns a call   ns a value   ns a value, all threads   Durable points/s")
    for series, rows in SHAPES:
        result = measure(series, rows)
        call = 1e9 * result["caller_cpu_seconds"] / rows
        whole = 1e9 * result["client_cpu_seconds"] / result["points"]
        rate = result["points"] / result["seconds"]
        print(f"{series:12} {call:11.0f} {call / series:12.1f} {whole:25.1f} {rate:18,.0f}", flush=True)


if __name__ == "__main__":
    main()
