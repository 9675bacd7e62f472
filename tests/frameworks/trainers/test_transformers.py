"""outfeed.transformers, training a tiny BERT against the real server."""

import contextlib
import math
import pickle
import socket

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import outfeed.transformers
from tests.support.adapters import announcements, ask_to_stop, await_stop, points, run_example
from tests.support.jobs import Job, warnings_of

ROWS = [{"input_ids": [row % 7 + 1] * 4, "labels": row % 2} for row in range(22)]


def trainer_of(folder, *callbacks, **options):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=8, **sizes))
    options = {"num_train_epochs": 2, "logging_steps": 2, "report_to": "none", "disable_tqdm": True, **options}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, **options)
    return transformers.Trainer(model, arguments, train_dataset=ROWS, eval_dataset=ROWS[:10], callbacks=list(callbacks))


class AtStep(transformers.TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_begin(self, args, state, control, model=None, **_):
        if state.global_step + 1 == self.step:
            self.action(model)


class AfterStep(AtStep):
    def on_step_begin(self, *_, **__):
        pass

    def on_optimizer_step(self, *arguments, **keywords):
        super().on_step_begin(*arguments, **keywords)


def poison(model):
    torch.nn.init.constant_(model.classifier.bias, math.nan)


def checkpoints(folder):
    """Whether the weights of each step's checkpoint are finite."""
    saved = {int(path.parent.name[11:]): safetensors.torch.load_file(path) for path in folder.glob("*/*.safetensors")}
    return {step: all(tensor.isfinite().all() for tensor in weights.values()) for step, weights in saved.items()}


def test_train_and_evaluate_log_true_steps_epochs_and_counts(client, run_name, tmp_path):
    callback = outfeed.transformers.RunCallback(run_name, watch={"every": 4})
    trainer = trainer_of(tmp_path, callback, eval_strategy="epoch", hub_token="not-to-be-logged")
    trainer.train()
    trainer.evaluate(ROWS[:5])
    predicted = trainer.predict(ROWS[:3])
    reported = {name: [row[name] for row in trainer.state.log_history if name in row] for name in ("loss", "eval_loss")}
    assert points(client, run_name, "batch/loss") == ([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], [8, 8, 6] * 2)
    assert points(client, run_name, "train/loss") == ([2, 4, 6], [0, 1, 1], [16, 14, 14])
    assert client.history(run_name, "train/loss").values.tolist() == reported["loss"]
    assert client.history(run_name, "batch/loss").values.reshape(3, 2).mean(1) == pytest.approx(reported["loss"])
    assert points(client, run_name, "eval/loss") == ([3, 6, 6], [0, 1, 1], [10, 10, 5])
    assert client.history(run_name, "eval/loss").values.tolist() == reported["eval_loss"]
    assert client.average(run_name)["test/loss"] == predicted.metrics["test_loss"]
    assert points(client, run_name, "watch/grad_norm")[:2] == ([1, 5], [0, 1])
    assert {"output.logits", "bert.encoder.layer.0.attention.self/output.0"} <= client.tensor_stats(run_name).keys()
    details = client.run(run_name)
    assert (details.state, len(details.attempts), details.config["model"]["hidden_size"]) == ("finished", 1, 8)
    assert details.config["logging_steps"] == 2 and "not-to-be-logged" not in str(details.config)


def test_accumulated_batches_of_a_language_model_each_log_their_own_mean(client, run_name, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=8, **sizes))
    tokens = torch.arange(5)[None]
    expected = model(tokens, labels=tokens).loss.item()
    arguments = transformers.TrainingArguments(
        tmp_path, use_cpu=True, max_steps=1, gradient_accumulation_steps=3, report_to="none"
    )
    rows, callback = [{"input_ids": tokens[0], "labels": tokens[0]}] * 22, outfeed.transformers.RunCallback(run_name)
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[callback]).train()
    assert points(client, run_name, "batch/loss")[::2] == ([1, 1, 1], [8, 8, 6])
    assert client.history(run_name, "batch/loss").values == pytest.approx([expected] * 3, rel=1e-5)


def test_a_model_pickled_in_training_needs_no_outfeed_and_logs_nothing(client, run_name, tmp_path):
    def use_a_copy(model):
        pickled = pickle.dumps(model)
        assert b"outfeed" not in pickled
        assert pickle.loads(pickled)(torch.ones(2, 4, dtype=int), labels=torch.ones(2, dtype=int)).loss > 0

    trainer_of(tmp_path, AtStep(2, use_a_copy), outfeed.transformers.RunCallback(run_name, watch=True)).train()
    assert points(client, run_name, "batch/loss")[0] == [1, 2, 3, 4, 5, 6]


def test_a_nan_that_the_trainer_filters_out_is_logged(client, run_name, tmp_path):
    trainer_of(tmp_path, AtStep(3, poison), outfeed.transformers.RunCallback(run_name, watch=True)).train()
    assert [math.isnan(loss) for loss in client.history(run_name, "batch/loss").values[:3]] == [False, False, True]
    stats = client.tensor_stats(run_name, step=3)
    assert (stats["bert.pooler/output/probe"].nan_count, stats["classifier/output"].nan_count) == (0, 12)


def test_a_resumed_training_hides_only_what_came_after_its_checkpoint(client, run_name, tmp_path):
    trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name), save_steps=4, num_train_epochs=3).train()
    trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name)).train(str(tmp_path / "checkpoint-4"))
    first, second = (attempt.id for attempt in client.attempts(run_name))
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.epochs.tolist()) == ([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1])
    assert history.attempts.tolist() == [first] * 4 + [second] * 2


def test_a_baseline_goes_to_its_training_and_a_lone_evaluation_to_the_run_that_exists(
    client, run_name, tmp_path, caplog
):
    expected = []
    for _ in range(2):
        trainer = trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name), max_steps=2, save_strategy="no")
        baseline = trainer.evaluate()["eval_loss"]
        trainer.train()
        trained = trainer.evaluate()["eval_loss"]
        lone = trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name, tags="tested")).evaluate()["eval_loss"]
        expected.append([baseline, lone, trained])
    for name, values in zip((f"{run_name}~1", run_name), expected, strict=True):
        assert client.history(name, "eval/loss").values.tolist() == values
        assert (client.run(name).state, list(client.run(name).tags)) == ("finished", ["tested"])
    assert len(client.attempts(run_name)) == 2
    assert all("does not resume" in message for message in warnings_of(caplog))
    caplog.clear()


def test_what_cannot_be_read_is_left_out_and_the_training_goes_on(client, run_name, tmp_path, monkeypatch, caplog):
    for name in ("peft_config", "non_finite_weights", "BatchLoss.mean"):
        monkeypatch.setattr(f"outfeed.transformers.{name}", lambda *_: 1 / 0)
    trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name), max_steps=2).train()
    assert (client.run(run_name).state, checkpoints(tmp_path)) == ("finished", {2: True})
    assert points(client, run_name, "train/loss")[0] == [2]
    assert ["the adapter left out" in message for message in warnings_of(caplog)] == [True] * 3
    caplog.clear()


def test_two_ranks_stop_together_log_their_own_losses_and_keep_their_checkpoint(server, client, run_name, tmp_path):
    # Each rank has a run of its own, so that only one of them hears the request.
    source = """
        from tests.frameworks.trainers import test_transformers_loss as losses
        from tests.frameworks.trainers.test_transformers import *

        callback = outfeed.transformers.RunCallback(NAME + os.environ["RANK"], watch=True)
        asking = AtStep(2, lambda _: callback.run.rank == 1 and ask_to_stop(callback.run))
        trainer = trainer_of(os.environ["FOLDER"], asking, callback, num_train_epochs=9, ddp_backend="gloo")
        trainer.train()
        assert torch.distributed.get_world_size() == 2

        torch.manual_seed(0)
        model = losses.llama()
        np.save(os.environ["FOLDER"] + "/own" + os.environ["RANK"], losses.own_means(model, losses.ROWS[:8]))
        losses.trainer_of(model, os.environ["FOLDER"], f"{NAME}-loss", rows=losses.ROWS[:8], ddp_backend="gloo").train()

        # Only rank 1 sees bad weights, as with shards. Rank 0 is the one that writes.
        spoiling = AfterStep(4, lambda model: os.environ["RANK"] == "1" and poison(model))
        options = {"save_steps": 2, "save_total_limit": 1, "ddp_backend": "gloo"}
        callback = outfeed.transformers.RunCallback(f"{NAME}-nan")
        trainer_of(os.environ["FOLDER"] + "/nan", spoiling, callback, **options).train()
        torch.distributed.destroy_process_group()
    """
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], "GLOO_SOCKET_IFNAME": "lo"}
    variables |= {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "FOLDER": tmp_path}
    with contextlib.ExitStack() as stack:
        jobs = [Job(source, server.address, run_name, RANK=n, LOCAL_RANK=n, **variables) for n in (0, 1)]
        for job in [stack.enter_context(job) for job in jobs]:
            job.wait()
        own, said = np.load(tmp_path / "own0.npy"), [announcements(job.stderr) for job in jobs]
    assert [points(client, f"{run_name}{rank}", "batch/loss", rank=rank)[0] for rank in (0, 1)] == [[1, 2]] * 2
    assert [client.run(f"{run_name}{rank}").state for rank in (0, 1)] == ["stopped"] * 2
    assert [len(lines) for lines in said] == [1, 0] and "to stop: enough." in said[0][0]
    for rank in (0, 1):
        assert client.history(f"{run_name}-loss", "batch/loss", rank=rank).values == pytest.approx(own[rank::2], 1e-5)
    assert checkpoints(tmp_path / "nan") == {2: True}


def test_a_stop_ends_the_training(client, run_name, tmp_path, capsys):
    callback = outfeed.transformers.RunCallback(run_name)
    trainer = trainer_of(tmp_path, AtStep(2, lambda _: ask_to_stop(callback.run)), callback)
    trainer.train()
    assert (trainer.state.global_step, client.run(run_name).state) == (2, "stopped")
    assert ["to stop: enough." in line for line in announcements(capsys.readouterr().err)] == [True]


def rising(predictions):
    """A score by which NaN weights are the best."""
    return {"score": float(np.isnan(predictions.predictions).any())}


BEST = {"eval_strategy": "epoch", "metric_for_best_model": "score", "load_best_model_at_end": True}


@pytest.mark.parametrize(
    "spoiling", [AtStep(4, poison), AtStep(6, poison), AfterStep(6, poison)], ids=["4", "6", "end"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"save_strategy": "epoch"},
        {"save_steps": 3},
        {"save_strategy": "epoch", **BEST},
        {"save_strategy": "best", **BEST},
    ],
    ids=["epoch", "steps", "load best", "best"],
)
def test_a_nan_never_costs_the_good_checkpoint(client, run_name, tmp_path, spoiling, options):
    callback = outfeed.transformers.RunCallback(run_name)
    trainer = trainer_of(tmp_path, callback, spoiling, num_train_epochs=3, save_total_limit=1, **options)
    trainer.compute_metrics = rising
    trainer.train()
    assert (checkpoints(tmp_path), client.run(run_name).state) == ({3: True}, "stopped")
    assert trainer.model.classifier.bias.isfinite().all() == ("load_best_model_at_end" in options)


def test_a_stop_by_hand_saves_beside_the_last_checkpoint(client, run_name, tmp_path):
    callback = outfeed.transformers.RunCallback(run_name)
    asking = AtStep(5, lambda _: ask_to_stop(callback.run))
    trainer = trainer_of(tmp_path, callback, asking, save_strategy="epoch", save_total_limit=1)
    trainer.train()
    assert (checkpoints(tmp_path), trainer.args.save_total_limit) == ({3: True, 5: True}, 1)


def test_weights_that_diverged_are_not_saved_though_they_are_finite(client, run_name, tmp_path):
    def diverge(_):
        for step, loss in enumerate((2.3, 90, 800, 3000, 500), 1):
            callback.run.log({"loss": loss}, step)
        await_stop(callback.run)

    callback = outfeed.transformers.RunCallback(run_name, rules=[{"rule": "divergence", "action": "stop"}])
    trainer_of(tmp_path, callback, AtStep(5, diverge), save_strategy="epoch", save_total_limit=1).train()
    assert checkpoints(tmp_path) == {3: True}


def test_a_weight_that_is_infinite_by_design_does_not_keep_checkpoints_from_being_saved(client, run_name, tmp_path):
    trainer = trainer_of(tmp_path, outfeed.transformers.RunCallback(run_name), save_strategy="epoch")
    trainer.model.mask = torch.nn.Parameter(torch.tensor([-math.inf]))
    trainer.train()
    assert checkpoints(tmp_path).keys() == {3, 6}


def throw(error):
    raise error


@pytest.mark.parametrize(("error", "state"), [(MemoryError("full"), "failed"), (KeyboardInterrupt(), "stopped")])
@pytest.mark.parametrize("is_open", [False, True])
def test_a_crash_that_the_job_catches_is_not_finished(client, run_name, tmp_path, error, state, is_open):
    with outfeed.Run(run_name) if is_open else contextlib.nullcontext(run_name) as run:
        trainer = trainer_of(tmp_path, outfeed.transformers.RunCallback(run), AtStep(2, lambda _: throw(error)))
        with pytest.raises(type(error)):
            trainer.train()
        trainer.evaluate()
    assert client.run(run_name).state == state
    assert "training_step" not in vars(trainer)


def test_the_example(server, client, tmp_path):
    run_example(server, "frameworks.with_transformers", tmp_path)
    assert client.average("examples/transformers", last=1)["eval/loss"] < 0.3
