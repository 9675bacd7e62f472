"""What a process of a case runs. The fork server imports this once, and with it PyTorch and the models."""

import contextlib
import multiprocessing
import os
import random

import numpy as np
import torch
import torch.distributed as dist

import outfeed
import tests.diagnosis.cases  # noqa: F401
from tests.diagnosis.case import CASES
from tests.diagnosis.job import Job
from tests.diagnosis.tracing import first_bad_lines


def _act_as_launched(case, folder, rank, port):
    with (folder / "output").open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.chdir(folder)
    os.environ.update(OUTFEED_SPOOL_DIR=str(folder / "spool"), GLOO_SOCKET_IFNAME="lo")
    multiprocessing.set_start_method("fork", force=True)  # For the workers of data loaders.
    torch.set_num_threads(1)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    if case.ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(case.ranks))
        os.environ.update(LOCAL_WORLD_SIZE=str(case.ranks), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        store = dist.FileStore(str(folder / f"store{port}"), case.ranks)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=case.ranks)


def _try_alone(case, job):
    if not case.line or case.culprit not in (None, job.rank):
        return case.script(job)
    with first_bad_lines() as lines:
        case.script(job)
    print("Non-finite values arose at:", *lines, sep="\n  ")
    assert any(case.line in line for line in lines[:1] + lines[-1:])


def main(name, address, folder, rank, launch, port):
    """Without an address, the case runs without Outfeed."""
    case = CASES[name]
    _act_as_launched(case, folder, rank, port)
    with contextlib.suppress(case.raises or ()):
        if address:
            with outfeed.Run(name, address) as run:
                case.script(Job(run, folder, rank, launch))
        else:
            _try_alone(case, job := Job(None, folder, rank, launch))
            print(f"Losses of rank {rank}:", *(f"{loss:.3g}" for loss in job.losses[:: len(job.losses) // 20 + 1]))
        assert not case.raises, f"it did not raise {case.raises}"
    if case.ranks > 1:
        dist.barrier()
        dist.destroy_process_group()
