"""Ranks that are slow, starved or hung, and pauses that are no fault."""

import io
import queue
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from tests.diagnosis.case import healthy, silent
from tests.diagnosis.data import examples, images, spoiled, text
from tests.diagnosis.job import evaluate
from tests.diagnosis.models import gpt2, llama, vit

# Longer than the 90 s within which a hang is to be named.
PAUSE_SECONDS = 100


@silent("slow_rank", ranks=2, culprit=1, timed=True)
def throttled_device(job):
    model = llama()
    if job.rank == 1:
        for layer in model.model.layers:
            layer.register_forward_hook(lambda *_: time.sleep(0.05))
    job.train(DistributedDataParallel(model), text(job.rank), steps=100)


class SlowStorage(list):
    def __getitem__(self, index):
        time.sleep(0.01)
        return super().__getitem__(index)


@silent("starved_device", timed=True)
def slow_storage_and_no_workers(job):
    job.train(vit(), DataLoader(SlowStorage(examples(images(), 1600)), 16, shuffle=True), steps=100)


def about_to_hang(job):
    (job.folder / "hung").touch()


@silent("hung_rank", ranks=2, culprit=1, timed=True, hangs=True)
def rank_waits_for_a_dead_prefetcher(job):
    def wait_for_ever(_):
        about_to_hang(job)
        queue.Queue().get()

    job.train(DistributedDataParallel(gpt2()), spoiled(text(1), wait_for_ever, at=30) if job.rank else text())


@silent("hung_rank", ranks=2, culprit=1, timed=True, hangs=True)
def collective_on_one_rank(job):
    def average_a_metric():
        if job.rank == 1 and job.step == 30:
            about_to_hang(job)
            dist.all_reduce(torch.tensor(job.losses[-1]), group=metrics)

    metrics = dist.new_group()
    job.train(DistributedDataParallel(llama()), text(job.rank), after=average_a_metric)


def train_with_a_pause(job, work):
    def pause():
        if job.step == 30:
            if job.rank == 0:
                work(model.module)
            dist.barrier()

    job.train(model := DistributedDataParallel(llama()), text(job.rank), after=pause)
    assert job.learned()


@healthy(ranks=2, timed=True)
def long_evaluation_on_one_rank(job):
    def validate(model):
        losses, batches = [], text(9)
        for _ in range(2 * PAUSE_SECONDS):
            losses.append(evaluate(model, next(batches)))
            time.sleep(0.5)
        job.log({"eval/loss": sum(losses) / len(losses)})

    train_with_a_pause(job, validate)


class SlowDisk(io.BytesIO):
    def __init__(self, bytes_a_second):
        super().__init__()
        self.bytes_a_second = bytes_a_second

    def write(self, data):
        time.sleep(len(data) / self.bytes_a_second)
        return super().write(data)


@healthy(ranks=2, timed=True)
def long_checkpoint_on_one_rank(job):
    def save(model):
        size = sum(weight.nbytes for weight in model.parameters())
        torch.save(model.state_dict(), SlowDisk(size / PAUSE_SECONDS))

    train_with_a_pause(job, save)
