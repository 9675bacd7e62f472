"""Healthy loops that come close to the faulty ones."""

import itertools

import torch
import transformers as hf
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tests.diagnosis.case import healthy
from tests.diagnosis.data import epochs, examples, images, sentences, text
from tests.diagnosis.job import STEPS, adamw, autocast_loss, evaluate
from tests.diagnosis.models import bert, convnext, gpt2, llama, resnet, vit


@healthy()
def warm_up_from_zero_and_decay_to_zero(job):
    model = llama()
    optimizer = adamw(model)
    schedule = hf.get_cosine_schedule_with_warmup(optimizer, 30, 100)
    job.train(model, text(), optimizer, steps=100, after=schedule.step)
    assert job.learned()


@healthy()
def warm_restarts(job):
    model = gpt2()
    optimizer = adamw(model)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 30)
    job.train(model, text(), optimizer, steps=100, after=schedule.step)
    assert job.learned()


@healthy()
def accumulation_logged_for_each_microbatch(job):
    def update(loss, optimizer):
        (loss / 4).backward()
        if job.step % 4 == 3:
            optimizer.step()
            optimizer.zero_grad()

    job.train(llama(), text(), steps=120, update=update)
    assert job.learned()


@healthy()
def gradients_zeroed_in_place_after_the_forward_pass(job):
    def update(loss, optimizer):
        model.zero_grad(set_to_none=False)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    job.train(model := bert(), sentences(), update=update)
    assert job.learned()


@healthy()
def loss_scaler_that_skips_steps(job):
    model, scaler = llama(), torch.amp.GradScaler("cpu", 2.0**22, growth_interval=10)

    def update(loss, optimizer):
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    job.train(model, text(), loss=autocast_loss(torch.float16), update=update)
    assert job.learned() and scaler.get_scale() < 2.0**22


@healthy()
def bfloat16_autocast_on_long_sequences(job):
    job.train(llama(num_hidden_layers=1), text(rows=1, length=512), loss=autocast_loss(torch.bfloat16))
    assert job.learned()


@healthy()
def two_optimizers(job):
    model = vit()
    matrices = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
    others = [weight for weight in model.parameters() if all(weight is not matrix for matrix in matrices)]
    optimizers = torch.optim.Muon(matrices, 3e-3), torch.optim.AdamW(others, 3e-3)

    def update(loss, _):
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        model.zero_grad()

    job.train(model, images(), optimizers[0], update=update)
    assert job.learned()


@healthy()
def gradual_unfreezing(job):
    def unfreeze():
        if job.step == 25:
            optimizer.add_param_group({"params": list(model.stages.requires_grad_(True).parameters()), "lr": 1e-3})

    model = convnext()
    model.stages.requires_grad_(False)
    job.train(model, images(), optimizer := adamw(model), steps=80, after=unfreeze)
    assert job.learned()


@healthy()
def full_batch_training(job):
    job.train(resnet(), itertools.repeat(next(images(rows=64))))
    assert job.learned()


@healthy()
def deliberate_overfit_of_one_batch(job):
    model = llama()
    job.train(model, itertools.repeat(next(text(rows=2))), adamw(model, 1e-2), steps=150)
    assert job.learned(to=0.02)


@healthy()
def shuffled_epochs_with_evaluations(job):
    def validate():
        if job.step % 20 == 19:
            job.log({"eval/loss": evaluate(model, next(text(9, rows=32)))})

    loader = DataLoader(examples(text(), 160), 8, shuffle=True)
    job.train(model := gpt2(), epochs(loader), steps=100, after=validate)
    assert job.learned()


class SplitText(IterableDataset):
    def __iter__(self):
        return text(get_worker_info().id)


@healthy()
def workers_with_streams_of_their_own(job):
    job.train(gpt2(), DataLoader(SplitText(), None, num_workers=2))
    assert job.learned() and len(set(job.batches)) == STEPS


@healthy(launches=2)
def complete_resume(job):
    model = llama()
    optimizer = adamw(model)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 10, 2 * STEPS)
    with job.checkpointed(model=model, optimizer=optimizer, schedule=schedule):
        job.train(model, itertools.islice(text(), job.step, None), optimizer, after=schedule.step)
    assert job.learned(to=1)
