"""outfeed.lightning, training real modules against the real server."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch.utils.data import DataLoader

import outfeed.lightning
from tests.adapters import ask_to_stop, points, run_example
from tests.jobs import run_job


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
    trainer_of(outfeed.lightning.Logger(run_name), max_epochs=1, accumulate_grad_batches=2).fit(module, rows(32))
    history = client.history(run_name, "batch/loss")
    assert (history.steps.tolist(), history.values.tolist()) == ([0, 0, 1, 1], module.losses)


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
                    ask_to_stop(trainer.logger.run)

        if __name__ == "__main__":
            options = {"max_epochs": 5, "devices": 2, "accelerator": "cpu", "strategy": "ddp_spawn"}
            trainer_of(outfeed.lightning.Logger(NAME, watch=True), Asking(), **options).fit(Module(), rows(64))
    """
    assert "outfeed:" not in run_job(source, server.address, run_name)
    assert [points(client, run_name, "loss_step", rank=rank)[0] for rank in (0, 1)] == [[0, 1]] * 2
    details = client.run(run_name)
    assert (details.state, [attempt.world_size for attempt in details.attempts]) == ("stopped", [2])


def test_the_example(server, client, tmp_path):
    run_example(server, "frameworks.with_lightning", tmp_path)
    assert client.average("examples/lightning", last=1)["eval/accuracy"] > 0.8
