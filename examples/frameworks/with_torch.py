"""A plain PyTorch loop. Under torchrun it trains with DistributedDataParallel."""

import os

import torch
from torch import distributed, nn

import outfeed.torch

torch.manual_seed(int(os.environ.get("RANK", 0)))
model: nn.Module = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2))
if "RANK" in os.environ:
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), 0.01)

with outfeed.Run("examples/torch", config={"lr": 0.01}) as run:
    outfeed.torch.watch(model, run)
    for step in range(200):
        points = torch.randn(64, 8)
        loss = nn.functional.cross_entropy(model(points), (points[:, 0] * points[:, 1] > 0).long())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        run.log({"loss": loss}, step, epoch=step // 50, count=len(points))
        if outfeed.torch.should_stop(run):
            break

if distributed.is_initialized():
    distributed.destroy_process_group()
