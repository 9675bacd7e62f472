"""Faults in the model's graph, mode and loss."""

import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from tests.diagnosis.case import silent
from tests.diagnosis.data import CLASSES, epochs, examples, images, sentences, speech, text
from tests.diagnosis.job import adamw, evaluate
from tests.diagnosis.models import bert, convnext, gpt2, llama, resnet, vit, wav2vec2


class Checkpointed(torch.nn.Sequential):
    def forward(self, states):
        return checkpoint(super().forward, states, use_reentrant=True)


@silent("cut_graph")
def reentrant_checkpoint_after_frozen_embeddings(job):
    model = vit()
    for frozen in (model.patch_embed, model.cls_token, model.pos_embed):
        frozen.requires_grad_(False)
    model.blocks = Checkpointed(*model.blocks)
    job.train(model, images())
    assert all(weight.requires_grad and weight.grad is None for weight in model.blocks.parameters())


@silent("cut_graph")
def detach_between_layers(job):
    model = llama()
    model.model.layers[1].register_forward_pre_hook(lambda _, inputs: (inputs[0].detach(), *inputs[1:]))
    job.train(model, text())
    assert all(weight.grad is None for weight in model.model.layers[0].parameters())


@silent("eval_mode")
def dropout_stays_off_after_an_evaluation(job):
    def validate():
        if job.step == 10:
            evaluate(model, next(sentences(9)))
            model.eval()

    job.train(model := bert(), sentences(), steps=70, after=validate)
    assert not model.dropout.training and model.dropout.p > 0


@silent("eval_mode")
def loaded_model_is_never_put_in_training_mode(job):
    gpt2().save_pretrained(job.folder)
    model = type(gpt2()).from_pretrained(job.folder)
    job.train(model, text())
    assert not model.transformer.drop.training and model.transformer.drop.p > 0


@silent("eval_mode")
def batch_norm_never_sees_a_batch(job):
    job.train(model := resnet().eval(), images())
    assert model.bn1.num_batches_tracked == 0


@silent("applied_twice")
def softmax_before_cross_entropy(job):
    job.train(torch.nn.Sequential(convnext(), torch.nn.Softmax(-1)), images())
    assert min(job.losses) > F.cross_entropy(torch.eye(CLASSES), torch.arange(CLASSES))


@silent("applied_twice")
def sigmoid_before_a_loss_on_logits(job):
    def loss(model, batch):
        chances = model(batch["images"]).sigmoid()
        return F.binary_cross_entropy_with_logits(chances, F.one_hot(batch["labels"], CLASSES).float())

    job.train(vit(), images(), loss=loss)
    assert min(job.losses) > F.binary_cross_entropy_with_logits(torch.eye(CLASSES), torch.eye(CLASSES))


@silent("ctc_too_short")
def zero_infinity_hides_short_inputs(job):
    def clipped(batch):
        lengths = torch.tensor([160, 48]).repeat(4)
        return batch | {"attention_mask": (torch.arange(160) < lengths[:, None]).long()}

    model = wav2vec2(ctc_zero_infinity=True)
    job.train(model, map(clipped, speech()))
    assert model._get_feat_extract_output_lengths(48) < next(speech())["labels"].shape[1]


@silent("ctc_blanks")
def transcripts_belong_to_other_sounds(job):
    batches = (batch | {"labels": batch["labels"].roll(1, 0)[:, :2]} for batch in speech(letters=10))
    job.train(model := wav2vec2(num_hidden_layers=1), batches, steps=400)
    with torch.no_grad():
        assert (model(next(speech(9, letters=10))["input_values"]).logits.argmax(-1) == 0).float().mean() > 0.99


@silent("attention_growth")
def weight_decay_of_the_wrong_sign(job):
    model = llama()
    attention = model.model.layers[0].self_attn
    pair = [attention.q_proj.weight, attention.k_proj.weight]
    others = [weight for weight in model.parameters() if all(weight is not one for one in pair)]
    optimizer = torch.optim.AdamW([{"params": others}, {"params": pair, "weight_decay": -15}], 3e-3)
    job.train(model, text(), optimizer, steps=160)
    with torch.no_grad():
        states = model.model.layers[0].input_layernorm(model.model.embed_tokens.weight)
        assert (attention.q_proj(states)[:, :16] @ attention.k_proj(states)[:, :16].T / 4).max() > 1e4


@silent("overfitting")
def small_data_set_for_many_epochs(job):
    def validate():
        if job.step % 10 == 0:
            held_out.append(evaluate(model, next(text(9, rows=64))))
            job.log({"eval/loss": held_out[-1]})

    model, held_out = llama(), []
    loader = DataLoader(examples(text(), 32), 8, shuffle=True)
    job.train(model, epochs(loader), adamw(model, 1e-2), steps=300, after=validate)
    assert job.learned() and held_out[-1] > 1.3 * min(held_out)
