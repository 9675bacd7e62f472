"""NaNs that begin in the backward pass, after a finite loss."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from tests.diagnosis.case import nan
from tests.diagnosis.data import PAD, images, sentences, spoiled, text
from tests.diagnosis.job import autocast_loss, descend
from tests.diagnosis.models import bert, convnext, llama, resnet, vit


def repeat_an_image(batch):
    batch["images"][1] = batch["images"][0]


def pair_loss(model, batch):
    logits = model(batch["images"])
    squares = (logits[::2] - logits[1::2]).square().sum(-1)
    distances = squares.sqrt()
    return F.cross_entropy(logits, batch["labels"]) + 0.01 * distances.mean()


@nan("root_of_zero", line="squares.sqrt()")
def distance_between_equal_images(job):
    job.train_to_nan(vit(), spoiled(images(), repeat_an_image), loss=pair_loss)


@nan("root_of_zero", line="squares.sqrt()", ranks=2, culprit=1)
def distance_between_equal_images_on_one_rank(job):
    batches = spoiled(images(1), repeat_an_image) if job.rank else images()
    job.train_to_nan(DistributedDataParallel(convnext()), batches, loss=pair_loss)


class SignedRoot(nn.Module):
    def forward(self, states):
        return states.sign() * states.abs().sqrt()


@nan("root_of_zero", line="states.abs().sqrt()")
def root_inside_a_checkpointed_layer(job):
    model = llama(pad_token_id=PAD)
    first = model.model.layers[0]
    first.input_layernorm = nn.Sequential(first.input_layernorm, SignedRoot())
    model.gradient_checkpointing_enable({"use_reentrant": False})
    job.train_to_nan(model, spoiled(text(), lambda batch: batch["input_ids"][0, 3].fill_(PAD)))


@nan("root_of_zero", line="(1 - chances) ** 0.5")
def focal_loss_of_a_certain_answer(job):
    def loss(model, batch):
        sharpness = 1 if job.step < 12 else 30
        losses = F.cross_entropy(sharpness * model(batch["images"]), batch["labels"], reduction="none")
        chances = torch.exp(-losses)
        focus = (1 - chances) ** 0.5
        return (focus * losses).mean()

    job.train_to_nan(vit(), images(), loss=loss)


@nan("masked_value", "division_by_zero", line="totals / counts")
def division_in_the_branch_that_where_drops(job):
    def loss(model, batch):
        losses = F.cross_entropy(model(batch["images"]), batch["labels"], reduction="none")
        members = F.one_hot(batch["labels"], 4).float()
        totals, counts = losses @ members, members.sum(0)
        return torch.where(counts > 0, totals / counts, 0).mean()

    job.train_to_nan(resnet(), spoiled(images(), lambda batch: batch["labels"].clamp_(max=2)), loss=loss)


@nan("out_of_domain", "division_by_zero", "root_of_zero", line=".acos()")
def slope_of_an_angle_at_zero(job):
    def loss(model, batch):
        output = model(**batch)
        if job.step < 12:
            return output.loss
        features = F.normalize(output.logits)
        angles = (features @ features.T).clamp(-1, 1).acos()
        return output.loss - 0.01 * angles.mean()

    job.train_to_nan(bert(), sentences(), loss=loss)


@nan("overflow", line="logits.float()")
def fixed_loss_scale_too_large(job):
    def update(loss, optimizer):
        descend(loss * (1 if job.step < 12 else 2.0**26), optimizer)

    job.train_to_nan(llama(), text(), loss=autocast_loss(torch.float16), update=update)
