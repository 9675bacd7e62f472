"""Importing what Lightning and Hugging Face's Trainer really write."""

import lightning
import torch
import transformers
from lightning.pytorch.loggers import CSVLogger

from tests.support.importing import import_log, points


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.losses = torch.nn.Linear(3, 1), []

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        self.log("loss", loss)
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch):
        self.log("val", 0.5)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightnings_csv_before_and_after_it_gains_a_column(server, run_name, tmp_path):
    logger, module = CSVLogger(tmp_path, flush_logs_every_n_steps=1), Module()
    path = logger.experiment.metrics_file_path
    early = lightning.pytorch.callbacks.LambdaCallback(
        on_validation_start=lambda *_: import_log(server, path, run_name)
    )
    options = {"enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    rows = torch.utils.data.DataLoader(torch.randn(24, 3), 8)
    lightning.Trainer(logger=logger, callbacks=[early], max_epochs=2, log_every_n_steps=1, **options).fit(
        module, rows, rows
    )
    assert import_log(server, path, run_name)["points_held"] > 0
    assert points(server, run_name) == {"loss": list(enumerate(module.losses)), "val": [(2, 0.5), (5, 0.5)]}


def test_the_trainer_state_of_each_checkpoint(server, run_name, tmp_path):
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    rows = [{"input_ids": [row % 7 + 1] * 4, "labels": row % 2} for row in range(22)]
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "report_to": "none", "disable_tqdm": True}
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, num_train_epochs=2, logging_steps=2, **options)
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(config), arguments, train_dataset=rows, eval_dataset=rows
    )
    trainer.train()
    trainer.state.save_to_json(tmp_path / "trainer_state.json")
    for folder in ("checkpoint-3", "checkpoint-6", ".", "checkpoint-3"):
        import_log(server, tmp_path / folder / "trainer_state.json", run_name)

    expected = {}
    for row in trainer.state.log_history:
        for name in row.keys() - {"step", "epoch"}:
            expected.setdefault(name, []).append((row["step"], row[name]))
    assert points(server, run_name) == expected and "eval_loss" in expected
