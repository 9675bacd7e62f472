"""Healthy models that have parts which look dead, stuck or cut off."""

import math

import timm
import torch
import transformers as hf
from torch import nn

from tests.diagnosis.case import healthy
from tests.diagnosis.data import LENGTH, images, masked_text, sentences, speech, text
from tests.diagnosis.job import adamw, weights_of
from tests.diagnosis.models import bert, convnext, gpt2, llama, mixtral, resnet, vit, wav2vec2, with_lora


@healthy()
def lora(job):
    model = with_lora(llama(initializer_range=0.1))
    job.train(model, text(), adamw(model, 1e-2))
    assert job.learned()


@healthy()
def lora_on_a_bfloat16_model_with_checkpointing(job):
    base = llama(initializer_range=0.1)
    base.save_pretrained(job.folder)
    base = type(base).from_pretrained(job.folder, dtype=torch.bfloat16)
    base.gradient_checkpointing_enable({"use_reentrant": True})
    base.enable_input_require_grads()
    model = with_lora(base).train()
    job.train(model, text(), adamw(model, 1e-2))
    assert job.learned()


@healthy()
def unused_experts(job):
    model = mixtral(num_local_experts=32, num_experts_per_tok=2)
    job.train(model, text(rows=4))
    assert job.learned() and not model.model.layers[1].mlp.experts.down_proj.grad.flatten(1).any(1).all()


@healthy()
def tied_weights(job):
    job.train(model := gpt2(), text())
    assert job.learned() and model.lm_head.weight is model.transformer.wte.weight


@healthy()
def masked_language_model(job):
    job.train(bert(hf.BertForMaskedLM), masked_text())
    assert job.learned()


@healthy()
def mask_of_minus_infinity(job):
    mask = torch.full((8, 1, LENGTH, LENGTH), -math.inf).triu(1)
    job.train(llama(attn_implementation="eager"), (batch | {"attention_mask": mask} for batch in text()))
    assert job.learned()


@healthy()
def frozen_embeddings_and_first_layer(job):
    model = bert()
    model.bert.embeddings.requires_grad_(False)
    model.bert.encoder.layer[0].requires_grad_(False)
    job.train(model, sentences(), torch.optim.AdamW(model.parameters(), 3e-3))
    assert job.learned()


@healthy()
def linear_probe_of_a_backbone_in_eval_mode(job):
    model = vit(drop_path_rate=0.1, proj_drop_rate=0.1, global_pool="avg").requires_grad_(False).eval()
    model.head.requires_grad_(True).train()
    job.train(model, images(), adamw(model, 1e-2))
    assert job.learned()


@healthy()
def frozen_batch_norm(job):
    model = resnet(zero_init_last=False)
    with torch.no_grad():
        for batch, _ in zip(images(9), range(30), strict=False):
            model(batch["images"])
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.eval().requires_grad_(False)
    job.train(model, images(), adamw(model, 1e-3))
    assert job.learned()


@healthy()
def residual_branches_that_start_at_zero(job):
    model = resnet()
    assert not model.layer1[0].bn2.weight.any()
    job.train(model, images(), torch.optim.SGD(model.parameters(), 0.03, momentum=0.9, weight_decay=1e-4))
    assert job.learned()


@healthy()
def layer_scale(job):
    job.train(convnext(ls_init_value=1e-6), images())
    assert job.learned()


@healthy()
def stochastic_depth(job):
    job.train(vit(drop_path_rate=0.3, init_values=1e-5, global_pool="avg"), images())
    assert job.learned()


@healthy()
def layer_drop(job):
    job.train(wav2vec2(layerdrop=0.3, num_hidden_layers=3), speech())
    assert job.learned()


@healthy()
def ctc_that_begins_with_blanks(job):
    model = wav2vec2(ctc_zero_infinity=True)
    model.freeze_feature_encoder()
    with torch.no_grad():
        model.lm_head.bias[0] = 3
    job.train(model, speech(), steps=120)
    assert job.learned(to=0.3)


@healthy()
def moving_average_inside_the_model(job):
    student = vit()
    average = timm.utils.ModelEmaV3(student, decay=0.9)
    before = weights_of(average)
    model = nn.ModuleDict({"student": student, "average": average.requires_grad_(False)})

    def loss(model, batch):
        return nn.functional.cross_entropy(model["student"](batch["images"]), batch["labels"])

    job.train(model, images(), loss=loss, after=lambda: average.update(student))
    assert job.learned() and not weights_of(average).equal(before)
