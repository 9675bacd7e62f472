"""Durable ingest beside its floor and its peers, a crowd of writers, and the bytes that a point takes."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import outfeed
from tests.bench import client_bench
from tests.bench.measuring import PROGRAMS, folder_bytes, load, peak_mib
from tests.support.harness import ROOT, Server
from tests.support.wire import Wire

TARGETS = ["//tests/bench:load", "//tests/bench:bare_server", "//client/cpp:run_benchmark"]
ENVIRONMENT = "client-peers"

POINTS = 100_000_000
# The server seals a quiet run within 10 s, keeps what that replaced for 10 more, and then compacts.
SECONDS_TO_IDLE = 27


def bare_seconds(kind, messages, *folder):
    with subprocess.Popen([PROGRAMS / "bare_server", *folder], stdout=subprocess.PIPE, text=True) as server:
        try:
            return load(kind, f"127.0.0.1:{server.stdout.readline().strip()}", messages)
        finally:
            server.kill()


def sustained(scratch):
    floor = POINTS / bare_seconds("points", POINTS // 10_000, scratch / "floor")
    shutil.rmtree(scratch / "floor")
    os.sync()
    with Server(scratch) as server, outfeed.Client(server.address) as client:
        command = [ROOT / "bazel-bin/client/cpp/run_benchmark", "bench/sustained", "100", str(POINTS // 100)]
        done = subprocess.run(command, env={**os.environ, "OUTFEED_SERVER": server.address}, stdout=subprocess.PIPE)
        rate = POINTS / json.loads(done.stdout)["seconds"]
        # The server pauses a writer whose journal is 12 MiB ahead of sealing, so the rate is sealing's too.
        assert sum(series.count for series in client.series("bench/sustained", pattern="train/*")) == POINTS
        memory = peak_mib(server)
        print(f"The floor, 10,000 points a synced value   {floor:13,.0f} points/s")
        print(f"Outfeed, C++ client, 100 series           {rate:13,.0f} points/s, {rate / floor:.0%} of the floor")
        print(f"  server's peak memory {memory:.0f} MiB")
        peers = [client_bench.tensorboard_one_event, client_bench.mlflow_batches]
        for tracker, peer in client_bench.measure(peers, scratch, server)[1].items():
            label = client_bench.TRACKERS[tracker][0]
            print(f"{label:41} {peer:13,.0f} points/s; Outfeed is {rate / peer:,.0f} times that")


def tensors(scratch):
    count = 1500
    bare = count * 2**20 / bare_seconds("bytes", count) / 1e9
    with Server(scratch) as server:
        ours = count * 2**20 / load("tensors", server.address, "bench/tensors", count) / 1e9
        print(f"Raw tensors of 1 MiB: {ours:.2f} GB/s, {ours / bare:.0%} of a bare gRPC stream's {bare:.2f} GB/s")
        print(f"  server's peak memory {peak_mib(server):.0f} MiB")


def crowd(scratch):
    writers, seconds = 1000, 30
    chance = np.random.default_rng(0)
    emissions = chance.normal(size=(500, 32)).astype(np.float32)
    emissions[np.arange(500), chance.integers(32, size=500)] += 10
    with Server(scratch) as server, outfeed.Client(server.address) as client:
        command = [PROGRAMS / "load", "crowd", server.address, str(writers), str(seconds)]
        times = {"chart": [], "decode": []}
        actions = {
            "chart": lambda: client.charts(f"crowd/job{chance.integers(writers // 4)}", "loss3"),
            "decode": lambda: client.decode(emissions, kind="logits", blank=0),
        }
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as jobs:
            jobs.stdout.readline()
            while jobs.poll() is None:
                for name, action in actions.items():
                    began = time.perf_counter()
                    action()
                    times[name].append((time.perf_counter() - began) * 1000)
                time.sleep(0.03)
            result = json.loads(jobs.stdout.readline())
        stored = sum(series.count for run in client.runs() for series in client.series(run))
        assert stored == result["acknowledged"] * 10 == writers * seconds * 100
        print(f"{writers:,} writers, 10 values ten times a second for {seconds} s: all {stored:,} points stored")
        print(f"  acknowledgement: median {result['median_ms']:.1f} ms, p99 {result['p99_ms']:.1f} ms")
        for name, taken in times.items():
            median, p99 = np.percentile(taken, [50, 99])
            print(f"  {name}: median {median:.1f} ms, p99 {p99:.1f} ms ({len(taken)} calls)")
        print(f"  server's peak memory {peak_mib(server):.0f} MiB")


def log_losses(server, steps, rows_in_a_batch):
    """Ten noisy float32 losses a step, with steps 300 ms apart, give or take 30."""
    chance = np.random.default_rng(0)
    losses = (2 / (1 + np.arange(steps)[:, None] / 1e4) * chance.lognormal(0, 0.1, (steps, 10))).astype(np.float32)
    times = (1.7e12 + np.cumsum(chance.normal(300, 30, steps))).astype(np.int64)
    with Wire(server.address) as wire:
        stream = wire.ingest("bench/disk")
        for number, first in enumerate(range(0, steps, rows_in_a_batch), 1):
            part = slice(first, first + rows_in_a_batch)
            scalars = {"steps": range(steps)[part], "times_ms": times[part], "sizes": [10] * rows_in_a_batch}
            scalars |= {"name_indexes": list(range(10)) * rows_in_a_batch, "values": losses[part].ravel().tolist()}
            stream.send(batch={"number": number, "names": client_bench.NAMES, "scalars": scalars})
            # At a real job's pace a seal would take in 33 rows. An End starts one, so that this is no easier.
            if number % 33 == 0:
                stream.send(end={})
        stream.send(end={})
        stream.finish()


def disk(scratch):
    steps = 100_000
    with contextlib.ExitStack() as stack:
        servers = {rows: stack.enter_context(Server(scratch / str(rows))) for rows in (1, 1000)}
        for rows, server in servers.items():
            log_losses(server, steps, rows)
        time.sleep(SECONDS_TO_IDLE)
        for rows, server in servers.items():
            size = folder_bytes(server.data) / (steps * 10)
            print(f"On disk once idle, {steps * 10:,} points in batches of {rows:,} rows: {size:.2f} bytes a point")


def main():
    sections = {section.__name__: section for section in (sustained, tensors, crowd, disk)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    for name in parser.parse_args().sections or sections:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["OUTFEED_SPOOL_DIR"] = str(Path(scratch, "spool"))
            sections[name](Path(scratch))


if __name__ == "__main__":
    main()
