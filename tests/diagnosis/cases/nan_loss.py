"""NaNs that begin in the loss."""

import math

import numpy as np
import torch
import transformers as hf
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from tests.diagnosis.case import nan
from tests.diagnosis.data import CLASSES, IGNORED, PAD, images, masked_text, sentences, speech, spoiled, text
from tests.diagnosis.job import adamw, task_loss
from tests.diagnosis.models import bert, convnext, gpt2, llama, resnet, vit, wav2vec2, with_lora


def drop_labels(batch):
    batch["labels"].fill_(IGNORED)


@nan("no_labels", line="cross_entropy(")
def answers_truncated_away(job):
    job.train_to_nan(with_lora(llama()), spoiled(text(), drop_labels))


@nan("no_labels", line="masked_lm_loss = loss_fct(", ranks=2, culprit=1)
def nothing_masked_on_one_rank(job):
    batches = spoiled(masked_text(1), drop_labels) if job.rank else masked_text()
    job.train_to_nan(DistributedDataParallel(bert(hf.BertForMaskedLM)), batches)


@nan("no_labels", line="cross_entropy(")
def one_microbatch_without_labels(job):
    model = gpt2()
    optimizer = adamw(model)
    for batch in job.steps(model, spoiled(text(), lambda batch: batch["labels"][2:4].fill_(IGNORED)), 15):
        total = 0
        for tokens, labels in zip(batch["input_ids"].chunk(4), batch["labels"].chunk(4), strict=True):
            loss = model(tokens, labels=labels).loss / 4
            loss.backward()
            total += loss.detach()
        optimizer.step()
        optimizer.zero_grad()
        job.report(total)
    assert math.isfinite(job.losses[11]) and math.isnan(job.losses[12])


@nan("empty_mean", line='losses[batch["labels"] == 0].mean()')
def class_missing_from_a_batch(job):
    def loss(model, batch):
        losses = F.cross_entropy(model(batch["images"]), batch["labels"], reduction="none")
        rare = losses[batch["labels"] == 0].mean()
        return losses.mean() + 0.1 * rare

    job.train_to_nan(resnet(), spoiled(images(), lambda batch: batch["labels"].clamp_(min=1)), loss=loss)


@nan("log_of_zero", line="torch.log(chances)")
def logarithm_of_a_softmax(job):
    def loss(model, batch):
        chances = model(batch["images"]).softmax(-1)
        return -(F.one_hot(batch["labels"], CLASSES) * torch.log(chances)).sum(-1).mean()

    model = resnet()
    for module in model.modules():  # Or batch norm would hide the batch's scale.
        module.train(not isinstance(module, torch.nn.BatchNorm2d))
    job.train_to_nan(model, spoiled(images(), lambda batch: batch["images"].mul_(1e4), at=8), loss=loss)


@nan("overflow", line="torch.exp(similarities)")
def contrastive_loss_exponentiates(job):
    def loss(model, batch):
        features = F.normalize(model(batch["images"]))
        similarities = features @ features.T / (0.1 * 0.85**job.step)
        scores = torch.exp(similarities)
        alike = batch["labels"][:, None] == batch["labels"]
        return -((scores * alike).sum(1) / scores.sum(1)).log().mean()

    job.train_to_nan(convnext(num_classes=16), images(), loss=loss, steps=20)


@nan("masked_value", line="log_chances.exp() * log_chances")
def entropy_over_a_banned_token(job):
    def loss(model, batch):
        output = model(**batch)
        if job.step < 12:
            return output.loss
        log_chances = output.logits.index_fill(-1, torch.tensor([PAD]), -math.inf).log_softmax(-1)
        entropy = -(log_chances.exp() * log_chances).sum(-1)
        return output.loss - 0.01 * entropy.mean()

    job.train_to_nan(gpt2(), text(), loss=loss)


@nan("masked_value", line="picked * real")
def padding_multiplied_by_its_mask(job):
    def loss(model, batch):
        logits = model(batch["input_ids"]).logits[:, :-1]
        log_chances = logits.masked_fill(torch.arange(logits.shape[-1]) == PAD, -math.inf).log_softmax(-1)
        targets = batch["labels"][:, 1:, None]
        picked, real = log_chances.gather(-1, targets), targets != PAD
        return -(picked * real).sum() / real.sum()

    job.train_to_nan(llama(), spoiled(text(), lambda batch: batch["labels"][1, -4:].fill_(PAD)), loss=loss)


@nan("ctc_too_short", line="ctc_loss(")
def transcript_longer_than_its_sound(job):
    batches = spoiled(speech(), lambda batch: batch.update(labels=batch["labels"].repeat(1, 3)))
    job.train_to_nan(wav2vec2(), batches)


@nan("division_by_zero", line="/ rewards.std()")
def advantages_of_equal_rewards(job):
    def loss(model, batch):
        rewards = batch["labels"].float()
        advantages = (rewards - rewards.mean()) / rewards.std()
        logits = model(batch["input_ids"], batch["attention_mask"]).logits
        return 2 - (advantages * logits.log_softmax(-1)[:, 0]).mean().tanh()

    job.train_to_nan(bert(), spoiled(sentences(), lambda batch: batch["labels"].fill_(1)), loss=loss)


@nan("out_of_domain", line="torch.acos(cosines)")
def angle_of_an_unnormalized_cosine(job):
    def loss(model, batch):
        cosines = model(batch["images"])
        angles = torch.acos(cosines)
        return F.cross_entropy(2 * torch.cos(angles + 0.2 * F.one_hot(batch["labels"], CLASSES)), batch["labels"])

    job.train_to_nan(vit(), images(), loss=loss, steps=20)


@nan("bad_number", line="task_loss(model, batch) * weight")
def loss_weight_from_an_empty_list(job):
    def loss(model, batch):
        weight = float(np.mean([1.0] * (12 - job.step)))
        return task_loss(model, batch) * weight

    job.train_to_nan(gpt2(), text(), loss=loss)
