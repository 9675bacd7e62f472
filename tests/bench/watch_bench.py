"""What watching a model costs a ResNet-18, beside wandb.watch and TensorBoard's histograms.

Each variant trains a copy of the same model on the same data, logs its loss at every step, and makes full summaries
once in 50 steps. The peers record weights and their gradients; Outfeed also records activations, and probes every step.
"loss alone" is Outfeed without the watcher, which tells how much of its overhead is the logging and the server.

The variants take turns step by step, in shuffled order, so that drift touches all alike. A turn begins by logging the
last step, so that what a variant's threads and server then do competes with its own training, as in a real job. The
overhead compares each turn with the unwatched one of the same round. It is the mean of the middle half of those ratios,
taken apart for the steps with summaries and the others, so that a hiccup of the machine is left out and a summary is
not. That also leaves out the watcher's few extra summaries, at the start and on suspicion. The plain mean of all the
time spent, which has them, is printed beside it.
"""

import argparse
import contextlib
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import outfeed.torch
from tests.bench.client_bench import NO_TELEMETRY
from tests.support.harness import Server

ENVIRONMENT = "client-peers"

EVERY = 50
WARM_UP_STEPS = 2
GOAL = 0.05
BATCH_BY_SIZE = {64: 32, 224: 8}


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


# Each variant gives a function, log(loss, step).
@contextlib.contextmanager
def unwatched(model, folder):
    yield lambda loss, step: None


@contextlib.contextmanager
def loss_alone(model, folder):
    with Server(folder / "losses") as server, outfeed.Run("bench/loss", server.address, spool_dir=folder) as run:
        yield lambda loss, step: run.log({"loss": loss}, step)
        assert run.flush()


@contextlib.contextmanager
def ours(model, folder):
    with Server(folder / "server") as server, outfeed.Run("bench/watch", server.address, spool_dir=folder) as run:
        outfeed.torch.watch(model, run)
        yield lambda loss, step: run.log({"loss": loss}, step)
        assert run.flush()
        with outfeed.Client(server.address) as client:
            stats = client.tensor_stats(run, step=EVERY)
        assert {"4.0.conv1/output", "0.weight/grad", "0.weight"} <= stats.keys()


@contextlib.contextmanager
def wandb_watch(model, folder):
    import wandb

    with wandb.init(dir=folder, mode="offline", settings=wandb.Settings(silent=True, console="off")) as run:
        run.watch(model, log="all", log_freq=EVERY)
        yield lambda loss, step: run.log({"loss": loss.item()}, step)


@contextlib.contextmanager
def tensorboard(model, folder):
    from torch.utils.tensorboard import SummaryWriter

    def log(loss, step):
        writer.add_scalar("loss", loss.item(), step)
        for name, weight in model.named_parameters() if step % EVERY == 0 else ():
            writer.add_histogram(name, weight, step)
            writer.add_histogram(f"{name}/grad", weight.grad, step)

    with SummaryWriter(folder / "tensorboard") as writer:
        yield log


VARIANTS = {
    "none": unwatched,
    "outfeed": ours,
    "loss alone": loss_alone,
    "wandb": wandb_watch,
    "tensorboard": tensorboard,
}


def trainer(model, log):
    """A generator: each batch that it is sent is one turn."""
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images, labels = yield
    for step in itertools.count():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        images, labels = yield
        log(loss, step)


def measure(names, size, batch, cycles, folder, device="cpu"):
    """For each variant, the seconds of each turn."""
    seconds = {name: [] for name in names}
    wait_for_device = getattr(torch, device).synchronize
    with contextlib.ExitStack() as stack:
        trainers = {}
        for name in names:
            model = resnet18().to(device)
            trainers[name] = trainer(model, stack.enter_context(VARIANTS[name](model, folder)))
            next(trainers[name])
        for step in range(WARM_UP_STEPS + cycles * EVERY):
            data = torch.randn(batch, 3, size, size, device=device), torch.randint(1000, [batch], device=device)
            for name in np.random.default_rng(step).permutation(names):
                wait_for_device()
                began = time.perf_counter()
                trainers[name].send(data)
                wait_for_device()
                seconds[name].append(time.perf_counter() - began)
    return {name: np.array(steps[WARM_UP_STEPS:]) for name, steps in seconds.items()}


def middle_mean(values):
    """Of the middle half, along the last axis."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def overhead(steps, unwatched_steps):
    """The estimate, and the ends of its 90% bootstrap interval."""
    ratios = steps / unwatched_steps - 1
    # Between them, the variants make and send their summaries in three turns of the 50.
    place = (np.arange(len(steps)) + WARM_UP_STEPS + 1) % EVERY
    strata = place == 0, place == 1, place == 2, place > 2
    kinds = [(ratios[stratum], stratum.mean()) for stratum in strata]
    random = np.random.default_rng(0)
    resampled = sum(share * middle_mean(random.choice(found, (2000, len(found)))) for found, share in kinds)
    return sum(share * middle_mean(found) for found, share in kinds), *np.quantile(resampled, [0.05, 0.95])


def report(results):
    print(f"{'':12}{'mean step':>12}{'overhead':>10}{'90% interval':>18}{'plain mean':>12}{'slowest step':>14}")
    for name, steps in results.items():
        mean, slowest = (f"{1000 * value:.1f} ms" for value in (steps.mean(), steps.max()))
        estimate, low, high = overhead(steps, results["none"])
        interval, plain = f"{low:+.1%} to {high:+.1%}", steps.sum() / results["none"].sum() - 1
        print(f"{name:12}{mean:>12}{estimate:>+10.1%}{interval:>18}{plain:>+12.1%}{slowest:>14}")


def main():
    parser = argparse.ArgumentParser(prog="./run bench watch", description=__doc__)
    parser.add_argument("--size", type=int, help="the side of an image; by default 64 and then 224")
    parser.add_argument("--batch", type=int, help="by default 32, or 8 at the size 224")
    parser.add_argument("--cycles", type=int, default=4, help=f"of {EVERY} steps")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for size in [options.size] if options.size else BATCH_BY_SIZE:
        batch, names = options.batch or BATCH_BY_SIZE.get(size, 32), list(VARIANTS)[: 3 if options.no_peers else None]
        with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as folder:
            os.environ.update(NO_TELEMETRY, WANDB_CACHE_DIR=folder, WANDB_CONFIG_DIR=folder, WANDB_DATA_DIR=folder)
            results = measure(names, size, batch, options.cycles, Path(folder), options.device)
        on_cpu = options.device == "cpu"
        where = f"{torch.get_num_threads()} threads" if on_cpu else torch.cuda.get_device_name()
        print(f"ResNet-18, batches of {batch} at {size}x{size}, {where}")
        report(results)
        if on_cpu:
            met = overhead(results["outfeed"], results["none"])[0] <= GOAL
            print(f"Goal, within {GOAL:.0%} of none: {'met' if met else 'MISSED'}", flush=True)


if __name__ == "__main__":
    main()
