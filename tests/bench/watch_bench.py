"""What watching a model costs a ResNet-18 on the CPU, beside wandb.watch and TensorBoard's histograms.

Each variant trains a copy of the same model on the same data, logs its loss at every step, and makes full summaries
once in 50 steps. The variants take turns step by step, in shuffled order, so that drift touches all alike. A step's
time is the mean over whole cycles of 50, including the wait at the end for what Outfeed and TensorBoard still hold.
The peers record weights and their gradients; Outfeed also records activations, and probes every step.
"""

import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import outfeed.torch
from tests.bench.client_bench import NO_TELEMETRY
from tests.harness import Server

ENVIRONMENT = "client-peers"

EVERY = 50
WARM_UP_STEPS = 2
GOAL = 1.05


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.relu, self.downsample = nn.ReLU(inplace=True), None
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


def resnet18():
    torch.manual_seed(0)
    stem = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    layers = [nn.Sequential(Block(max(64, width // 2), width), Block(width, width)) for width in (64, 128, 256, 512)]
    model = nn.Sequential(*stem, *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
    assert sum(weight.numel() for weight in model.parameters()) == 11_689_512
    return model


# Each variant gives two functions: log(loss, step), and one that waits for what is still on its way.
@contextlib.contextmanager
def unwatched(model, folder):
    yield lambda loss, step: None, lambda: None


@contextlib.contextmanager
def ours(model, folder):
    with Server(folder / "server") as server, outfeed.Run("bench/watch", server.address, spool_dir=folder) as run:

        def log(loss, step):
            run.log({"loss": loss}, step)
            if step % EVERY == 0:
                run.flush()  # Or its threads and the server would work in another variant's time.

        outfeed.torch.watch(model, run)
        yield log, run.flush
        with outfeed.Client(server.address) as client:
            stats = client.tensor_stats(run, step=EVERY)
        assert {"4.0.conv1/output", "0.weight/grad", "0.weight"} <= stats.keys()


@contextlib.contextmanager
def wandb_watch(model, folder):
    import wandb

    with wandb.init(dir=folder, mode="offline", settings=wandb.Settings(silent=True, console="off")) as run:
        run.watch(model, log="all", log_freq=EVERY)
        yield lambda loss, step: run.log({"loss": loss.item()}, step), lambda: None


@contextlib.contextmanager
def tensorboard(model, folder):
    from torch.utils.tensorboard import SummaryWriter

    def log(loss, step):
        writer.add_scalar("loss", loss.item(), step)
        for name, weight in model.named_parameters() if step % EVERY == 0 else ():
            writer.add_histogram(name, weight, step)
            writer.add_histogram(f"{name}/grad", weight.grad, step)

    with SummaryWriter(folder / "tensorboard") as writer:
        yield log, writer.flush


VARIANTS = {"none": unwatched, "outfeed": ours, "wandb": wandb_watch, "tensorboard": tensorboard}


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def train_step(model, optimizer, log, step, images, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    log(loss, step)


def measure(names, options, folder):
    """For each variant, the seconds of each step, and of the wait at the end."""
    seconds = {name: [] for name in names}
    with contextlib.ExitStack() as stack:
        trainers, finishers = {}, {}
        for name in names:
            model = resnet18()
            log, finishers[name] = stack.enter_context(VARIANTS[name](model, folder))
            trainers[name] = model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), log
        for step in range(WARM_UP_STEPS + options.cycles * EVERY):
            batch = torch.randn(options.batch, 3, options.size, options.size), torch.randint(1000, [options.batch])
            for name in np.random.default_rng(step).permutation(names):
                seconds[name].append(timed(train_step, *trainers[name], step, *batch))
        return {name: (np.array(seconds[name][WARM_UP_STEPS:]), timed(finishers[name])) for name in names}


def main():
    parser = argparse.ArgumentParser(prog="./run bench watch", description=__doc__)
    parser.add_argument("--size", type=int, default=64, help="the side of an image")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--cycles", type=int, default=1, help=f"of {EVERY} steps")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as folder:
        os.environ.update(NO_TELEMETRY, WANDB_CACHE_DIR=folder, WANDB_CONFIG_DIR=folder, WANDB_DATA_DIR=folder)
        results = measure(list(VARIANTS)[: 2 if options.no_peers else None], options, Path(folder))

    print(f"ResNet-18, batches of {options.batch} at {options.size}x{options.size}, {torch.get_num_threads()} threads")
    print(f"{'':12}{'mean step':>12}{'overhead':>10}{'median step':>14}{'slowest step':>14}")
    means = {name: (steps.sum() + wait) / len(steps) for name, (steps, wait) in results.items()}
    for name, (steps, _) in results.items():
        mean, median, slowest = (f"{1000 * value:.1f} ms" for value in (means[name], np.median(steps), steps.max()))
        print(f"{name:12}{mean:>12}{means[name] / means['none'] - 1:>+10.1%}{median:>14}{slowest:>14}")
    print(f"Goal, within {GOAL - 1:.0%} of none: {'met' if means['outfeed'] <= GOAL * means['none'] else 'MISSED'}")


if __name__ == "__main__":
    main()
