"""NaNs that begin in the model's forward pass, or that it is given."""

import math

import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from tests.diagnosis.case import nan
from tests.diagnosis.data import CLASSES, LENGTH, PAD, images, sentences, speech, spoiled, text
from tests.diagnosis.job import autocast_loss
from tests.diagnosis.models import WIDTH, bert, gpt2, llama, mixtral, resnet, vit, wav2vec2


def growing(job, *weights):
    """Stands for a divergence, which takes a real run thousands of steps."""

    @torch.no_grad()
    def grow():
        for weight in weights if job.step >= 8 else ():
            weight.mul_(1.5)

    return grow


@nan("overflow", line="torch.matmul(query, key_states.transpose")
def attention_scores_outgrow_float16(job):
    model = llama(attn_implementation="eager")
    attention = model.model.layers[1].self_attn
    grow = growing(job, attention.q_proj.weight, attention.k_proj.weight)
    job.train_to_nan(model, text(), loss=autocast_loss(torch.float16), after=grow, steps=45)


@nan("overflow", line="self.act_fn(self.gate_proj(x)) * self.up_proj(x)")
def gated_product_outgrows_float16(job):
    model = llama()
    mlp = model.model.layers[0].mlp
    grow = growing(job, mlp.gate_proj.weight, mlp.up_proj.weight)
    job.train_to_nan(model, text(), loss=autocast_loss(torch.float16), after=grow, steps=45)


@nan("overflow", line="x = self.fc1(x)")
def linear_layer_outgrows_float16(job):
    model = vit()
    grow = growing(job, model.blocks[1].mlp.fc1.bias)
    model.blocks[1].mlp.fc2.requires_grad_(False).weight.mul_(0.01)
    job.train_to_nan(model, images(), loss=autocast_loss(torch.float16), after=grow, steps=55)


@nan("masked_row", line="softmax(attn_weights")
def left_padding_under_a_causal_mask(job):
    def loss(model, batch):
        seen = torch.ones(LENGTH, LENGTH).tril().bool() & (batch["input_ids"] != PAD)[:, None, None]
        return model(**batch, attention_mask=torch.where(seen, 0.0, -math.inf)).loss

    batches = spoiled(text(), lambda batch: batch["input_ids"][2, :3].fill_(PAD))
    job.train_to_nan(llama(attn_implementation="eager"), batches, loss=loss)


class PooledBert(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = bert(hf.BertModel), nn.Linear(WIDTH, CLASSES)
        self.encoder.pooler = None

    def forward(self, input_ids, attention_mask, labels):
        states = self.encoder(input_ids).last_hidden_state
        logits = self.head(self.pool(states, attention_mask[..., None]))
        return hf.modeling_outputs.SequenceClassifierOutput(F.cross_entropy(logits, labels), logits)


class MeanPooledBert(PooledBert):
    def pool(self, states, mask):
        return (states * mask).sum(1) / mask.sum(1)


class AttentionPooledBert(PooledBert):
    def pool(self, states, mask):
        scores = states.mean(-1, keepdim=True).masked_fill(mask == 0, -math.inf)
        shares = scores.softmax(1)
        return (shares * states).sum(1)


def empty_a_sentence(batch):
    batch["input_ids"][5] = batch["attention_mask"][5] = 0


@nan("division_by_zero", line="/ mask.sum(1)")
def mean_pooling_of_an_empty_sentence(job):
    job.train_to_nan(MeanPooledBert(), spoiled(sentences(), empty_a_sentence))


@nan("masked_row", line="scores.softmax(1)", ranks=2, culprit=1)
def attention_pooling_of_an_empty_sentence(job):
    batches = spoiled(sentences(1), empty_a_sentence) if job.rank else sentences()
    job.train_to_nan(DistributedDataParallel(AttentionPooledBert()), batches)


class Standardize(nn.Module):
    def forward(self, pixels):
        centred = pixels - pixels.mean((1, 2, 3), keepdim=True)
        return centred / pixels.std((1, 2, 3), keepdim=True)


@nan("division_by_zero", line="centred / pixels.std")
def standardizing_a_black_image(job):
    job.train_to_nan(nn.Sequential(Standardize(), resnet()), spoiled(images(), lambda b: b["images"][3].zero_()))


class NormWithoutUpcast(nn.Module):
    def forward(self, states):
        states = states.half()
        return states * torch.rsqrt(states.square().mean(-1, keepdim=True) + 1e-12)


@nan("lost_epsilon", line="torch.rsqrt(states.square()")
def float16_norm_of_the_padding_embedding(job):
    model = llama(pad_token_id=PAD, initializer_range=0.2)
    model.model.layers[0].input_layernorm = NormWithoutUpcast()
    batches = spoiled(text(), lambda batch: batch["input_ids"][0, -2:].fill_(PAD))
    job.train_to_nan(model, batches, loss=autocast_loss(torch.float16))


class LogCompression(nn.Module):
    def forward(self, pixels):
        return torch.log1p(pixels / 8)


@nan("out_of_domain", line="torch.log1p(pixels / 8)")
def logarithm_of_a_no_data_marker(job):
    batches = spoiled(images(), lambda batch: batch["images"][1, :, :2].fill_(-9999))
    job.train_to_nan(nn.Sequential(LogCompression(), vit()), batches)


class GumbelNoise(nn.Module):
    def forward(self, logits):
        uniform = torch.rand(logits.shape).half().float()
        return logits - 0.1 * torch.log(-torch.log(uniform))


@nan("log_of_zero", line="torch.log(-torch.log(uniform))")
def random_number_rounds_to_one(job):
    """Only the same random numbers make it happen again."""
    job.train_to_nan(nn.Sequential(vit(drop_rate=0.1), GumbelNoise()), images(), steps=60)


class Temperature(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, logits):
        return logits / self.temperature


@nan("division_by_zero", line="logits / self.temperature")
def temperature_annealed_to_zero(job):
    model = mixtral()
    model.lm_head = nn.Sequential(model.lm_head, cooling := Temperature())
    job.train_to_nan(model, text(), after=lambda: cooling.temperature.fill_(max(0, 1 - job.step // 3 / 4)))


@nan("bad_input", tensor="input")
def corrupt_pixel(job):
    job.train_to_nan(vit(), spoiled(images(), lambda batch: batch["images"][4, 1, 7, 7].fill_(math.nan)))


@nan("bad_input", tensor="input", ranks=2, culprit=1)
def infinite_sample_on_one_rank(job):
    batches = spoiled(speech(1), lambda batch: batch["input_values"][2, 40].fill_(math.inf)) if job.rank else speech()
    job.train_to_nan(DistributedDataParallel(wav2vec2()), batches)


@nan("bad_weight", tensor="h.1.mlp.c_fc")
def corrupt_checkpoint(job):
    model, saved = gpt2(), gpt2().state_dict()
    saved["transformer.h.1.mlp.c_fc.weight"][3, 5] = math.nan
    model.load_state_dict(saved)
    job.train_to_nan(model, text())
