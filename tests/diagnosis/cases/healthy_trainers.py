"""Healthy runs of Transformers' Trainer and of Lightning, watched through their adapters."""

import lightning
import torch
import transformers as hf
from torch.utils.data import DataLoader

import outfeed.lightning
import outfeed.transformers
from tests.diagnosis.case import healthy
from tests.diagnosis.data import examples, images, text
from tests.diagnosis.job import STEPS, adamw, task_loss
from tests.diagnosis.models import gpt2, llama, resnet, vit, with_lora


def run_trainer(job, model, **options):
    quiet = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "save_strategy": "no", "logging_steps": 1}
    arguments = hf.TrainingArguments(job.folder, max_steps=STEPS, learning_rate=1e-2, **quiet | options)
    callbacks = [outfeed.transformers.RunCallback(job.run, watch=True)] if job.run else []
    data = {"train_dataset": examples(text(), 320), "eval_dataset": examples(text(9), 16)}
    trainer = hf.Trainer(model, arguments, callbacks=callbacks, **data)
    trainer.remove_callback(hf.PrinterCallback)
    trainer.train()
    job.losses = [row["loss"] for row in trainer.state.log_history if "loss" in row]
    assert job.learned()


@healthy()
def trainer_with_evaluations_and_checkpoints(job):
    run_trainer(job, gpt2(), warmup_steps=10, eval_strategy="steps", eval_steps=20, save_strategy="epoch")


@healthy()
def trainer_with_lora_and_accumulation(job):
    model = with_lora(llama(initializer_range=0.1, num_hidden_layers=1))
    run_trainer(job, model, gradient_accumulation_steps=2, gradient_checkpointing=True)


@healthy(ranks=2)
def trainer_on_two_ranks(job):
    run_trainer(job, llama(), ddp_backend="gloo")


class Classifier(lightning.LightningModule):
    def __init__(self, network, losses):
        super().__init__()
        self.network, self.losses = network, losses

    def training_step(self, batch):
        loss = task_loss(self.network, batch)
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch):
        self.log("val_loss", task_loss(self.network, batch))

    def configure_optimizers(self):
        optimizer = adamw(self)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def run_lightning(job, network, **options):
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    logger = outfeed.lightning.Logger(job.run, watch=True) if job.run else False
    trainer = lightning.Trainer(accelerator="cpu", logger=logger, max_epochs=3, **quiet | options)
    training, validation = examples(images(), 1280), examples(images(9), 128)
    trainer.fit(Classifier(network, job.losses), DataLoader(training, 32, shuffle=True), DataLoader(validation, 64))
    assert job.learned()


@healthy()
def lightning_with_validation(job):
    run_lightning(job, resnet(), limit_train_batches=20)


@healthy()
def lightning_with_accumulation_and_clipping(job):
    run_lightning(job, vit(drop_rate=0.1), accumulate_grad_batches=2, gradient_clip_val=1.0)
