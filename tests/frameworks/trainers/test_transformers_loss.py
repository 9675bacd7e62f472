"""The loss that is logged is the one that Transformers and TRL train, whoever computes it."""

import math

import datasets
import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers
import trl
from torch.nn.functional import cross_entropy

import outfeed.transformers

SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
# Five batches of two rows, with from 1 to 4 tokens to predict. A step takes three, so the second has only two.
ROWS = [
    {"input_ids": [(row * place) % 6 + 1 for place in range(5)], "labels": [-100] * (1 + row // 2 % 4)}
    for row in range(10)
]
ROWS = [{**row, "labels": row["labels"] + row["input_ids"][len(row["labels"]) :]} for row in ROWS]
OPTIONS = {
    "use_cpu": True,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 3,
    "num_train_epochs": 1,
    "learning_rate": 0.0,
    "logging_steps": 1,
    "save_strategy": "no",
    "train_sampling_strategy": "sequential",
    "report_to": "none",
    "disable_tqdm": True,
}


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=8, initializer_range=0.5, **SIZES))


def gpt2():
    dropouts = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, initializer_range=0.5, **dropouts)
    return transformers.GPT2LMHeadModel(config)


def llava():
    vision = transformers.CLIPVisionConfig(image_size=4, patch_size=2, **SIZES)
    config = transformers.LlavaConfig(vision_config=vision, text_config=llama().config, image_token_index=7)
    return transformers.LlavaForConditionalGeneration(config)


def lora():
    return peft.get_peft_model(llama(), peft.LoraConfig("CAUSAL_LM", r=3, lora_alpha=5, target_modules=["q_proj"]))


def token_loss(logits, labels, **options):
    return cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), **options)


def own_means(model, rows=ROWS, **options):
    """Each batch's mean over its tokens."""
    tokens, labels = (torch.tensor([row[key] for row in rows]).split(2) for key in ("input_ids", "labels"))
    return [token_loss(model(input_ids=x).logits, y, **options).item() for x, y in zip(tokens, labels, strict=True)]


def doubled(outputs, labels, num_items_in_batch):
    return 2 * token_loss(outputs.logits, labels, reduction="sum") / num_items_in_batch


class OwnLoss(transformers.Trainer):
    loss_is_scaled_for_ga = False

    def compute_loss(self, model, inputs, **_):
        model(**inputs)  # A pass that is not trained on.
        return 2 * token_loss(model(inputs["input_ids"]).logits, inputs.pop("labels"))


def trainer_of(model, folder, name, kind=transformers.Trainer, compute_loss_func=None, rows=ROWS, **options):
    arguments = transformers.TrainingArguments(folder, **OPTIONS | options)
    callbacks = [outfeed.transformers.RunCallback(name)]
    return kind(model, arguments, train_dataset=rows, callbacks=callbacks, compute_loss_func=compute_loss_func)


def reported(trainer):
    return [row["loss"] for row in trainer.state.log_history if "loss" in row]


WAYS = {
    "label smoothing": ({"label_smoothing_factor": 0.3}, 1, 0.3),
    "compute_loss_func": ({"compute_loss_func": doubled}, 2, 0),
    "a subclass": ({"kind": OwnLoss}, 2, 0),
    "the model": ({}, 1, 0),
}


@pytest.mark.parametrize(
    ("make", "way"), [*((llama, way) for way in WAYS), (llava, "the model"), (lora, "the model"), (gpt2, "a subclass")]
)
def test_each_accumulated_batch_logs_its_own_mean(client, run_name, tmp_path, make, way):
    model, (options, factor, smoothing) = make(), WAYS[way]
    trainer_of(model, tmp_path, run_name, **options).train()
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.counts.tolist()) == ([1, 1, 1, 2, 2], [2] * 5)
    assert history.values == pytest.approx(factor * np.array(own_means(model, label_smoothing=smoothing)), rel=1e-5)


class MaskedMean(transformers.Trainer):
    def compute_loss(self, model, inputs, **_):
        losses = token_loss(model(inputs["input_ids"]).logits, inputs["labels"], reduction="none")
        return losses.sum() / (losses > 0).sum()


def plain_mean(outputs, labels, num_items_in_batch):
    return token_loss(outputs.logits, labels)


@pytest.mark.parametrize("options", [{"kind": MaskedMean}, {"compute_loss_func": plain_mean}], ids=["masked", "plain"])
def test_a_loss_that_ignores_the_count_of_items_is_logged_as_large_as_it_is_trained(
    client, run_name, tmp_path, options
):
    trainer = trainer_of(model := llama(), tmp_path, run_name, **options)
    trainer.train()
    values = client.history(run_name, "batch/loss").values
    assert values == pytest.approx(np.array(own_means(model)) * [3, 3, 3, 2, 2], rel=1e-5)
    assert [values[:3].mean(), values[3:].mean()] == pytest.approx(reported(trainer), rel=1e-5)


class Offloading(transformers.Trainer):
    def training_step(self, *arguments):
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor], list.pop):  # Each unpacks only once.
            return super().training_step(*arguments)


def test_saved_tensors_are_left_to_the_backward_pass(client, run_name, tmp_path):
    trainer_of(model := llama(), tmp_path, run_name, Offloading).train()
    assert client.history(run_name, "batch/loss").values == pytest.approx(own_means(model), rel=1e-5)


def test_gpt2s_batches_average_to_the_loss_of_the_step(client, run_name, tmp_path):
    model, rows = gpt2(), [{**row, "labels": [-100, *row["input_ids"][1:]]} for row in ROWS]
    trainer = trainer_of(model, tmp_path, run_name, rows=rows, gradient_accumulation_steps=4)
    trainer.train()
    values = client.history(run_name, "batch/loss").values
    assert values == pytest.approx(own_means(model, rows), rel=1e-5)
    assert [values[:4].mean(), values[4]] == pytest.approx(reported(trainer), rel=1e-5)


def test_a_batch_with_nothing_to_predict_does_not_count(client, run_name, tmp_path):
    model, rows = llama(), [{**row, "labels": [-100] * 5} for row in ROWS[:2]] + ROWS[2:4]
    trainer_of(model, tmp_path, run_name, rows=rows).train()
    assert client.average(run_name)["batch/loss"] == pytest.approx(own_means(model)[1], rel=1e-5)


def assert_ends_well(client, name, trainer, steps):
    trainer.train()
    run = client.run(name)
    assert (trainer.state.global_step, run.state, run.stop_reason) == (steps, "finished", None)
    assert all(weight.isfinite().all() for weight in trainer.model.parameters())
    assert 0 in client.history(name, "batch/loss").counts, "no batch was without labels"
    assert {alert.rule for alert in client.alerts(name)} <= {"zero_loss"}  # A long stretch of them teaches nothing.
    assert client.why(name) is None


@pytest.mark.parametrize("logging_steps", [1, 2])
def test_examples_without_labels_in_batches_of_one_stop_nothing(client, run_name, tmp_path, logging_steps):
    options = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 1, "logging_steps": logging_steps}
    rows = [ROWS[1]] * 5 + [{**ROWS[0], "labels": [-100] * 5}] * 50 + [ROWS[1]] * 5
    trainer = trainer_of(llama(), tmp_path, run_name, rows=rows, learning_rate=1e-3, **options)
    assert_ends_well(client, run_name, trainer, 60)


def test_berts_collator_that_masks_nothing_now_and_then_stops_nothing(client, run_name, tmp_path):
    words = tokenizer()
    words.mask_token = "f"
    model = transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=8, **SIZES))
    options = {"gradient_accumulation_steps": 1, "learning_rate": 1e-3}
    trainer = trainer_of(model, tmp_path, run_name, rows=[{"input_ids": [1, 2, 3, 4, 5] * 2}] * 200, **options)
    trainer.data_collator = transformers.DataCollatorForLanguageModeling(words)
    assert_ends_well(client, run_name, trainer, 100)


@pytest.mark.parametrize("way", WAYS)
def test_nan_weights_show_as_nan_and_raise_the_alert(client, run_name, tmp_path, way):
    model = llama()
    torch.nn.init.constant_(model.lm_head.weight, math.nan)
    trainer_of(model, tmp_path, run_name, **WAYS[way][0]).train()
    for name in ("batch/loss", "train/loss", "train/train_loss"):
        assert np.isnan(client.history(run_name, name).values).all(), name
    assert ("non_finite_loss", "batch/loss", 1) in [(a.rule, a.name, a.step) for a in client.alerts(run_name)]


def test_pefts_settings_and_the_flos_are_logged(client, run_name, tmp_path):
    trainer = trainer_of(lora(), tmp_path, run_name)
    trainer.train()
    settings = client.run(run_name).config["peft"]["default"]
    assert (settings["r"], settings["lora_alpha"], settings["target_modules"]) == (3, 5, ["q_proj"])
    weights = trainer.model.num_parameters(exclude_embeddings=True)
    assert client.history(run_name, "train/total_flos").values.tolist() == [6 * weights * n for n in (30, 50, 50)]


def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate("_abcdef.")}, "_"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_", eos_token=".")


def test_trls_sft(client, run_name, tmp_path):
    model, arguments = llama(), trl.SFTConfig(tmp_path, bf16=False, **OPTIONS)
    expected, callbacks = own_means(model), [outfeed.transformers.RunCallback(run_name)]
    rows = datasets.Dataset.from_list(ROWS)
    trl.SFTTrainer(model, arguments, train_dataset=rows, processing_class=tokenizer(), callbacks=callbacks).train()
    assert client.history(run_name, "batch/loss").values == pytest.approx(expected, rel=1e-4)


def test_trls_dpo(client, run_name, tmp_path):
    model, reference, arguments = llama(), llama(), trl.DPOConfig(tmp_path, bf16=False, **OPTIONS)
    reference.load_state_dict(model.state_dict())  # So no answer has gained on another, and the loss is log 2.
    rows = datasets.Dataset.from_list([{"prompt": "a b", "chosen": " c d", "rejected": " e"}] * 10)
    options = {"processing_class": tokenizer(), "callbacks": [outfeed.transformers.RunCallback(run_name)]}
    trl.DPOTrainer(model, reference, arguments, train_dataset=rows, **options).train()
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.values) == ([1, 1, 1, 2, 2], pytest.approx([math.log(2)] * 5, rel=1e-4))
