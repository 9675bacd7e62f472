"""Faults in the order of a step, in the optimizer and in its schedule."""

import copy

import torch
import transformers as hf
from torch import nn

from tests.diagnosis.case import silent
from tests.diagnosis.data import CLASSES, TOKENS, images, sentences, spoiled, text
from tests.diagnosis.job import STEPS, adamw, weights_of
from tests.diagnosis.models import WIDTH, bert, convnext, gpt2, llama, resnet, vit, with_lora


@silent("stale_gradients")
def no_zero_grad(job):
    def update(loss, optimizer):
        assert job.step == 0 or model.lm_head.weight.grad.any()
        loss.backward()
        optimizer.step()

    job.train(model := gpt2(), text(), update=update)


@silent("stale_gradients")
def zero_grad_misses_the_second_optimizer(job):
    model = vit()
    body = torch.optim.AdamW([w for name, w in model.named_parameters() if not name.startswith("head")], 3e-3)
    head = adamw(model.head)

    def update(loss, _):
        loss.backward()
        body.step()
        head.step()
        body.zero_grad()

    job.train(model, images(), body, update=update)
    assert model.head.weight.grad.any() and model.norm.weight.grad is None


@silent("cleared_gradients")
def zero_grad_before_the_update(job):
    def update(loss, optimizer):
        loss.backward()
        optimizer.zero_grad()
        optimizer.step()

    before = weights_of(model := llama())
    job.train(model, text(), update=update)
    assert weights_of(model).equal(before)


@silent("discarded_gradients")
def zero_grad_inside_accumulation(job):
    model = llama()
    optimizer = adamw(model)
    for batch in job.steps(model, text()):
        for tokens in batch["input_ids"].chunk(2):
            optimizer.zero_grad()
            loss = model(tokens, labels=tokens).loss
            (loss / 2).backward()
        optimizer.step()
        job.report(loss)
    reached = model.model.embed_tokens.weight.grad.any(1).nonzero().flatten()
    assert set(reached.tolist()) <= set(tokens.flatten().tolist()) < set(batch["input_ids"].flatten().tolist())


@silent("no_update")
def step_is_never_called(job):
    def update(loss, optimizer):
        optimizer.zero_grad()
        loss.backward()

    before = weights_of(model := resnet())
    job.train(model, images(), update=update)
    assert weights_of(model).equal(before)


@silent("missing_from_optimizer")
def optimizer_has_only_the_encoder(job):
    model = bert()
    before = weights_of(model.classifier)
    job.train(model, sentences(), adamw(model.bert))
    assert weights_of(model.classifier).equal(before) and model.classifier.weight.grad.any()


@silent("missing_from_optimizer")
def layers_unfrozen_after_the_optimizer_was_made(job):
    model = convnext()
    before = weights_of(model.stages.requires_grad_(False))
    job.train(model, images(), steps=80, after=lambda: model.stages.requires_grad_(job.step >= 15))
    assert weights_of(model.stages).equal(before) and all(w.grad is not None for w in model.stages.parameters())


@silent("stale_optimizer", "missing_from_optimizer")
def head_replaced_after_the_optimizer_was_made(job):
    model = vit(num_classes=10)
    optimizer = adamw(model)
    model.head = nn.Linear(WIDTH, CLASSES)
    before = weights_of(model.head)
    job.train(model, images(), optimizer)
    assert weights_of(model.head).equal(before)


@silent("stale_optimizer")
def optimizer_holds_the_model_before_its_copy(job):
    optimizer = adamw(original := gpt2())
    job.train(model := copy.deepcopy(original), text(), optimizer)
    assert weights_of(model).equal(weights_of(original))


@silent("lost_optimizer_state", launches=2)
def resume_loads_only_the_weights(job):
    model = llama()
    optimizer = adamw(model)
    with job.checkpointed(model=model):
        job.train(model, text(job.launch), optimizer)
    assert optimizer.state[model.lm_head.weight]["step"] == STEPS == job.step / (job.launch + 1)


@silent("spent_schedule")
def schedule_steps_once_for_each_rank(job):
    model = gpt2()
    optimizer = adamw(model)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 8, 160)
    job.train(model, text(), optimizer, steps=160, after=lambda: [schedule.step() for _ in range(4)])
    assert schedule.last_epoch == 4 * 160 and schedule.get_last_lr() == [0]


@silent("spent_schedule")
def schedule_of_epochs_steps_with_each_batch(job):
    model = resnet()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.1)
    job.train(model, images(), optimizer, steps=160, after=schedule.step)
    assert schedule.get_last_lr()[0] < 1e-30


@silent("zero_learning_rate")
def warm_up_never_steps(job):
    model = with_lora(llama())
    optimizer, before = adamw(model), weights_of(model)
    hf.get_linear_schedule_with_warmup(optimizer, 10, STEPS)
    job.train(model, text(), optimizer)
    assert weights_of(model).equal(before)


@silent("crash", raises=IndexError)
def token_beyond_the_vocabulary(job):
    job.train(llama(), spoiled(text(), lambda batch: batch["input_ids"][0, 0].fill_(TOKENS), at=20))


@silent("crash", raises=RuntimeError)
def grey_image_among_coloured_ones(job):
    batches = spoiled(images(), lambda batch: batch.update(images=batch["images"][:, :1]), at=20)
    job.train(resnet(), batches)
