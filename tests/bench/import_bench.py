"""Importing and exporting a large log, beside the usual readers of the same files."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.harness import BIN, Server

SERIES = 10
# A child's peak begins at its parent's size, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds_of(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=3_000_000)
    points = parser.parse_args().points
    sample = points // 50

    with tempfile.TemporaryDirectory() as name, Server(Path(name, "server")) as server:
        folder = Path(name)

        def run(*words):
            command = [sys.executable, "-c", MEASURE, BIN / "outfeed", "--server", server.address, "--json", *words]
            account, figures = subprocess.check_output(list(map(str, command)), text=True).splitlines()
            seconds, peak_kib = map(float, figures.split())
            return json.loads(account), seconds, peak_kib / 1024

        def report(what, key, *words):
            account, seconds, peak = run(*words)
            assert account[key] == points, account
            print(f"{what:28} {points / seconds:12,.0f} points/s {peak:5.0f} MiB")

        values = np.random.default_rng(0).random((points // SERIES, SERIES), dtype=np.float32)
        pd.DataFrame(values).add_prefix("train/metric").to_csv(folder / "wide.csv", index_label="step")
        report("import wide CSV", "points_added", "import", folder / "wide.csv", "--run", "bench/wide")
        report("the same again", "points_held", "import", folder / "wide.csv", "--run", "bench/wide")
        for kind in ("csv", "jsonl", "tfevents"):
            report(f"export {kind}", "points", "export", "bench/wide", "--format", kind, "--output", folder / kind)
            report("import that", "points_added", "import", folder / kind, "--run", f"bench/{kind}")

        seconds = seconds_of(lambda: pd.read_csv(folder / "wide.csv"))
        print(f"{'pandas reads the wide CSV':28} {points / seconds:12,.0f} points/s")
        first = ["--last-step", sample // SERIES - 1]
        run("export", "bench/wide", "--format", "tfevents", "--output", folder / "sample", *first)
        reader = EventAccumulator(str(folder / "sample"), size_guidance={"scalars": 0})
        print(f"{'TensorBoard (Python) reads':28} {sample / seconds_of(reader.Reload):12,.0f} points/s")


if __name__ == "__main__":
    main()
