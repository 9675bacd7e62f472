"""Faults of bfloat16, and of loss scaling."""

import torch
from torch import nn

from tests.diagnosis.case import silent
from tests.diagnosis.data import images, text
from tests.diagnosis.job import adamw, autocast_loss, gradient_norm, weights_of
from tests.diagnosis.models import gpt2, llama, vit


@silent("rounded_updates")
def fine_tuning_in_pure_bfloat16(job):
    before = weights_of(model := gpt2().bfloat16())
    job.train(model, text(), adamw(model, 1e-5))
    assert (weights_of(model) == before).float().mean() > 0.7


class Rotary(nn.Module):
    """As it is often written by hand: the positions take the dtype of the frequencies."""

    def __init__(self, frequencies):
        super().__init__()
        self.register_buffer("inv_freq", frequencies)

    def forward(self, states, position_ids):
        positions = torch.arange(states.shape[1], dtype=self.inv_freq.dtype)
        angles = torch.outer(positions, self.inv_freq).repeat(1, 2)[None]
        return angles.cos().to(states.dtype), angles.sin().to(states.dtype)


@silent("rounded_positions")
def positions_counted_in_bfloat16(job):
    model = llama(num_hidden_layers=1)
    model.model.rotary_emb = Rotary(model.model.rotary_emb.inv_freq.bfloat16())
    job.train(model, text(rows=1, length=512), loss=autocast_loss(torch.bfloat16))
    assert len(torch.arange(512, dtype=model.model.rotary_emb.inv_freq.dtype).unique()) < 400


@silent("rounded_positions")
def rotary_frequencies_cast_with_the_model(job):
    model = llama(num_hidden_layers=1)
    exact = model.model.rotary_emb.inv_freq
    job.train(model.to(torch.bfloat16), text(rows=1, length=512), adamw(model, 1e-2))
    assert (511 * (model.model.rotary_emb.inv_freq - exact)).abs().max() > 0.05


@silent("clipped_before_unscaling")
def clipping_scaled_gradients(job):
    model, scaler = llama(), torch.amp.GradScaler("cpu", 2.0**12)

    def update(loss, optimizer):
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    job.train(model, text(), loss=autocast_loss(torch.float16), update=update)
    assert abs(gradient_norm(model) * scaler.get_scale() - 1) < 0.01


@silent("never_unscaled")
def optimizer_steps_past_the_scaler(job):
    model, scaler = vit(), torch.amp.GradScaler("cpu", 2.0**10)

    def update(loss, optimizer):
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        optimizer.step()

    job.train(model, images(), loss=autocast_loss(torch.float16), update=update)
    assert gradient_norm(model) > 100
