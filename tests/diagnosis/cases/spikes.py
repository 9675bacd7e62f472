"""A loss that has settled jumps up, and something went with it."""

import torch

from tests.diagnosis.case import silent
from tests.diagnosis.data import images, spoiled, text
from tests.diagnosis.job import adamw
from tests.diagnosis.models import llama, resnet

AT, STEPS = 90, 120


@silent("rate_jump")
def spike_when_a_schedule_jumps(job):
    model = llama()
    optimizer = adamw(model, 5e-3)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 40 if AT <= step < AT + 3 else 1)
    job.train(model, text(), optimizer, steps=STEPS, after=schedule.step)
    assert job.spiked(AT)


@silent("odd_batch")
def spike_at_a_batch_of_one_token(job):
    model = llama()
    batches = spoiled(text(), lambda batch: [tokens.fill_(7) for tokens in batch.values()], at=AT)
    job.train(model, batches, adamw(model, 5e-3), steps=STEPS)
    assert job.spiked(AT)


@silent("odd_batch")
def spike_at_images_that_were_not_normalized(job):
    model = resnet(norm_layer=lambda channels, **_: torch.nn.Identity(), zero_init_last=False)
    batches = spoiled(images(), lambda batch: batch["images"].mul_(58).add_(120), at=AT)
    job.train(model, batches, steps=STEPS)
    assert job.spiked(AT)


@silent("restart", launches=2)
def spike_when_a_resume_leaves_out_the_head(job):
    model = llama()
    optimizer = adamw(model, 5e-3)
    with job.checkpointed(model=model.model, optimizer=optimizer):
        job.train(model, text(job.launch), optimizer, steps=30 if job.launch else AT)
    assert job.losses[0] > 3 if job.launch else job.losses[-1] < 1.5


@silent("layer_jump")
def spike_when_a_layer_is_rescaled(job):
    @torch.no_grad()
    def rescale():
        if job.step == AT - 1:
            model.model.layers[1].mlp.down_proj.weight.mul_(-100)

    model = llama()
    job.train(model, text(), adamw(model, 5e-3), steps=STEPS, after=rescale)
    assert job.spiked(AT)
