"""SIGKILL under load, again and again. `./run crash` does it 200 times."""

import concurrent.futures
import os
import random
import subprocess
import threading
import time

import numpy as np

import outfeed
from tests.support.harness import BIN, wait_until
from tests.support.jobs import Job
from tests.support.load import Writer
from tests.support.operating import offline

KILLS = int(os.environ.get("OUTFEED_CRASH_KILLS", "8"))
SEED = int(os.environ.get("OUTFEED_CRASH_SEED", "1"))

JOB = """
with outfeed.Run(NAME) as run:
    done = threading.Event()
    threading.Thread(target=lambda: (input(), done.set())).start()
    step = 0
    while not done.wait(0.02):
        run.log({"loss": step / 3}, step=step)
        run.flush(timeout=0.02)
        step += 1
    assert run.flush(timeout=100)
print(step)
"""


def kill_while_it_recovers(server, delay):
    command = [BIN / "outfeed-server", "--data", server.data, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with server.log.open("ab") as log, subprocess.Popen(command, stderr=log) as process:
        time.sleep(delay)
        assert process.poll() is None, server.log.read_text()
        process.kill()


def kill_under_load(server, writers, delay):
    before = [writer.acknowledged for writer in writers]
    stop = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(len(writers)) as pool:
        streams = [pool.submit(writer.stream, server, stop, 0.002 + writer.rows / 100_000) for writer in writers]
        try:
            wait_until(
                lambda: (
                    any(stream.done() for stream in streams)
                    or all(writer.acknowledged > count for writer, count in zip(writers, before, strict=True))
                ),
                "the load to begin",
            )
            time.sleep(delay)
            # A writer's end sets off a seal, so that the kill often falls inside one.
            Writer(writers[0].run, rank=3).write(server, 0, end=True)
            time.sleep(delay / 20)
            assert server.process.poll() is None, server.log.read_text()
        finally:
            server.kill()
            stop.set()
        for stream in streams:
            stream.result()


def test_every_acknowledged_point_is_there_once(own_server, run_name):
    chance = random.Random(SEED)
    # Rank 70 is in another shard.
    writers = [Writer(run_name, 0, rows=10), Writer(run_name, 1, rows=1500), Writer(run_name, 70, 100, tensors=True)]
    for writer in writers:
        writer.write(own_server, 1)
    with Job(JOB, own_server.address, f"{run_name}-client") as job:
        for _ in range(KILLS):
            kill_under_load(own_server, writers, chance.uniform(0, 0.2))
            if chance.random() < 0.2:
                kill_while_it_recovers(own_server, chance.uniform(0, 0.1))
            own_server.start()
        job.resume()
        logged = int(job.line())
        job.wait()

    points = sum(writer.check(own_server) * writer.rows for writer in writers)
    with outfeed.Client(own_server.address) as client:
        history = client.history(f"{run_name}-client", "loss")
    np.testing.assert_array_equal(history.values, np.arange(logged) / 3)
    own_server.stop()
    assert "No damage found" in offline("verify", "--data", own_server.data)
    own_server.start()
    for writer in writers:
        writer.check(own_server)
    print(f"\nSeed {SEED}: after {KILLS} kills under load, all {points + logged:,} points are there once.")
