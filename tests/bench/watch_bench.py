"""What watching costs a ResNet-18, and a small Llama with LoRA, beside wandb.watch and TensorBoard's histograms.

Each variant trains a copy of the same model on the same data, and logs its loss at every step. The peers record weights
and their gradients once in 50 steps. Outfeed also records activations, and audits the loop. At its defaults it makes
summaries of these jobs once in 250 steps, and "every=50" makes them as often as the peers do. "loss alone" is Outfeed
without the watcher, which tells how much of its overhead is the logging and the server.

The variants take turns step by step, in shuffled order, so that drift touches all alike. A turn begins by logging the
last step, so that what a variant's threads and server then do competes with its own training, as in a real job. The
overhead compares each turn with the unwatched one of the same round. It is the mean of the middle half of those ratios,
taken apart for each place in the cycle of 50 steps, so that a hiccup of the machine is left out and work that comes
round with the cycle is not. The plain mean of all the time spent is printed beside it.

The watcher looks more often in its first 100 steps. Those come before the turns, and their cost is printed apart.
"""

import argparse
import contextlib
import functools
import itertools
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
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
START_STEPS = 100
GOAL = 0.03
VOCABULARY = 8192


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


def llama_with_lora():
    import peft
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 384, "intermediate_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 6}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=VOCABULARY, use_cache=False, **sizes))
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear"))


@dataclass(frozen=True)
class Workload:
    """`data(rows, device)` makes the arguments that `loss` takes after the model."""

    title: str
    rows: int
    model: Callable
    optimizer: Callable
    data: Callable
    loss: Callable


def image_classification(side, rows):
    return Workload(
        f"ResNet-18 at {side}x{side}",
        rows,
        resnet18,
        lambda weights: torch.optim.SGD(weights, 0.01, momentum=0.9),
        lambda rows, device: (torch.randn(rows, 3, side, side, device=device), torch.randint(1000, [rows]).to(device)),
        lambda model, images, labels: nn.functional.cross_entropy(model(images), labels),
    )


WORKLOADS = {
    "resnet-64": image_classification(64, rows=32),
    "resnet-224": image_classification(224, rows=8),
    "llama-lora": Workload(
        "Llama of 4 layers of width 384 with LoRA, on 128 tokens",
        4,
        llama_with_lora,
        lambda weights: torch.optim.AdamW(weights, 2e-4),
        lambda rows, device: (torch.randint(VOCABULARY, [rows, 128], device=device),),
        lambda model, tokens: model(input_ids=tokens, labels=tokens).loss,
    ),
}


def trained_weights(model):
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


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
def ours(model, folder, every=None):
    with (
        Server(folder / f"server-{every}") as server,
        outfeed.Run("bench/watch", server.address, spool_dir=folder) as run,
    ):
        outfeed.torch.watch(model, run, every)
        yield lambda loss, step: run.log({"loss": loss}, step)
        assert run.flush()
        with outfeed.Client(server.address) as client:
            stats = client.tensor_stats(run, step=EVERY)
        first = next(iter(trained_weights(model)))
        assert {first, f"{first}/grad", f"{first.removesuffix('.weight')}/output"} <= stats.keys()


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
        for name, weight in trained_weights(model).items() if step % EVERY == 0 else ():
            writer.add_histogram(name, weight, step)
            writer.add_histogram(f"{name}/grad", weight.grad, step)

    with SummaryWriter(folder / "tensorboard") as writer:
        yield log


VARIANTS = {
    "none": unwatched,
    "outfeed": ours,
    "loss alone": loss_alone,
    "every=50": functools.partial(ours, every=EVERY),
    "wandb": wandb_watch,
    "tensorboard": tensorboard,
}


def trainer(workload, model, log):
    """A generator: each batch that it is sent is one turn."""
    optimizer = workload.optimizer(trained_weights(model).values())
    batch = yield
    for step in itertools.count():
        optimizer.zero_grad()
        loss = workload.loss(model, *batch)
        loss.backward()
        optimizer.step()
        batch = yield
        log(loss, step)


def measure(names, workload, rows, cycles, folder, device="cpu"):
    """For each variant, the seconds of each turn; and the same for the watcher's start."""
    wait_for_device = getattr(torch, device).synchronize

    def take_turns(names, steps):
        seconds = {name: [] for name in names}
        for step in range(steps):
            data = workload.data(rows, device)
            for name in np.random.default_rng(step).permutation(names):
                wait_for_device()
                began = time.perf_counter()
                trainers[name].send(data)
                wait_for_device()
                seconds[name].append(time.perf_counter() - began)
        return {name: np.array(steps[WARM_UP_STEPS:]) for name, steps in seconds.items()}

    with contextlib.ExitStack() as stack:
        trainers = {}
        for name in names:
            model = workload.model().to(device)
            trainers[name] = trainer(workload, model, stack.enter_context(VARIANTS[name](model, folder)))
            next(trainers[name])
        start = take_turns([name for name in names if name in ("none", "outfeed", "every=50")], START_STEPS)
        return take_turns(names, WARM_UP_STEPS + cycles * EVERY), start


def middle_mean(values):
    """Of the middle half, along the last axis."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def overhead(steps, unwatched_steps):
    """The estimate, and the ends of its 90% bootstrap interval."""
    ratios = steps / unwatched_steps - 1
    by_place = ratios.reshape(-1, EVERY).T
    usual, cycles = middle_mean(by_place), by_place.shape[1]
    # Not every cycle has summaries. Their step, and the next, which sends them, count in full.
    usual[-WARM_UP_STEPS:] = by_place[-WARM_UP_STEPS:].mean(axis=-1)
    # A place has too few turns to be resampled alone, so the noise of all is pooled. It is measured from means of those
    # same few turns, which makes it too small by the factor that is put back here.
    noise = (by_place - usual[:, None]).ravel() * np.sqrt(cycles / max(cycles - 1, 1))
    errors = middle_mean(np.random.default_rng(0).choice(noise, (2000, *by_place.shape))).mean(axis=-1)
    return usual.mean(), *(usual.mean() + np.quantile(errors - np.median(errors), [0.05, 0.95]))


def report(results):
    print(f"{'':12}{'mean step':>12}{'overhead':>10}{'90% interval':>18}{'plain mean':>12}{'slowest step':>14}")
    for name, steps in results.items():
        mean, slowest = (f"{1000 * value:.1f} ms" for value in (steps.mean(), steps.max()))
        estimate, low, high = overhead(steps, results["none"])
        interval, plain = f"{low:+.1%} to {high:+.1%}", steps.sum() / results["none"].sum() - 1
        print(f"{name:12}{mean:>12}{estimate:>+10.1%}{interval:>18}{plain:>+12.1%}{slowest:>14}")


def main():
    parser = argparse.ArgumentParser(prog="./run bench watch", description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, help="by default each in turn")
    parser.add_argument("--batch", type=int, help="the rows of a batch, in place of the workload's own")
    parser.add_argument("--cycles", type=int, default=5, help=f"of {EVERY} steps")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for workload in [WORKLOADS[options.workload]] if options.workload else WORKLOADS.values():
        rows, names = options.batch or workload.rows, list(VARIANTS)[: 3 if options.no_peers else None]
        with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as folder:
            os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
            os.environ.update(NO_TELEMETRY, WANDB_CACHE_DIR=folder, WANDB_CONFIG_DIR=folder, WANDB_DATA_DIR=folder)
            results, start = measure(names, workload, rows, options.cycles, Path(folder), options.device)
        on_cpu = options.device == "cpu"
        where = f"{torch.get_num_threads()} threads" if on_cpu else torch.cuda.get_device_name()
        print(f"{workload.title}, batches of {rows}, {where}")
        report(results)
        print(f"Outfeed's first {START_STEPS} steps: {start['outfeed'].sum() / start['none'].sum() - 1:+.1%}")
        if on_cpu:
            met = overhead(results["outfeed"], results["none"])[0] <= GOAL
            print(f"Goal, within {GOAL:.0%} of none: {'met' if met else 'MISSED'}", flush=True)


if __name__ == "__main__":
    main()
