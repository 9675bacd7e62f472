"""Healthy jobs on two ranks."""

import contextlib

import torch
import torch.distributed as dist
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

from tests.diagnosis.case import healthy
from tests.diagnosis.data import epochs, examples, images, speech, text
from tests.diagnosis.job import adamw, same_on_all_ranks, weights_of
from tests.diagnosis.models import gpt2, llama, resnet, wav2vec2
from tests.diagnosis.parallel import fully_sharded, tensor_parallel


@healthy(ranks=2)
def distributed_sampler_with_set_epoch(job):
    """The ranks' seeds differ, and so do their statistics of batch norm."""
    torch.manual_seed(job.rank)
    rows = examples(images(), 1280)
    sampler, model = DistributedSampler(rows), DistributedDataParallel(resnet())
    job.train(model, epochs(DataLoader(rows, 32, sampler=sampler), sampler.set_epoch))
    assert job.learned() and same_on_all_ranks(weights_of(model))


@healthy(ranks=2)
def accumulation_under_no_sync(job):
    model = DistributedDataParallel(llama(), gradient_as_bucket_view=True)
    optimizer = adamw(model)
    for batch in job.steps(model, text(job.rank)):
        for last, tokens in enumerate(batch["input_ids"].chunk(2)):
            with contextlib.nullcontext() if last else model.no_sync():
                loss = model(tokens, labels=tokens).loss
                (loss / 2).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        job.report(loss)
    assert job.learned() and same_on_all_ranks(weights_of(model))


@healthy(ranks=2)
def ranks_drop_different_layers(job):
    torch.manual_seed(job.rank)
    model = DistributedDataParallel(wav2vec2(layerdrop=0.3), find_unused_parameters=True)
    job.train(model, speech(job.rank))
    assert job.learned() and same_on_all_ranks(weights_of(model))


@healthy(ranks=2)
def own_all_reduce(job):
    def update(loss, optimizer):
        optimizer.zero_grad()
        (loss / 2).backward()
        for weight in model.parameters():
            dist.all_reduce(weight.grad)
        optimizer.step()

    job.train(model := llama(num_hidden_layers=1), text(job.rank), update=update)
    assert job.learned() and same_on_all_ranks(weights_of(model))


@healthy(ranks=2)
def optimizer_split_between_ranks(job):
    model = DistributedDataParallel(gpt2(n_layer=1))
    job.train(model, text(job.rank), ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=3e-3))
    assert job.learned() and same_on_all_ranks(weights_of(model))


@healthy(ranks=2)
def tensor_parallel_ranks_share_their_data(job):
    job.train(tensor_parallel(llama()), text())
    assert job.learned() and same_on_all_ranks(job.batches)


@healthy(ranks=2)
def fully_sharded_model(job):
    job.train(fully_sharded(llama()), text(job.rank))
    assert job.learned()
