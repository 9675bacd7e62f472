"""How soon a stop reaches `should_stop`, and ingest with the default rules beside ingest with none."""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import outfeed
from tests.bench.measuring import load, peak_mib
from tests.support.harness import ROOT, Server
from tests.support.watchdog import AT_ONCE, configured_server, open_run

TARGETS = ["//tests/bench:load", "//client/cpp:run_benchmark"]

NO_WATCHDOG = {"rules": [{"rule": "*", "action": "off"}], "recent_tensor_bytes": 0}


def milliseconds_to_stop(server, name, chance):
    """For the rank that logs the NaN, and for another."""
    with (
        open_run(server, name, rank=0, world_size=2, rules=AT_ONCE) as sick,
        open_run(server, name, rank=1, world_size=2) as other,
    ):
        assert sick.flush(60)
        assert other.flush(60)
        # A job that has been logging, and meets its NaN at no particular moment of the client's batching.
        until = time.perf_counter() + chance.uniform(0.1, 0.3)
        while time.perf_counter() < until:
            sick.log({"loss": 1.0})
            time.sleep(0.01)
        began, times = time.perf_counter(), []
        sick.log({"loss": math.nan})
        for run in (sick, other):
            while not run.should_stop:
                assert time.perf_counter() < began + 60
                time.sleep(0.0005)
            times.append((time.perf_counter() - began) * 1000)
        return times


def stop(scratch, scale):
    chance = np.random.default_rng(0)
    with Server(scratch) as server:
        trials = [milliseconds_to_stop(server, f"bench/{i}", chance) for i in range(max(2, int(40 * scale)))]
    for who, times in zip(("the rank that logged it", "another rank"), zip(*trials, strict=True), strict=True):
        print(f"NaN to should_stop on {who}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


def points_a_second(server, series, points):
    command = [ROOT / "bazel-bin/client/cpp/run_benchmark", "bench/points", str(series), str(points // series)]
    variables = {**os.environ, "OUTFEED_SERVER": server.address}
    result = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)
    with outfeed.Client(server.address) as client:
        assert sum(found.count for found in client.series("bench/points", pattern="train/*")) == result["points"]
    return result["points"] / result["seconds"]


def ingest(scratch, scale):
    tensors = int(600 * scale)
    loads = {
        "10 losses, points/s": lambda server: points_a_second(server, 10, int(20e6 * scale)),
        "100 losses, points/s": lambda server: points_a_second(server, 100, int(20e6 * scale)),
        "10,000 losses, points/s": lambda server: points_a_second(server, 10_000, int(2e6 * scale)),
        "Raw tensors of 1 MiB, MiB/s": lambda server: tensors / load("tensors", server.address, "bench/raw", tensors),
    }
    for label, measure in loads.items():
        rates, memory = {True: [], False: []}, {}
        for watched in (True, False, False, True) * 5:
            with configured_server(scratch / "server", **({} if watched else NO_WATCHDOG)) as server:
                rates[watched].append(measure(server))
                memory[watched] = peak_mib(server)
                server.kill()
            shutil.rmtree(scratch / "server")
        on, off = statistics.median(rates[True]), statistics.median(rates[False])
        print(f"{label:28} default rules {on:11,.0f}   no rules {off:11,.0f}", end="")
        low, ratio, high = np.percentile(np.divide(rates[True], rates[False]), [25, 50, 75])
        print(f"   {ratio:.0%} ({low:.0%} to {high:.0%})", end="")
        print(f"   (peak memory {memory[True]:.0f} and {memory[False]:.0f} MiB)")


def main():
    sections = {section.__name__: section for section in (stop, ingest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of work")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["OUTFEED_SPOOL_DIR"] = str(Path(scratch, "spool"))
            sections[name](Path(scratch), arguments.scale)


if __name__ == "__main__":
    main()
