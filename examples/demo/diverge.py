"""Trains a classifier of handwritten digits in float16, with a mistake in its schedule, until it is told to stop."""

from __future__ import annotations

import torch
from sklearn.datasets import load_digits
from torch import nn

import outfeed.torch

RUN = "demo/diverging"
PLANNED_STEPS = 20_000
WARM_UP_STEPS = 100
LEARNING_RATE = 3e-3
BATCH_SIZE = 32
WIDTH = 64


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(64, WIDTH)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(2))
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.embed(images)
        for block in self.blocks:
            x = x + block(x)
        logits: torch.Tensor = self.head(x)
        return logits


def learning_rate(step: int) -> float:
    """The mistake: the exponent should end at 0, but the rate goes on growing after the warm-up."""
    return float(LEARNING_RATE * 1.03 ** (step - WARM_UP_STEPS))


def train() -> None:
    torch.manual_seed(0)
    data = load_digits()
    images, labels = torch.tensor(data.data / 16, dtype=torch.float32), torch.tensor(data.target)
    model, scaler = Classifier(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.Adam(model.parameters())

    with outfeed.Run(RUN, config={"steps": PLANNED_STEPS, "lr": LEARNING_RATE, "precision": "float16"}) as run:
        outfeed.torch.watch(model, run)
        for step in range(1, PLANNED_STEPS + 1):
            rows = torch.randint(len(images), [BATCH_SIZE])
            optimizer.param_groups[0]["lr"] = learning_rate(step)
            with torch.autocast("cpu", torch.float16):
                loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            optimizer.zero_grad()
            torch.autograd.backward(scaler.scale(loss))
            scaler.step(optimizer)
            scaler.update()
            run.log({"loss": loss, "lr": learning_rate(step)}, step, count=BATCH_SIZE)
            if step % 25 == 0:
                print(f"step {step}: loss {loss.item():.3f}", flush=True)
            if outfeed.torch.should_stop(run):
                print(f"Stopping at step {step} of {PLANNED_STEPS:,}, as asked.")
                break


if __name__ == "__main__":
    train()
