"""Trainings with a planted fault. What the watchdog must say of each follows from where it was planted."""

import math
from dataclasses import dataclass, replace

import torch
from torch import nn

from tests.support.trainings import IGNORED, PADDING, Apply, Training, Transformer, adam, cnn, layers, mlp, sgd, text


@dataclass(frozen=True)
class NonFinite:
    """`name` is the first value to turn non-finite. Without `step`, that is when the job's own loss does."""

    training: Training
    name: str
    step: int | None
    rank: int = 0
    # Whether the weights stay finite, so that the run lives through it.
    passes: bool = False


@dataclass(frozen=True)
class Finite:
    """`rule` must fire within `steps`, on a series that matches `name`."""

    training: Training
    rule: str
    name: str
    steps: range
    rank: int = 0


def at(step, change, *, rank=0, microbatch=0):
    return lambda m: (m.step, m.rank, m.microbatch) == (step, rank, microbatch) and change(m)


def during(steps, change, *, rank=0):
    return lambda m: m.step in steps and m.rank == rank and change(m)


def nan_row(moment):
    moment.inputs[5] = math.nan


def blank_row(moment):
    moment.inputs[5] = 0


def unscaled_pixels(moment):
    moment.inputs *= 255


def shuffled_labels(moment):
    moment.labels = moment.labels[torch.randperm(len(moment.labels))]


def setting(**values):
    return lambda moment: moment.optimizer.param_groups[0].update(values)


def grow(factor, *modules):
    def change(moment):
        for name in modules:
            for weight in moment.model.get_submodule(name).parameters():
                weight.data.mul_(factor)

    return change


def log_energy():
    """The logarithm of each row's sum, as a spectrogram's front end takes. The next layer changes it in place."""
    energy = Apply(lambda x: (x + x.sum(-1, keepdim=True) / 64).log())
    return layers(log=energy, shift=Apply(lambda x: x.add_(1)), rest=mlp())


def magnitudes():
    """The square root has no derivative at 0, which a blank row reaches. The forward pass stays finite."""
    return layers(fc=nn.Linear(64, 32, bias=False), abs=Apply(lambda x: x.square().sqrt()), head=nn.Linear(32, 10))


def deep_sigmoids():
    hidden = (layer for _ in range(11) for layer in (nn.Linear(16, 16), nn.Sigmoid()))
    return nn.Sequential(nn.Linear(64, 16), nn.Sigmoid(), *hidden, nn.Linear(16, 10))


def loud_float16():
    """Its input is multiplied up to 50,000, which float16 only just holds."""
    return layers(gain=Apply(lambda x: x.half() * 50_000), norm=Apply(lambda x: x.float() / 50_000), rest=mlp())


def without_fc2(model):
    return torch.optim.Adam([*model.fc1.parameters(), *model.head.parameters()], 3e-3)


MLP, CNN = Training(mlp, steps=160), Training(cnn, steps=160, batch=16)
TRANSFORMER = Training(Transformer, text, steps=160, batch=8)
HALF = {"precision": torch.float16, "scaler": {}}

# None of these steps has summaries, so only the probes can place the fault.
NON_FINITE = {
    "a NaN input row": NonFinite(replace(MLP, plant=at(73, nan_row)), "input", 73),
    "an infinite pixel": NonFinite(replace(CNN, plant=at(37, lambda m: m.inputs[3, 9].fill_(math.inf))), "input", 37),
    "a NaN in one of three microbatches": NonFinite(
        replace(MLP, accumulate=3, plant=at(21, nan_row, microbatch=1)), "input", 21
    ),
    "the logarithm of zero": NonFinite(replace(MLP, model=log_energy, plant=at(61, blank_row)), "log/output", 61),
    "float16 overflow of attention scores": NonFinite(
        replace(
            TRANSFORMER, **HALF, plant=during(range(20, 160), grow(1.15, "blocks.0.attn.query", "blocks.0.attn.key"))
        ),
        "blocks.0.attn.scores/output",
        None,
    ),
    "a NaN input while the scaler is still skipping": NonFinite(
        replace(MLP, precision=torch.float16, scaler={"init_scale": 2.0**30}, plant=at(6, nan_row)),
        "input",
        6,
        passes=True,
    ),
    "a sequence that is all padding": NonFinite(
        replace(TRANSFORMER, model=lambda: Transformer(depth=2), plant=at(27, lambda m: m.inputs[2].fill_(PADDING))),
        "blocks.0.attn.softmax/output",
        27,
    ),
    "a NaN in the backward pass alone": NonFinite(
        replace(MLP, model=magnitudes, plant=at(44, blank_row)), "fc.weight/local_grad", 44
    ),
    "the same, with the gradients of outputs": NonFinite(
        replace(MLP, model=magnitudes, clip=1, watch={"output_gradients": True}, plant=at(44, blank_row)),
        "fc/output/grad",
        44,
    ),
    # The corner pixel is blank in every image, so Adam divides 0 by 0 for its weights.
    "Adam without its epsilon": NonFinite(
        replace(MLP, model=lambda: mlp(nn.Tanh), plant=at(57, setting(eps=0))), "fc1.weight", 57
    ),
    "a weight damaged between steps": NonFinite(
        replace(CNN, plant=at(33, lambda m: m.model.conv2.weight.data[1, 1].fill_(math.nan))), "conv2/output", 33
    ),
    "in the middle of an epoch, for a job that logs epochs": NonFinite(
        replace(MLP, model=log_energy, epoch_steps=20, plant=at(67, blank_row)), "log/output", 3
    ),
    "the same in the first epoch": NonFinite(
        replace(MLP, model=magnitudes, epoch_steps=20, plant=at(7, blank_row)), "fc.weight/local_grad", 0
    ),
    "a batch with no label": NonFinite(
        replace(TRANSFORMER, plant=at(18, lambda m: m.labels.fill_(IGNORED))), "loss", 18, passes=True
    ),
}

FINITE = {
    "a learning rate far too high": Finite(replace(MLP, optimizer=adam(3)), "divergence", "loss", range(60)),
    "a schedule that jumps": Finite(
        replace(TRANSFORMER, plant=at(80, setting(lr=1))), "divergence", "loss", range(80, 140)
    ),
    "one batch of unscaled pixels": Finite(
        replace(MLP, plant=at(120, unscaled_pixels)), "loss_spike", "loss", range(120, 121)
    ),
    "labels out of line with their images": Finite(
        replace(MLP, steps=900, plant=shuffled_labels), "plateau", "loss", range(900)
    ),
    "a loss scale that is never undone": Finite(
        replace(CNN, steps=210, plant=during(range(170, 210), lambda m: setattr(m, "loss_factor", 2.0**16))),
        "exploding_gradients",
        "*grad*",
        range(170, 210),
    ),
    "twelve sigmoid layers": Finite(
        replace(MLP, model=deep_sigmoids, steps=110, optimizer=sgd(0.1)), "vanishing_gradients", "*/grad", range(25)
    ),
    "biases that switch off a ReLU": Finite(
        replace(CNN, plant=at(20, lambda m: m.model.conv2.bias.data.fill_(-30))),
        "dead_activations",
        "act2/output",
        range(20, 160),
    ),
    "a layer that the optimizer lacks": Finite(
        replace(MLP, optimizer=without_fc2), "unchanging_weights", "fc2.*", range(25)
    ),
    "a learning rate stuck at zero": Finite(
        replace(MLP, optimizer=sgd(0.1), plant=at(30, setting(lr=0))), "unchanging_weights", "*", range(30, 160)
    ),
    "values at the edge of float16": Finite(
        replace(MLP, model=loud_float16, steps=110), "near_overflow", "gain/output", range(25)
    ),
}

NON_FINITE_ON_TWO_RANKS = {
    "a NaN input row on rank 1": NonFinite(replace(MLP, plant=at(23, nan_row, rank=1)), "input", 23, rank=1),
    "a NaN in the backward pass of rank 1": NonFinite(
        replace(MLP, model=magnitudes, plant=at(31, blank_row, rank=1)), "fc.weight/local_grad", 31, rank=1
    ),
}

FINITE_ON_TWO_RANKS = {
    "a shard with wrong labels": Finite(
        replace(MLP, steps=200, plant=during(range(120, 200), shuffled_labels, rank=1)),
        "rank_outlier",
        "loss",
        range(120, 200),
        rank=1,
    ),
}
