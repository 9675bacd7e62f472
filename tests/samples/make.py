"""Makes the samples: `./run python -m tests.samples.make FOLDER`, once the programs and tests/e2e/programs are built.

A committed sample is never made again. When a format gets a new version, this makes that version's folder, of
which only the files of the formats that changed are kept.
"""

import gzip
import json
import os
import pickle
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import outfeed
from tests.samples import contents
from tests.support.cpp_jobs import CppJob
from tests.support.harness import Server, cli, wait_until
from tests.support.jobs import Job, no_server
from tests.support.secured import SecuredServer, environment
from tests.support.wire import Wire, rows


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
    cli(server, "delete", "sample/deleted", "--purge")


def threshold(name):
    return [{"rule": "threshold", "names": [name], "above": contents.THRESHOLDS[name]}]


def log_family(wire, client):
    """A rank, its child and a side job. The last two fail, which would be the run's state if they were ranks."""
    run, failed = "sample/family", {"outcome": "OUTCOME_FAILED"}
    launch = {"launch_id": "launch", "start_time_us": 1_700_000_000_000_000}

    def batch(step, rules):
        return rows(1, (step, {"x": step}), rules_json=json.dumps({"rules": threshold(rules)}))

    write(wire, run, batch(1, "attempt"), end={}, **launch)
    client.clear_average(run)
    child = {"kind": "WRITER_KIND_CHILD", "parent_id": "writer", "parent_start_time_us": launch["start_time_us"]}
    write(wire, run, rows(1, (2, {"x": 2})), end=failed, id="child", **launch, **child)
    write(wire, run, batch(4, "side_job"), end=failed, id="side", kind="WRITER_KIND_SIDE_JOB")
    client.set_rules(run, threshold("by_hand"), merge=True)
    wire.call("ClaimImport", **contents.CLAIM)


def log_reruns(server, wire, client):
    """Three runs of one name. The first is resumed, tagged and stopped, and the second is deleted."""
    run = "sample/rerun"
    for lr, steps in contents.LAUNCHES:
        with outfeed.Run(run, server.address, config={"lr": lr}, rules=threshold("attempt")) as job:
            for step in steps:
                job.log({"loss": lr}, step=step)
    outfeed.Run(f"{run}~2", server.address, tags="best").close()
    client.stop(f"{run}~2", "enough")
    client.delete(f"{run}~3")
    shares = [{"norm": {"share": share, "share_count": 2, "sum_of_squares": (3 + share) ** 2}} for share in (0, 1)]
    write(wire, run, {"number": 1, "names": ["norm"], "evaluations": shares}, end={}, kind="WRITER_KIND_SIDE_JOB")


def log_large_value(server):
    """The scores take 4.8 MB, and so two parts. The AUC is 2/3, and needs both."""
    scores, labels = np.repeat([0.5, 0.25, 0.75], [300_000, 200_000, 100_000]), np.repeat([1, 0], 300_000)
    with outfeed.Run("sample/large", server.address) as run:
        run.log_predictions("auc", scores, labels, step=0)
        assert run.flush(60)


def log_slow_evaluation(server):
    """Its emissions still wait when the server is killed. Each row reads "abab...", one edit from its reference."""
    logits = np.tile(8 * np.eye(27, dtype="f4")[[1, 2]], (8, 250, 1))
    form = {"kind": "logits", "blank": 0, "vocabulary": "-abcdefghijklmnopqrstuvwxyz", "beam_width": 1000}
    with outfeed.Run("sample/waiting", server.address) as run:
        run.log_ctc("eval", logits, ["ab" * 249 + "ac"] * len(logits), step=0, **form)


def interrupt_jobs(server, spool):
    """Stops the server under a job of each client's, so that step 0 is in the store and the rest in the spool."""
    source = """
        run = outfeed.Run(NAME)
        run.log({"x": 0}, step=0)
        print(run.flush(60))
        input()
        run.log({"x": 1}, step=1)
        if not os.fork():
            run.log({"x": 2}, step=2)
            os._exit(0)
        os.wait()
        run.close(1)
    """
    with (
        Job(source, server.address, "sample/cut-python", OUTFEED_SPOOL_DIR=spool) as python,
        CppJob(server.address, "sample/cut-cpp", {"OUTFEED_SPOOL_DIR": spool}) as cpp,
    ):
        cpp.log({"x": 0}, step=0)
        assert (python.line(), cpp.flush(ms=60_000)) == ("True", "OK")
        server.stop()
        python.resume()
        cpp.log({"x": 1}, step=1)
        cpp.flush(ms=1000)
        python.wait()
    assert (len(list(spool.glob("*/*/header"))), len(list(spool.glob("*/*/progress")))) == (3, 2)


def make_store(scratch, output):
    with Server(scratch / "server") as server:
        with Wire(server.address) as wire, outfeed.Client(server.address) as client:
            log_sealed_runs(server, wire, client)
            log_family(wire, client)
            log_reruns(server, wire, client)
        log_large_value(server)
        interrupt_jobs(server, scratch / "interrupted")
        server.start()
        # The kill leaves this one in the journal, and that in the log.
        with Wire(server.address) as wire:
            dropped = {"points": 5, "reason": "the queue was full"}
            write(wire, "sample/killed", rows(1, (0, {"loss": 0.5})), rows(2, (1, {"loss": 0.25}), dropped=dropped))
            stream = wire.ingest("sample/killed")
            stream.send(skip={"first_number": 3, "last_number": 5, "reason": "the spool was damaged"})
            stream.wait_for(5)
            stream.finish()
            cli(server, "stop", "sample/killed", "--reason", "enough")
            log_slow_evaluation(server)
            cli(server, "backup", scratch / "backup")
            assert wire.call("GetRun", run="sample/waiting").pending_evaluations
            server.kill()
    pack(server.data / "store", output / "store.tar.gz")
    pack(scratch / "backup", output / "backup.tar.gz")
    pack(scratch / "interrupted", output / "interrupted.tar.gz")


def make_secured(scratch, output):
    """A store and its backup. Of the secrets, only that of a token that may read one project is kept."""
    folder = scratch / "secured"
    folder.mkdir()
    with SecuredServer(scratch / "secured-server") as server:
        for run in ("sample/shown", "other/hidden"):
            server.api(server.admin, "Log", run=run, values={"x": 1})
        (folder / "throwaway-token").write_text(server.token("read", "sample", name="throwaway"))
        cli(server, "backup", folder / "backup", env=environment(server.admin))
    shutil.copytree(server.data / "store", folder / "store")
    shutil.copy(server.authority, folder)
    pack(folder, output / "secured.tar.gz")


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


def make_pickle(scratch, output):
    """Protocol 0 does not count the bytes of a text, so one can be replaced."""
    spool = scratch / "pickled"
    # On a host of the same name, a process that had the same id would pass for the run's rank.
    with no_server() as address, mock.patch("socket.gethostname", return_value="sample.invalid"):
        run = outfeed.Run("sample/pickled", address, rank=3, world_size=4, attempt_id="launch", spool_dir=spool)
        run.log({"x": 0}, step=41)
        pickled = pickle.dumps(run, protocol=0)
        run.close(0)
    marked = pickled.replace(address.encode(), contents.SERVER_MARK).replace(bytes(spool), contents.SPOOL_MARK)
    (output / "run.pickle").write_bytes(marked)


def main(output):
    output.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OUTFEED_SPOOL_DIR"] = f"{scratch}/unused"
        for make in (make_store, make_secured, make_spools, make_pickle):
            make(Path(scratch), output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
