"""Healthy jobs with several models, several passes, or a loss that need not fall."""

import copy
import math
import statistics

import torch
from torch import nn
from torch.nn import functional as F

from tests.diagnosis.case import healthy
from tests.diagnosis.data import SIDE, TOKENS, images, text
from tests.diagnosis.job import adamw, descend
from tests.diagnosis.models import convnext, gpt2, llama, vit


def log_chances(model, tokens):
    return model(tokens).logits[:, :-1].log_softmax(-1).gather(-1, tokens[:, 1:, None])[..., 0]


@healthy()
def gan(job):
    generator = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 3 * SIDE**2), nn.Unflatten(1, (3, SIDE, SIDE)))
    critic = convnext(num_classes=1)
    of_generator, of_critic = (adamw(part, 2e-4, betas=(0.5, 0.999)) for part in (generator, critic))
    for batch in job.steps(nn.ModuleDict({"generator": generator, "critic": critic}), images(rows=16)):
        fakes = generator(torch.randn(16, 8))
        critic_loss = F.softplus(-critic(batch["images"])).mean() + F.softplus(critic(fakes.detach())).mean()
        descend(critic_loss, of_critic)
        generator_loss = F.softplus(-critic(fakes)).mean()
        descend(generator_loss, of_generator)
        job.log({"d_loss": critic_loss.item(), "g_loss": generator_loss.item()})
    assert 0.1 < critic_loss < 2 and 0.1 < generator_loss < 5


@healthy()
def dpo_with_a_reference_copy(job):
    """As is usual, dropout is turned off by its rate."""
    model = gpt2(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    reference = copy.deepcopy(model).eval()

    def loss(model, batch):
        pairs = torch.cat([batch["input_ids"], batch["input_ids"].flip(1)])
        with torch.no_grad():
            before = log_chances(reference, pairs).sum(1)
        chosen, rejected = (log_chances(model, pairs).sum(1) - before).chunk(2)
        return -F.logsigmoid(0.1 * (chosen - rejected)).mean()

    job.train(model, text(), adamw(model, 1e-3), loss=loss)
    assert math.isclose(job.losses[0], math.log(2), rel_tol=1e-4) and job.learned()


@healthy()
def grpo(job):
    """Each group of completions serves for two updates, so that batches repeat. The loss stays near zero."""
    model, rewards = llama(), []
    reference, optimizer = copy.deepcopy(model).eval(), adamw(model)
    for batch in job.steps(model, text(rows=4, length=2)):
        if job.step % 2 == 0:
            with torch.no_grad():
                tokens = batch["input_ids"].repeat_interleave(4, 0)
                for _ in range(4):
                    tokens = torch.cat([tokens, model(tokens).logits[:, -1].softmax(-1).multinomial(1)], 1)
                old, anchor = (log_chances(one, tokens)[:, 1:] for one in (model, reference))
            reward = (tokens[:, 2:] < TOKENS // 4).float().mean(1).view(4, 4)
            advantages = ((reward - reward.mean(1, True)) / (reward.std(1, keepdim=True) + 1e-4)).view(-1, 1)
            rewards.append(reward.mean().item())
        new = log_chances(model, tokens)[:, 1:]
        ratio, drift = (new - old).exp(), (anchor - new).exp() - (anchor - new) - 1
        loss = (0.04 * drift - torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)).mean()
        descend(loss, optimizer)
        job.log({"loss": loss.item(), "reward": rewards[-1]})
    assert statistics.fmean(rewards[-5:]) > 1.5 * statistics.fmean(rewards[:5])


@healthy()
def distillation_from_soft_targets(job):
    teacher = vit().eval()
    nn.init.normal_(teacher.head.weight, std=1)

    def loss(model, batch):
        with torch.no_grad():
            targets = teacher(batch["images"]).softmax(-1)
        return F.cross_entropy(model(batch["images"]), targets)

    job.train(convnext(), images(), loss=loss)
    assert job.learned()


@healthy()
def log_softmax_before_the_loss(job):
    """A second log-softmax changes nothing."""
    job.train(nn.Sequential(convnext(), nn.LogSoftmax(-1)), images())
    assert job.learned()
