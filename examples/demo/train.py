"""Trains a CTC reader of handwritten digit strings, and logs it to the server named by OUTFEED_SERVER."""

from __future__ import annotations

import time

import torch
from torch import nn

import outfeed
from examples.demo import digits

RUN = "demo/digits"
EPOCHS = 6
BATCH_SIZE = 32
LEARNING_RATE = 1e-2
TRAINING_STRINGS = 2000  # Neither is a multiple of the batch size, so last batches are padded.
HELD_OUT_STRINGS = 300


class Reader(nn.Module):
    """Three convolutions that slide along the image, and give one frame of logits for every two columns."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(digits.HEIGHT, 64, kernel_size=5, padding=2)
        self.conv2 = nn.Conv1d(64, 64, kernel_size=5, padding=2, stride=2)
        self.conv3 = nn.Conv1d(64, len(digits.VOCABULARY), kernel_size=3, padding=1)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each layer's output. The last is the logits, as [rows, frames, classes]."""
        first = self.conv1(images).relu()
        second = self.conv2(first).relu()
        return {"conv1": first, "conv2": second, "conv3": self.conv3(second).transpose(1, 2)}


def ctc_loss(logits: torch.Tensor, texts: list[str]) -> torch.Tensor:
    """The mean over the real rows."""
    log_probs = logits[: len(texts)].log_softmax(-1).transpose(0, 1)
    labels = torch.tensor([digits.VOCABULARY.index(digit) for text in texts for digit in text])
    frames, lengths = torch.full([len(texts)], len(log_probs)), torch.tensor([len(text) for text in texts])
    return nn.functional.ctc_loss(log_probs, labels, frames, lengths)


def train(training: digits.Strings, held_out: digits.Strings) -> Reader:
    torch.manual_seed(0)
    model = Reader()
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    config = {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "lr": LEARNING_RATE}
    step = 0

    with outfeed.Run(RUN, config=config) as run:
        for epoch in range(EPOCHS):
            for batch in training.batches(BATCH_SIZE, shuffle=True):
                step, rows, began = step + 1, len(batch.texts), time.perf_counter()
                outputs = model(batch.images)
                loss = ctc_loss(outputs["conv3"], batch.texts)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()

                # `count` and `valid_rows` keep the padding out of every average and statistic.
                run.log({"loss": loss, "step_time": time.perf_counter() - began}, step, epoch=epoch, count=rows)
                for name, output in outputs.items():
                    run.log_tensor(f"{name}/output", output, step, epoch=epoch, valid_rows=rows, role="activation")
                for name, weight in model.named_parameters():
                    run.log_tensor(f"{name}/grad", weight.grad, step, epoch=epoch, role="gradient")
                if run.should_stop:
                    print("Stopping, as asked.")
                    return model

            # The server decodes these, and makes the series eval/cer and eval/wer.
            for batch in held_out.batches(BATCH_SIZE):
                logits, rows = model(batch.images)["conv3"], len(batch.texts)
                run.log({"eval/loss": ctc_loss(logits, batch.texts)}, step, epoch=epoch, count=rows)
                run.log_ctc(
                    "eval",
                    logits,
                    batch.texts,
                    step,
                    epoch=epoch,
                    valid_rows=rows,
                    kind="logits",
                    blank=0,
                    vocabulary=digits.VOCABULARY,
                )
            print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
    return model


if __name__ == "__main__":
    train(*digits.load(TRAINING_STRINGS, HELD_OUT_STRINGS))
