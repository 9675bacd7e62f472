"""Charts beside TensorBoard's, averages and listings at scale, and the cost of starting on much data."""

import contextlib
import http.client
import json
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import outfeed
from tests.bench.measuring import load, median_ms, peak_mib
from tests.support.harness import Server, wait_until
from tools.cache import made_once
from tools.shell import CACHE

TARGETS = ["//tests/bench:load"]
ENVIRONMENT = "client-peers"

MILLION = 1_000_000


def event_folder():
    """The series of `load spiky`, as TensorBoard's own writer stores it. That is slow, so it is kept."""

    def write(staged):
        from torch.utils.tensorboard import SummaryWriter

        print("Writing a million points with TensorBoard's writer (once)", flush=True)
        values = np.random.default_rng(0).normal(2, 0.1, MILLION)
        values[123 :: MILLION // 20] = 100
        values[MILLION // 40 :: MILLION // 20] = math.nan
        with SummaryWriter(staged, max_queue=10_000) as writer:
            for step, value in enumerate(values.tolist()):
                writer.add_scalar("loss", value, step)

    return made_once(CACHE / "spiky-events", write)


def tensorboard_chart():
    """Returns the time of a chart once the run is loaded, and the values in it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", event_folder(), "--load_fast=true"]
    command += ["--host=127.0.0.1", f"--port={port}", "--reload_interval=0"]
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def chart():
        with contextlib.suppress(OSError), contextlib.closing(connection):
            connection.request("GET", "/data/plugin/scalars/scalars?run=.&tag=loss")
            response = connection.getresponse()
            return json.loads(response.read()) if response.status == 200 else None

    def loaded():
        time.sleep(0.2)
        return (points := chart()) and points[-1][1] == MILLION - 1 and points

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            values = np.array([float(point[2]) for point in wait_until(loaded, "TensorBoard to load", 120)])
            return median_ms(chart), values
        finally:
            process.terminate()


def start_up(server):
    """The seconds to start and answer a first chart, and the memory after that."""
    times = []
    for _ in range(5):
        server.stop()
        began = time.perf_counter()
        with outfeed.Client(server.start().address) as client:
            client.chart("bench/spiky", "loss")
        times.append(time.perf_counter() - began)
    return statistics.median(times), peak_mib(server)


def measure_series(folder, points, peer_ms):
    with Server(folder) as server, outfeed.Client(server.address) as client:
        load("spiky", server.address, "bench/spiky", points)
        buckets = client.chart("bench/spiky", "loss")
        assert sum(bucket.count for bucket in buckets) == points
        spikes, nans = sum(bucket.max == 100 for bucket in buckets), sum(bucket.nan_count for bucket in buckets)
        os.sync()
        time.sleep(4)  # The compaction that follows a burst.
        chart = median_ms(lambda: client.chart("bench/spiky", "loss"))
        average = median_ms(lambda: client.average("bench/spiky"))
        memory = peak_mib(server)
        seconds, fresh_memory = start_up(server)
    print(
        f"{points // MILLION:5}M {chart:9.2f} {chart / peer_ms:15.2f} {spikes:7} {nans:5} {average:11.2f}"
        f" {memory:9.0f} {seconds * 1000:12.0f} {fresh_memory:13.0f}",
        flush=True,
    )


def measure_listing(folder):
    names = [f"encoder.layers.{n // 100}.block.{n % 100}/grad_norm" for n in range(20_000)]
    values = np.random.default_rng(0).random(len(names)).tolist()
    with Server(folder) as server, outfeed.Client(server.address) as client:
        with outfeed.Run("bench/wide", server.address) as run:
            for _ in range(100):
                run.log(dict(zip(names, values, strict=True)))
                assert run.flush(60)
            assert len(client.series("bench/wide", pattern="encoder*")) == len(names)
            live = median_ms(lambda: client.series("bench/wide"), 9)
        time.sleep(2)
        ended = median_ms(lambda: client.series("bench/wide"), 9)
        print(f"Listing 20,000 series of 100 points: {live:.0f} ms while they are logged, {ended:.0f} ms afterwards")
        print(f"  server's peak memory {peak_mib(server):.0f} MiB")


def main():
    peer_ms, values = tensorboard_chart()
    print(
        f"TensorBoard's chart of 1M points, once loaded: {peer_ms:.2f} ms for a sample of {len(values):,}, "
        f"with {np.sum(values == 100)} of 20 spikes and {np.isnan(values).sum()} of 20 NaNs"
    )
    print("Points  Chart ms  of TensorBoard  Spikes  NaNs  Average ms  Peak MiB  Start-up ms  Start-up MiB")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OUTFEED_SPOOL_DIR"] = str(Path(scratch, "spool"))
        for points in (MILLION, 10 * MILLION, 100 * MILLION):
            measure_series(Path(scratch, str(points)), points, peer_ms)
        measure_listing(Path(scratch, "wide"))


if __name__ == "__main__":
    main()
