"""One process of a case, and the training loop that the cases share."""

import contextlib
import itertools
import math
import statistics
import zlib

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F

import outfeed.torch

STEPS = 60


def adamw(model, lr=3e-3, **options):
    return torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr, **options)


def task_loss(model, batch):
    if "images" in batch:
        return F.cross_entropy(model(batch["images"]), batch["labels"])
    return model(**batch).loss


def autocast_loss(dtype):
    def loss(model, batch):
        with torch.autocast("cpu", dtype):
            return task_loss(model, batch)

    return loss


def descend(loss, optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def evaluate(model, batch):
    model.eval()
    loss = task_loss(model, batch).item()
    model.train()
    return loss


def weights_of(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def gradient_norm(model):
    return nn.utils.get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None]).item()


def on_each_rank(value):
    if not dist.is_initialized():
        return [value]
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def same_on_all_ranks(value):
    first, *others = on_each_rank(value.tolist() if torch.is_tensor(value) else value)
    return all(other == first for other in others)


class Job:
    """`run` is None when the case is tried without Outfeed. `folder` is shared by all ranks and launches."""

    def __init__(self, run, folder, rank, launch):
        self.run, self.folder, self.rank, self.launch = run, folder, rank, launch
        self.step = 0
        self.losses, self.batches = [], []  # The batches as checksums.

    def watch(self, model):
        if self.run:
            outfeed.torch.watch(model, self.run)

    def log(self, values):
        if self.run:
            self.run.log(values, self.step)

    def steps(self, model, batches, count=STEPS):
        """Watches the model, and gives out the batches. The caller ends each step with `report`."""
        self.watch(model)
        for batch in itertools.islice(batches, count):
            self.batches.append(zlib.crc32(batch["labels"].numpy().tobytes()))
            yield batch
            self.step += 1

    def report(self, loss):
        self.losses.append(loss.item())
        self.log({"loss": self.losses[-1]})

    def train(self, model, batches, optimizer=None, *, steps=STEPS, loss=task_loss, update=descend, after=None):
        """`after` is called with no arguments at the end of each step."""
        optimizer = optimizer or adamw(model)
        for batch in self.steps(model, batches, steps):
            value = loss(model, batch)
            update(value, optimizer)
            self.report(value)
            if after:
                after()

    def train_to_nan(self, model, batches, optimizer=None, *, steps=16, **hooks):
        self.train(model, batches, optimizer, steps=steps, **hooks)
        assert not all(on_each_rank(all(map(math.isfinite, self.losses)))), "every loss was finite"

    @contextlib.contextmanager
    def checkpointed(self, **parts):
        """Saves the step and the state of the parts at the end. A later launch first loads them."""
        path = self.folder / f"checkpoint{self.rank}.pt"
        if self.launch:
            saved = torch.load(path)
            self.step = saved["step"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])
        yield
        torch.save({"step": self.step} | {name: part.state_dict() for name, part in parts.items()}, path)

    def learned(self, to=0.9):
        """Whether every loss was finite, and the last ones are below that part of the first ones."""
        first, last = statistics.fmean(self.losses[:3]), statistics.fmean(self.losses[-10:])
        return all(map(math.isfinite, self.losses)) and last < to * first

    def spiked(self, at):
        """Whether the loss doubled within five steps of that one, and stayed finite."""
        doubled = max(self.losses[at : at + 5]) > 2 * statistics.fmean(self.losses[at - 10 : at])
        return doubled and all(map(math.isfinite, self.losses))
