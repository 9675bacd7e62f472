"""outfeed.lightning, training real modules against the real server."""

import math
import signal

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.tuner import Tuner
from torch.utils.data import DataLoader

import outfeed.lightning
from tests.support.adapters import announcements, ask_to_stop, points, run_example
from tests.support.jobs import run_job, warnings_of


class Module(lightning.LightningModule):
    def __init__(self, lr=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer, self.losses = torch.nn.Linear(3, 1), []

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        self.log("loss", loss, on_step=True, on_epoch=True)
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch):
        self.log("val", self.layer(batch).square().mean(), on_step=True, on_epoch=True)

    def test_step(self, batch):
        self.log("test", self.layer(batch).square().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


def rows(count):
    return DataLoader(torch.randn(count, 3), 8)


def trainer_of(logger, *callbacks, **options):
    options = {"enable_checkpointing": False, "enable_progress_bar": False, "log_every_n_steps": 1, **options}
    return lightning.Trainer(logger=logger, callbacks=list(callbacks), **options)


def test_fit_and_test_log_true_steps_epochs_and_counts(client, run_name):
    module, trainer = Module(), trainer_of(outfeed.lightning.Logger(run_name, watch={"every": 4}), max_epochs=2)
    trainer.fit(module, rows(22), rows(10))
    [tested] = trainer.test(module, rows(5), verbose=False)
    for name in ("loss_step", "batch/loss"):
        assert points(client, run_name, name) == ([0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 1], [8, 8, 6] * 2)
        assert client.history(run_name, name).values.tolist() == module.losses
    assert points(client, run_name, "loss_epoch") == ([2, 5], [0, 1], [22, 22])
    assert points(client, run_name, "val_epoch") == ([2, 5], [0, 1], [10, 10])
    assert points(client, run_name, "val_step") == ([2, 2, 5, 5], [0, 0, 1, 1], [8, 2] * 2)
    assert (client.average(run_name)["test"], points(client, run_name, "test")[2]) == (tested["test"], [5])
    assert points(client, run_name, "watch/grad_norm")[:2] == ([0, 4], [0, 1])
    assert client.tensor_stats(run_name, step=4)["layer/output"].count == 8
    details = client.run(run_name)
    assert (details.state, len(details.attempts)) == ("finished", 1)
    assert (details.config["lr"], details.config["trainer"]["max_epochs"]) == (0.1, 2)


def test_accumulated_batches_share_a_step(client, run_name):
    module = Module()
    trainer_of(outfeed.lightning.Logger(run_name), max_epochs=1, accumulate_grad_batches=2).fit(module, rows(40))
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.values.tolist()) == ([0, 0, 1, 1, 2], module.losses)


def test_a_resumed_fit_hides_only_what_came_after_its_checkpoint(client, run_name, tmp_path):
    saving = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    trainer_of(outfeed.lightning.Logger(run_name), saving, max_epochs=3, enable_checkpointing=True).fit(
        Module(), rows(22)
    )
    trainer_of(outfeed.lightning.Logger(run_name), max_epochs=2).fit(
        Module(), rows(22), ckpt_path=tmp_path / "epoch=0.ckpt"
    )
    first, second = (attempt.id for attempt in client.attempts(run_name))
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.attempts.tolist()) == (list(range(6)), [first] * 3 + [second] * 3)


@pytest.mark.parametrize(
    "when", [{"every_n_train_steps": 2}, {"every_n_train_steps": 3}, {"save_on_train_epoch_end": False}], ids=str
)
def test_a_resume_keeps_the_last_step_of_its_checkpoint(client, run_name, tmp_path, when):
    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)
    trainer = trainer_of(outfeed.lightning.Logger(run_name), saving, max_epochs=2, enable_checkpointing=True)
    trainer.fit(Module(), rows(22), rows(8))
    path = min(tmp_path.glob("*.ckpt"))
    trainer_of(outfeed.lightning.Logger(run_name), max_epochs=2).fit(Module(), rows(22), rows(8), ckpt_path=path)
    assert points(client, run_name, "batch/loss")[:2] == ([0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 1])
    assert points(client, run_name, "val_epoch")[0] == [2, 5]


def test_a_baseline_goes_to_the_fit_that_follows_it(client, run_name, caplog):
    baselines = []
    for _ in range(2):
        module, trainer = Module(), trainer_of(outfeed.lightning.Logger(run_name), max_epochs=1)
        baselines += [trainer.validate(module, rows(8), verbose=False)[0]["val_epoch"]]
        trainer.fit(module, rows(22), rows(8))
    for name, baseline in zip((f"{run_name}~1", run_name), baselines, strict=True):
        history = client.history(name, "val_epoch")
        assert (history.steps.tolist(), history.values[0]) == ([0, 2], baseline)
    assert all("does not resume" in message for message in warnings_of(caplog))
    caplog.clear()


def test_a_loss_for_each_sample_is_logged_as_its_mean(client, run_name, tmp_path):
    class Manual(Module):
        def training_step(self, batch):
            losses = self.layer(batch).square().flatten()
            self.manual_backward(losses.mean())
            self.optimizers().step()
            self.losses.append(losses.mean().item())
            return losses

    module, saving = Manual(), ModelCheckpoint(tmp_path)
    module.automatic_optimization = False
    trainer_of(outfeed.lightning.Logger(run_name), saving, max_epochs=1, enable_checkpointing=True).fit(
        module, rows(22)
    )
    assert (client.history(run_name, "batch/loss").values.tolist(), checkpoints(tmp_path)) == (
        module.losses,
        {"epoch=0-step=3": 3},
    )


def test_a_stop_ends_fit_in_spite_of_min_epochs(client, run_name):
    logger = outfeed.lightning.Logger(run_name)
    asking = LambdaCallback(on_train_batch_start=lambda *arguments: arguments[-1] == 1 and ask_to_stop(logger.run))
    trainer_of(logger, asking, min_epochs=3, max_epochs=5).fit(Module(), rows(22))
    assert (points(client, run_name, "batch/loss")[0], client.run(run_name).state) == ([0, 1], "stopped")


def test_an_exception_fails_the_run(client, run_name):
    with pytest.raises(ZeroDivisionError):
        failing = LambdaCallback(on_train_epoch_end=lambda *_: 1 / 0)
        trainer_of(outfeed.lightning.Logger(run_name), failing, max_epochs=1).fit(Module(), rows(8))
    assert client.run(run_name).state == "failed"


def test_a_crash_in_the_sanity_check_fails_the_run(client, run_name):
    with pytest.raises(ZeroDivisionError):
        failing = LambdaCallback(on_sanity_check_end=lambda *_: 1 / 0)
        trainer_of(outfeed.lightning.Logger(run_name), failing, max_epochs=1).fit(Module(), rows(8), rows(8))
    assert client.run(run_name).state == "failed"


@pytest.mark.parametrize(("crashes", "state"), [("on_train_epoch_end", "failed"), ("on_test_end", "finished")])
def test_an_open_run_ends_as_its_training_did(client, run_name, crashes, state):
    with outfeed.Run(run_name) as run, pytest.raises(ZeroDivisionError):
        trainer = trainer_of(outfeed.lightning.Logger(run), LambdaCallback(**{crashes: lambda *_: 1 / 0}), max_epochs=1)
        trainer.fit(module := Module(), rows(8))
        trainer.test(module, rows(8))
    assert client.run(run_name).state == state


def test_the_tuner_leaves_no_trace_and_a_second_fit_goes_on(client, run_name, tmp_path):
    module, trainer = Module(), trainer_of(outfeed.lightning.Logger(run_name), max_epochs=1, default_root_dir=tmp_path)
    Tuner(trainer).lr_find(module, rows(22), rows(8), num_training=20, update_attr=False)
    module.losses.clear()
    trainer.fit(module, rows(22), rows(8))
    trainer.fit_loop.max_epochs = 2
    trainer.fit(module, rows(22), rows(8))
    assert points(client, run_name, "batch/loss")[:2] == ([0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 1])
    assert client.history(run_name, "batch/loss").values.tolist() == module.losses
    assert [(run.name, run.state) for run in client.runs(pattern=f"{run_name}*")] == [(run_name, "finished")]


def checkpoints(folder):
    """Each file's step, if its weights are finite."""
    saved = {path.stem: torch.load(path, weights_only=False) for path in folder.glob("*.ckpt")}
    return {name: c["global_step"] for name, c in saved.items() if c["state_dict"]["layer.bias"].isfinite().all()}


@pytest.mark.parametrize(("hook", "step"), [("on_train_batch_start", 3), ("on_train_batch_end", 6)])
@pytest.mark.parametrize("options", [{}, {"every_n_train_steps": 3}, {"monitor": "step", "mode": "max"}], ids=str)
def test_a_nan_never_costs_the_good_checkpoint(client, run_name, tmp_path, hook, step, options):
    def poison(trainer, module, *_):
        if trainer.global_step == step:
            torch.nn.init.constant_(module.layer.bias, math.nan)

    callbacks = LambdaCallback(**{hook: poison}), ModelCheckpoint(tmp_path, "{step}", save_last=True, **options)
    trainer = trainer_of(outfeed.lightning.Logger(run_name), *callbacks, max_epochs=3, enable_checkpointing=True)
    trainer.fit(Module(), rows(22), rows(8))
    assert (checkpoints(tmp_path), client.run(run_name).state) == ({"step=3": 3, "last": 3}, "stopped")
    assert len(list(tmp_path.glob("*.ckpt"))) == 2
    assert callbacks[1].best_model_path == str(tmp_path / "step=3.ckpt")


def test_a_stop_by_hand_saves_beside_the_last_checkpoint(client, run_name, tmp_path):
    logger = outfeed.lightning.Logger(run_name)
    asking = LambdaCallback(on_train_batch_start=lambda t, *_: t.global_step == 4 and ask_to_stop(logger.run))
    saving = ModelCheckpoint(tmp_path, "{step}", save_last=True)
    trainer_of(logger, asking, saving, max_epochs=3, enable_checkpointing=True).fit(Module(), rows(22))
    assert checkpoints(tmp_path) == {"step=3": 3, "step=5": 5, "last": 5}


def test_slurms_requeue_is_no_finish(client, run_name, tmp_path, monkeypatch):
    def preempt(trainer, *_):
        if trainer.global_step == 1:
            signal.raise_signal(signal.SIGUSR1)
        if trainer.global_step == 2:
            raise KeyboardInterrupt

    (tmp_path / "scontrol").write_text("#!/bin/sh\n")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    options = {"plugins": SLURMEnvironment(), "default_root_dir": tmp_path}
    trainer = trainer_of(outfeed.lightning.Logger(run_name), LambdaCallback(on_train_batch_start=preempt), **options)
    with pytest.raises(SystemExit):
        trainer.fit(Module(), rows(22))
    assert (tmp_path / "hpc_ckpt_1.ckpt").exists()
    assert (points(client, run_name, "batch/loss")[0], client.run(run_name).state) == ([0, 1], "stopped")


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match='name it "project/name"'):
        outfeed.lightning.Logger("baseline")
    with pytest.raises(TypeError, match="sever"):
        outfeed.lightning.Logger("vision/baseline", sever="127.0.0.1:1")


def test_two_spawned_ranks_log_and_stop_together(server, client, run_name):
    source = """
        from tests.frameworks.trainers.test_lightning import *

        class Asking(lightning.Callback):
            def on_train_batch_start(self, trainer, module, batch, index):
                if index == 1 and trainer.global_rank == 1:
                    for logger in trainer.loggers:
                        ask_to_stop(logger.run)

        if __name__ == "__main__":
            options = {"max_epochs": 5, "devices": 2, "accelerator": "cpu", "strategy": "ddp_spawn"}
            with outfeed.Run(f"{NAME}-open") as run:
                loggers = [outfeed.lightning.Logger(NAME, watch=True), outfeed.lightning.Logger(run)]
                trainer_of(loggers, Asking(), **options).fit(Module(), rows(64))
    """
    stderr = run_job(source, server.address, run_name)
    assert "outfeed:" not in stderr and len(announcements(stderr)) == 2  # One for each run.
    for name in (run_name, f"{run_name}-open"):
        assert [points(client, name, "loss_step", rank=rank)[0] for rank in (0, 1)] == [[0, 1]] * 2
        assert [attempt.world_size for attempt in client.attempts(name)] == [2]
        assert client.run(name).state == "stopped"


def test_the_example(server, client, tmp_path):
    run_example(server, "frameworks.with_lightning", tmp_path)
    assert client.average("examples/lightning", last=1)["eval/accuracy"] > 0.8
