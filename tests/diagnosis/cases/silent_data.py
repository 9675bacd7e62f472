"""Faults in which batches a job reads."""

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from tests.diagnosis.case import silent
from tests.diagnosis.data import epochs, examples, images, text
from tests.diagnosis.job import adamw, same_on_all_ranks
from tests.diagnosis.models import gpt2, llama, resnet, vit


@silent("shared_batches", ranks=2)
def stream_is_not_split_between_ranks(job):
    job.train(DistributedDataParallel(llama()), text())
    assert same_on_all_ranks(job.batches)


@silent("shared_batches", ranks=2)
def no_distributed_sampler(job):
    loader = DataLoader(examples(images(), 1024), 16, shuffle=True)
    job.train(DistributedDataParallel(resnet()), epochs(loader))
    assert same_on_all_ranks(job.batches)


class UnsplitText(IterableDataset):
    def __iter__(self):
        return text()


@silent("duplicate_batches")
def workers_read_the_same_stream(job):
    job.train(gpt2(), DataLoader(UnsplitText(), None, num_workers=2))
    assert job.batches[::2] == job.batches[1::2]


@silent("same_order", ranks=2)
def no_set_epoch(job):
    rows = examples(text(), 320)
    job.train(DistributedDataParallel(gpt2()), epochs(DataLoader(rows, 8, sampler=DistributedSampler(rows))), steps=80)
    assert job.batches[:20] == job.batches[20:40]


@silent("same_order")
def seed_is_set_anew_in_each_epoch(job):
    loader = DataLoader(examples(images(), 640), 32, shuffle=True)
    job.train(vit(), epochs(loader, lambda epoch: torch.manual_seed(0)), steps=80)
    assert job.batches[:20] == job.batches[20:40]


@silent("replayed_data", launches=2)
def resume_reads_the_stream_from_its_start(job):
    model = llama()
    optimizer = adamw(model)
    with job.checkpointed(model=model, optimizer=optimizer):
        job.train(model, text(), optimizer)
    if job.launch:
        assert job.batches == torch.load(job.folder / "batches.pt")
    torch.save(job.batches, job.folder / "batches.pt")
