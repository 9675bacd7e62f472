"""What the ingest and query benchmarks share."""

import contextlib
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from tests.support.harness import ROOT

PROGRAMS = ROOT / "bazel-bin" / "tests" / "bench"


def load(*words):
    """Runs tests/bench/load.cc, and returns the seconds that it took."""
    done = subprocess.run([PROGRAMS / "load", *map(str, words)], stdout=subprocess.PIPE, check=True, timeout=600)
    return json.loads(done.stdout)["seconds"]


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def folder_bytes(folder):
    """As `du` counts: whole blocks, of files and folders."""
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_blocks * 512
    return total


def median_ms(action, repeats=60):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)
