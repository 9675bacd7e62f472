"""NaNs that begin in the optimizer, from finite gradients."""

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from tests.diagnosis.case import nan
from tests.diagnosis.data import images, text
from tests.diagnosis.job import adamw
from tests.diagnosis.models import gpt2, llama, vit, with_lora


@nan("lost_epsilon", line="optimizer.step()")
def adam_in_float16(job):
    job.train_to_nan(llama().half(), text())


@nan("lost_epsilon", line="optimizer.step()", ranks=2)
def adam_in_float16_on_two_ranks(job):
    job.train_to_nan(DistributedDataParallel(gpt2().half()), text(job.rank))


@nan("division_by_zero", "lost_epsilon", line="optimizer.step()")
def adam_without_an_epsilon(job):
    model = llama()
    job.train_to_nan(model, text(rows=2), adamw(model, eps=0))


@nan("bad_number", line="optimizer.step()")
def schedule_runs_past_its_end(job):
    model = vit()
    optimizer = adamw(model)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: float(np.sqrt(1 - step / 12.5)))
    job.train_to_nan(model, images(), optimizer, after=schedule.step)


class NormalizedDescent(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                direction = weight.grad / weight.grad.norm()
                weight.sub_(direction, alpha=group["lr"])


@nan("division_by_zero", line="weight.grad / weight.grad.norm()")
def own_optimizer_normalizes_a_zero_gradient(job):
    model = with_lora(llama())
    job.train_to_nan(model, text(), NormalizedDescent([w for w in model.parameters() if w.requires_grad], 0.01))
