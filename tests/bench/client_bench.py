"""What logging costs a Python job, beside TensorBoard's writer, W&B offline, MLflow and Trackio.

Every call logs ten scalars. Each tracker runs in a process of its own, on the same disk, with its telemetry off.
"Paced" times single calls 2 ms apart; the trackers take turns, so that a drift of the machine touches all alike.
"Sustained" logs flat out and stops the clock when the data is stored: for Outfeed when the server has
acknowledged it after an fsync, for a peer when its own finish or flush returns.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np

import outfeed
from tests.support.harness import Server
from tests.support.jobs import no_server

ENVIRONMENT = "client-peers"

NAMES = [f"train/metric_{index}" for index in range(10)]
ROUNDS = 3
TURNS = 10
CALLS_A_TURN = 100
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
}


# Each tracker gives a function log(values, step), and has stored everything once its block ends.
@contextlib.contextmanager
def bare_deque(folder):
    queue = deque()
    yield lambda values, step: queue.append((values.copy(), step, time.time_ns()))


@contextlib.contextmanager
def ours(folder):
    run = outfeed.Run(f"bench/{folder.name}", spool_dir=folder)
    assert run.flush()
    yield run.log
    assert run.close(60)


@contextlib.contextmanager
def ours_without_server(folder):
    with no_server() as address:
        run = outfeed.Run("bench/down", address, spool_dir=folder)
        yield run.log
        run.close(0)


@contextlib.contextmanager
def tensorboard_scalars(folder):
    from torch.utils.tensorboard import SummaryWriter

    def log(values, step):
        for name, value in values.items():
            writer.add_scalar(name, value, step)

    with SummaryWriter(folder, max_queue=100_000) as writer:
        yield log


@contextlib.contextmanager
def tensorboard_one_event(folder):
    from tensorboard.compat.proto.summary_pb2 import Summary
    from torch.utils.tensorboard import SummaryWriter

    def log(values, step):
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in values.items()])
        writer.file_writer.add_summary(summary, step)

    with SummaryWriter(folder, max_queue=100_000) as writer:
        yield log


@contextlib.contextmanager
def wandb_offline(folder):
    import wandb

    settings = wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True)
    with wandb.init(project="bench", dir=folder, mode="offline", settings=settings) as run:
        yield lambda values, step: run.log(values, step=step, commit=True)


@contextlib.contextmanager
def mlflow_run(folder):
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    with mlflow.start_run() as run:
        yield mlflow, run.info.run_id
        mlflow.flush_async_logging()


@contextlib.contextmanager
def mlflow_async(folder):
    with mlflow_run(folder) as (mlflow, _):
        yield lambda values, step: mlflow.log_metrics(values, step, synchronous=False)


@contextlib.contextmanager
def mlflow_batches(folder):
    with mlflow_run(folder) as (mlflow, run_id):
        client, metrics = mlflow.MlflowClient(), []

        def log(values, step):
            now = time.time_ns() // 1_000_000
            metrics.extend(mlflow.entities.Metric(name, value, now, step) for name, value in values.items())
            if len(metrics) == 1000:  # The most that it takes in a call.
                client.log_batch(run_id, metrics)
                metrics.clear()

        yield log
        assert not metrics


@contextlib.contextmanager
def trackio_local(folder):
    import trackio

    run = trackio.init(folder.name, embed=False, auto_log_cpu=False, auto_log_gpu=False, capture_console=False)
    yield run.log
    trackio.finish()


# The label, whether it is paced, and how many calls it sustains: enough for a second or more.
TRACKERS = {
    bare_deque: ("a bare deque append with a snapshot", True, 0),
    ours: ("Outfeed", True, 1_000_000),
    ours_without_server: ("Outfeed, server down", True, 0),
    tensorboard_scalars: ("TensorBoard, add_scalar", True, 2_000),
    tensorboard_one_event: ("TensorBoard, ten values in one event", True, 15_000),
    wandb_offline: ("W&B offline", True, 5_000),
    mlflow_async: ("MLflow, SQLite, asynchronous", True, 0),
    mlflow_batches: ("MLflow, SQLite, batches of 1,000", False, 500),
    trackio_local: ("Trackio", True, 30_000),
}
PEERS = list(TRACKERS)[3:]


def work(tracker, folder, address, pipe):
    """The body of a tracker's process. Each message from the pipe starts one measurement."""
    for name in [name for name in os.environ if name.startswith(("TRACKIO", "WANDB", "MLFLOW"))]:
        del os.environ[name]
    os.environ.update(NO_TELEMETRY, HOME=str(folder), TRACKIO_DIR=str(folder), OUTFEED_SERVER=address)
    (folder / "paced").mkdir(parents=True)
    os.chdir(folder)
    with (folder / "output").open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)

    rows = [dict(zip(NAMES, row, strict=True)) for row in np.random.default_rng(0).random((1000, 10)).tolist()]
    with tracker(folder / "paced") as log:
        pipe.send("ready")
        while steps := pipe.recv():
            times = []
            for step in steps:
                time.sleep(0.002)
                values = dict(rows[step % len(rows)])  # A job makes its dict just before the call.
                began = time.perf_counter_ns()
                log(values, step=step)
                times.append((time.perf_counter_ns() - began) / 1000)
            pipe.send(times)
    pipe.send("stored")
    for round_number in range(ROUNDS):
        calls = pipe.recv()
        (place := folder / f"sustained{round_number}").mkdir()
        with tracker(place) as log:
            began = time.perf_counter()
            for step in range(calls):
                log(rows[step % len(rows)], step=step)
        pipe.send(calls * len(NAMES) / (time.perf_counter() - began))


class Worker:
    def __init__(self, tracker, scratch, server):
        context, self._folder = multiprocessing.get_context("spawn"), scratch / tracker.__name__
        self._pipe, far_end = context.Pipe()
        self.process = context.Process(target=work, args=(tracker, self._folder, server.address, far_end))
        self.process.start()
        far_end.close()

    def answer(self):
        try:
            return self._pipe.recv()
        except EOFError:
            raise SystemExit((self._folder / "output").read_text()) from None

    def ask(self, request):
        self._pipe.send(request)
        return self.answer()


def measure(trackers, scratch, server):
    """Each tracker's call times in µs, and the median of its points a second."""
    workers = {tracker: Worker(tracker, scratch, server) for tracker in trackers}
    try:
        times = {tracker: [] for tracker in trackers if TRACKERS[tracker][1]}
        for worker in workers.values():
            worker.answer()
        for turn in range(TURNS):
            for tracker, found in times.items():
                found += workers[tracker].ask(range(turn * CALLS_A_TURN, (turn + 1) * CALLS_A_TURN))
                time.sleep(0.6 if tracker in (mlflow_async, trackio_local) else 0.1)  # Its background work ends.
        for worker in workers.values():
            worker.ask(None)
        rates = {tracker: [] for tracker in trackers if TRACKERS[tracker][2]}
        for _ in range(ROUNDS):
            for tracker, found in rates.items():
                found.append(workers[tracker].ask(TRACKERS[tracker][2]))
        return times, {tracker: np.median(rates.get(tracker, 0)) for tracker in trackers}
    finally:
        for worker in workers.values():
            worker.process.terminate()
        for worker in workers.values():
            worker.process.join()


def longest_way_to_the_spool(folder):
    """In ms, with no server, while the job's thread never lets go of the interpreter by itself."""

    def spooled():
        return run._writer.outbox.spooled_bytes()

    longest = 0
    with no_server() as address:
        run = outfeed.Run("bench/spool", address, spool_dir=folder, system_interval=None)
        for _ in range(30):
            before, began = spooled(), time.perf_counter()
            run.log(dict.fromkeys(NAMES, 1.0))
            while spooled() == before:
                pass
            longest = max(longest, 1000 * (time.perf_counter() - began))
        run.close(0)
    return longest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true")
    trackers = [tracker for tracker in TRACKERS if not (parser.parse_args().no_peers and tracker in PEERS)]
    print("Measuring; this takes about two minutes.", flush=True)
    with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as scratch, Server(Path(scratch, "server")) as server:
        times, rates = measure(trackers, Path(scratch), server)
        logging.getLogger("outfeed").setLevel(logging.ERROR)
        to_spool = longest_way_to_the_spool(Path(scratch, "spool"))
        stored = outfeed.Client(server.address).series("bench/sustained0", pattern="train/*")
        assert [series.count for series in stored] == [TRACKERS[ours][2]] * len(NAMES), stored

    medians = {tracker: np.median(found) for tracker, found in times.items()}
    print(f"{'':38}{'paced median µs':>16}{'p99 µs':>10}{'sustained points/s':>20}")
    for tracker in trackers:
        paced = f"{medians[tracker]:16,.1f}{np.percentile(times[tracker], 99):10,.1f}" if tracker in times else ""
        print(f"{TRACKERS[tracker][0]:38}{paced:26}" + (f"{rates[tracker]:20,.0f}" if rates[tracker] else ""))
    print(f"\nThe slowest of 30 points reached the spool in {to_spool:.0f} ms (goal: 250).")
    if PEERS[0] in trackers:
        best = min(medians[peer] for peer in PEERS if peer in medians)
        up, down = best / medians[ours], best / medians[ours_without_server]
        print(f"The best peer's call takes {up:.1f} times as long, and {down:.1f} with our server down (goal: 10).")
        print(f"Sustained ingest is {rates[ours] / max(map(rates.get, PEERS)):.1f} times the best peer's (goal: 20).")


if __name__ == "__main__":
    main()
