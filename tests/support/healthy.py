"""Trainings with nothing wrong, but with all that might look wrong."""

import math

import torch
from torch import nn
from torch.optim import lr_scheduler

from tests.support.trainings import Training, Transformer, adam, cnn, layers, mlp, sgd, text


def warm_up_then_cosine(warm_up, steps):
    def factor(step):
        return min((step + 1) / warm_up, (1 + math.cos(math.pi * step / steps)) / 2)

    return lambda optimizer: lr_scheduler.LambdaLR(optimizer, factor)


def frozen_features():
    model = cnn()
    model.conv1.requires_grad_(False)
    model.norm.requires_grad_(False)
    return model


def unfreeze(moment):
    if moment.step == 160:
        moment.model.requires_grad_(True)


class Adapted(nn.Module):
    """A frozen layer with a low-rank addition that starts at zero, so that `down` at first has no gradient."""

    def __init__(self):
        super().__init__()
        self.base = nn.Linear(64, 32).requires_grad_(False)
        self.down, self.up = nn.Linear(64, 4, bias=False), nn.Linear(4, 32, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def with_dropout():
    return layers(fc=nn.Linear(64, 64), act=nn.ReLU(), drop=nn.Dropout(0.7), head=nn.Linear(64, 10))


HEALTHY = {
    "trained until the loss is tiny": Training(mlp, steps=1200, optimizer=adam(1e-2), evaluate_every=20),
    "a long warm-up, and a cosine down to zero": Training(
        mlp, steps=600, optimizer=sgd(0.1, momentum=0.9), schedule=warm_up_then_cosine(200, 600)
    ),
    "cosine restarts": Training(
        mlp, steps=700, optimizer=adam(2e-2), schedule=lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 150)
    ),
    "one cycle": Training(
        cnn, batch=16, optimizer=sgd(0.1), schedule=lambda o: lr_scheduler.OneCycleLR(o, 0.1, 301), evaluate_every=50
    ),
    "batches of two": Training(mlp, steps=900, batch=2),
    "batches of one": Training(mlp, steps=900, batch=1, optimizer=sgd(0.03)),
    "heavy dropout and batches of eight": Training(with_dropout, steps=700, batch=8),
    "float16 with a scaler that often skips": Training(
        mlp, precision=torch.float16, scaler={"init_scale": 2.0**24, "growth_interval": 10}, clip=1
    ),
    "float16 with a fused optimizer and accumulation": Training(
        mlp, steps=160, optimizer=adam(fused=True), precision=torch.float16, scaler={"growth_interval": 5}, accumulate=2
    ),
    "float16 attention, with the gradients of outputs": Training(
        Transformer,
        text,
        steps=160,
        batch=4,
        precision=torch.float16,
        scaler={"growth_interval": 10},
        watch={"output_gradients": True},
    ),
    "float16 with two optimizers, and no activations watched": Training(
        mlp,
        steps=200,
        optimizer=lambda model: [torch.optim.Adam(part.parameters(), 3e-3) for part in (model[:2], model[2:])],
        precision=torch.float16,
        scaler={"init_scale": 2.0**22, "growth_interval": 3},
        watch={"activations": False},
    ),
    "bfloat16": Training(mlp, precision=torch.bfloat16),
    "frozen layers that thaw": Training(frozen_features, batch=16, plant=unfreeze),
    "a low-rank adapter on a frozen layer": Training(
        lambda: layers(fc=Adapted(), act=nn.GELU(), head=nn.Linear(32, 10))
    ),
    "causal and padding masks": Training(
        Transformer, text, steps=220, batch=8, schedule=warm_up_then_cosine(40, 300), clip=1
    ),
    "PyTorch's own Transformer layers": Training(lambda: Transformer(builtin=True), text, steps=160, batch=8),
}

HEALTHY_ON_TWO_RANKS = {"two ranks with small batches": Training(mlp, steps=200, batch=8)}
