"""Makes the samples: `./run python -m tests.samples.make FOLDER`, once the programs and tests/e2e/programs are built.

A committed sample is never made again. When a format gets a new version, this makes that version's folder.
"""

import gzip
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import outfeed
from tests.cpp_jobs import CppJob
from tests.harness import Server, cli, wait_until
from tests.jobs import no_server
from tests.samples import contents
from tests.wire import Wire, rows


def pack(folder, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with gzip.GzipFile(archive, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(folder, arcname=folder.name, filter=anonymous)


def write(wire, run, *batches, end=None, **writer):
    wire.call("Write", hello={"writer": {"id": "writer", "run": run, **writer}}, batches=batches, end=end)


def log_sealed_runs(server, wire, client):
    ramp = rows(1, *((step, {"ramp": value}) for step, value in enumerate(contents.ramp(range(contents.STEPS)))))
    write(wire, "sample/draft", ramp, end={}, launch_id="first")
    resumed = rows(1, (contents.STEPS - 2, {"ramp": -1}))
    write(wire, "sample/draft", resumed, end={}, id="again", launch_id="second", resume_step=contents.STEPS - 2)
    cli(server, "rename", "sample/draft", "sample/long")

    with outfeed.Run("sample/mixed", server.address, config=contents.CONFIG, tags=["golden"], rank=70) as run:
        for step, value in enumerate(contents.ODD_VALUES):
            run.log({"odd": value}, step=step, epoch=step // 2, count=step + 1)
        for step in range(contents.TENSOR_STEPS):
            run.log_tensor("weights", contents.weights(step), step=step, role="weight")
        run.log_predictions("auc", [0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], step=0)
        run.log_ctc(
            "eval", np.eye(3)[None, [1, 0, 2]], ["aa"], step=0, kind="probs", blank=0, vocabulary=["-", "a", "b"]
        )
    wait_until(lambda: not wire.call("GetRun", run="sample/mixed").pending_evaluations, "the evaluation")

    with outfeed.Run("sample/diverged", server.address) as run:
        run.log({"loss": 1}, step=0)
        run.log_tensor("fc/output", contents.DIVERGED, step=1, role="activation")
        run.log({"loss": float("nan")}, step=1)
    wait_until(lambda: client.why("sample/diverged"), "the watchdog")

    write(wire, "sample/deleted", rows(1, (0, {"loss": 1})), end={}, start_time_us=1)
    cli(server, "delete", "sample/deleted")


def make_store(scratch, output):
    with Server(scratch / "server") as server:
        with Wire(server.address) as wire, outfeed.Client(server.address) as client:
            log_sealed_runs(server, wire, client)
        server.restart()
        # The kill leaves this one in the journal, and that in the log.
        with Wire(server.address) as wire:
            dropped = {"points": 5, "reason": "the queue was full"}
            write(wire, "sample/killed", rows(1, (0, {"loss": 0.5})), rows(2, (1, {"loss": 0.25}), dropped=dropped))
        cli(server, "stop", "sample/killed", "--reason", "enough")
        cli(server, "backup", scratch / "backup")
        server.kill()
    pack(server.data / "store", output / "store.tar.gz")
    pack(scratch / "backup", output / "backup.tar.gz")


def make_spools(scratch, output):
    """One of each client's. The Python job closes, and the C++ job is killed."""
    spool = scratch / "spool"
    with no_server() as address:
        run = outfeed.Run("sample/python", address, config=contents.CONFIG, spool_dir=spool)
        for step, value in enumerate(contents.ODD_VALUES):
            run.log({"odd": value}, step=step)
        run.log_tensor("weights", contents.weights(0), step=0)
        run.close(1)

        contents.weights(0).tofile(scratch / "weights")
        with CppJob(address, "sample/cpp", {"OUTFEED_SPOOL_DIR": spool}) as job:
            for step, value in enumerate(contents.ODD_VALUES):
                job.log({"odd": value}, step=step)
            job.tensor(name="weights", file=scratch / "weights", dtype=2, shape=[2, 3], step=0)
            job.flush(ms=1000)
    pack(spool, output / "spool.tar.gz")


def main(output):
    output.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OUTFEED_SPOOL_DIR"] = f"{scratch}/unused"
        make_store(Path(scratch), output)
        make_spools(Path(scratch), output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
