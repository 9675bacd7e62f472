"""Faults that set replicas apart, or make shards alike."""

import torch
from torch import nn
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel

from tests.diagnosis.case import silent
from tests.diagnosis.data import images, sentences, text
from tests.diagnosis.job import adamw, same_on_all_ranks, task_loss, weights_of
from tests.diagnosis.models import bert, convnext, gpt2, llama, vit
from tests.diagnosis.parallel import tensor_parallel


@silent("unsynced_gradients", ranks=2)
def forward_pass_bypasses_the_wrapper(job):
    model = DistributedDataParallel(gpt2())
    job.train(model, text(job.rank), loss=lambda model, batch: task_loss(model.module, batch))
    assert not same_on_all_ranks(weights_of(model))


@silent("unsynced_gradients", ranks=2)
def no_sync_around_every_pass(job):
    model = DistributedDataParallel(vit())
    with model.no_sync():
        job.train(model, images(job.rank))
    assert not same_on_all_ranks(weights_of(model))


@silent("unsynced_gradients", ranks=2)
def head_replaced_after_wrapping(job):
    model = DistributedDataParallel(bert(), find_unused_parameters=True)
    model.module.classifier = nn.Linear(model.module.config.hidden_size, model.module.num_labels)
    job.train(model, sentences(job.rank))
    assert same_on_all_ranks(weights_of(model.module.bert))
    assert not same_on_all_ranks(weights_of(model.module.classifier))


@silent("uneven_gradients", ranks=2)
def clipping_on_one_rank(job):
    def update(loss, optimizer):
        optimizer.zero_grad()
        loss.backward()
        if job.rank == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.step()

    job.train(model := DistributedDataParallel(llama()), text(job.rank), update=update)
    assert not same_on_all_ranks(weights_of(model))


@silent("uneven_learning_rate", ranks=2)
def schedule_steps_on_one_rank(job):
    model = DistributedDataParallel(convnext())
    optimizer = adamw(model)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)
    job.train(model, images(job.rank), optimizer, after=None if job.rank else schedule.step)
    assert not same_on_all_ranks(weights_of(model))


@silent("started_apart", ranks=2)
def checkpoint_loaded_on_one_rank_after_wrapping(job):
    model, saved = DistributedDataParallel(llama()), llama().state_dict()
    if job.rank == 0:
        model.module.load_state_dict(saved)
    assert not same_on_all_ranks(weights_of(model))
    job.train(model, text(job.rank))


@silent("equal_shards", ranks=2)
def shards_initialized_from_one_seed(job):
    model = tensor_parallel(llama())
    for shard in (weight.detach().to_local() for weight in model.parameters() if isinstance(weight, DTensor)):
        assert same_on_all_ranks(nn.init.normal_(shard, std=0.02))
    job.train(model, text())
