"""Two servers on a sharded MongoDB: throughput beside the embedded store's, and what a point costs the database."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import outfeed
from tests.bench.measuring import PROGRAMS, load, median_ms
from tests.support.harness import ROOT, Server
from tools.mongodb import LocalMongoDb

TARGETS = ["//tests/bench:load", "//client/cpp:run_benchmark"]

ROWS_PER_SECOND = 2
VALUES_PER_ROW = 10
# Until sealing and merging are under way; the measurement then covers two rounds of them.
WARM_UP_SECONDS = 11
STEADY_SECONDS = 20


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Cluster:
    """Two new servers on an empty database."""

    def __init__(self, stack, database, folder):
        self.database = database
        self.servers = [Server(folder / name, "--store", database.uri(folder.name)) for name in "ab"]
        for server in self.servers:
            stack.callback(server.start().kill)
        self.address = ",".join(server.address for server in self.servers)
        self._primaries = [stack.enter_context(shard.primary().connect()) for shard in self.database.shards]
        self._router = stack.enter_context(self.database.entry.connect())

    def meters(self):
        """Commands and documents as MongoDB counts them, and CPU seconds."""
        meters = Counter(seconds=time.monotonic())
        commands = self._router.admin.command("serverStatus")["metrics"]["commands"]
        meters["reads"] = sum(commands[name]["total"] for name in ("find", "getMore", "aggregate"))
        meters["writes"] = sum(commands[name]["total"] for name in ("insert", "update", "delete"))
        for primary in self._primaries:
            documents = primary.admin.command("serverStatus")["metrics"]["document"]
            meters["documents"] += documents["inserted"] + documents["updated"] + documents["deleted"]
        meters["outfeed"] = sum(cpu_seconds(server.process) for server in self.servers)
        meters["mongos"] = cpu_seconds(self.database.entry.process)
        meters["mongod"] = sum(cpu_seconds(node.process) for shard in self.database.shards for node in shard.members)
        return meters


def report(used, points):
    seconds = used["seconds"]
    print(f"  {points / seconds:,.0f} points/s")
    for what, name in (("read commands", "reads"), ("write commands", "writes"), ("documents written", "documents")):
        print(f"  {what:18} {used[name] / seconds:8,.0f} a second, {used[name] / points:.2g} a point")
    print("  cores busy:", ", ".join(f"{name} {used[name] / seconds:.2f}" for name in ("outfeed", "mongos", "mongod")))


def log_flat_out(addresses, points):
    """Returns the seconds in which a C++ client for each address, together, made that many points durable."""
    command = [ROOT / "bazel-bin/client/cpp/run_benchmark"]
    runs = [f"bench/sustained{i}" for i in range(len(addresses))]
    began = time.monotonic()
    jobs = [
        subprocess.Popen(
            [*command, run, "100", str(points // 100 // len(addresses))],
            env={**os.environ, "OUTFEED_SERVER": address},
            stdout=subprocess.DEVNULL,
        )
        for run, address in zip(runs, addresses, strict=True)
    ]
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    seconds = time.monotonic() - began
    with outfeed.Client(addresses[0]) as client:
        assert sum(series.count for run in runs for series in client.series(run, pattern="train/*")) == points
    return seconds


def chart_ms(address, run, name, repeats):
    with outfeed.Client(address) as client:
        return median_ms(lambda: client.chart(run, name), repeats)


def sustained(cluster, scratch, scale):
    points, charted = int(20e6 * scale), int(1e6 * scale)
    print(f"Two C++ clients log {points:,} points in 100 series each, one to each server")
    before = cluster.meters()
    seconds = log_flat_out([server.address for server in cluster.servers], points)
    report(Counter({**(cluster.meters() - before), "seconds": seconds}), points)
    load("spiky", cluster.servers[0].address, "bench/spiky", charted)
    ours = chart_ms(cluster.servers[1].address, "bench/spiky", "loss", 30)
    with Server(scratch / "embedded") as server:
        embedded = log_flat_out([server.address] * 2, points)
        load("spiky", server.address, "bench/spiky", charted)
        theirs = chart_ms(server.address, "bench/spiky", "loss", 30)
    print(f"  {embedded / seconds:.0%} of the embedded store's {points / embedded:,.0f} points/s")
    print(f"  a chart of {charted:,} points from the other server: {ours:.1f} ms; embedded, {theirs:.1f} ms")


def paced(cluster, jobs, ranks):
    print(f"{jobs} job(s) of {ranks} ranks, each of which sends {ROWS_PER_SECOND} batches of 10 values a second")
    seconds = WARM_UP_SECONDS + STEADY_SECONDS + 1
    project = f"of{ranks}"
    command = [PROGRAMS / "load", "jobs", cluster.address, project, jobs, ranks, ROWS_PER_SECOND, seconds]
    began = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as writers:
        writers.stdout.readline()
        print(f"  all have connected after {time.monotonic() - began:.1f} s")
        time.sleep(WARM_UP_SECONDS)
        before = cluster.meters()
        time.sleep(STEADY_SECONDS)
        used = cluster.meters() - before
        result = json.loads(writers.stdout.readline())
    rows = jobs * ranks * ROWS_PER_SECOND
    with outfeed.Client(cluster.address) as client:
        stored = sum(series.count for job in range(jobs) for series in client.series(f"{project}/job{job}"))
    assert stored == result["acknowledged"] * VALUES_PER_ROW == rows * seconds * VALUES_PER_ROW
    report(used, rows * VALUES_PER_ROW * used["seconds"])
    print(f"  acknowledged {result['median_ms']:.0f} ms after a row was due (p99 {result['p99_ms']:.0f} ms)")
    print(f"  a chart of one job afterwards: {chart_ms(cluster.address, f'{project}/job0', 'loss0', 5):.0f} ms")


def main():
    sections = {
        "jobs": lambda cluster, _, scale: paced(cluster, max(1, int(40 * scale)), 8),
        "ranks": lambda cluster, _, scale: paced(cluster, 1, int(500 * scale)),
        "sustained": sustained,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    parser.add_argument("--scale", type=float, default=1, help="of the load")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as folder, LocalMongoDb(Path(folder), (3, 3)) as database:
        os.environ["OUTFEED_SPOOL_DIR"] = f"{folder}/spool"
        for name in options.sections or sections:
            with contextlib.ExitStack() as stack:
                sections[name](Cluster(stack, database, Path(folder, name)), Path(folder), options.scale)


if __name__ == "__main__":
    main()
