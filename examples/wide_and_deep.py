"""Wide & Deep on made-up clicks: two losses, a padded last batch, and an AUC that the padding does not touch.

Run it with `./run python -m examples.wide_and_deep`. It logs to OUTFEED_SERVER, or to the default address.
"""

from __future__ import annotations

import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import outfeed

FIELDS, VALUES = 6, 20  # Each row has one of so many values in each field.
BATCH_SIZE, EPOCHS = 256, 4
TRAINING_ROWS, HELD_OUT_ROWS = 10_000, 1_500  # Neither is a multiple of the batch size.

Batch = dict[str, torch.Tensor]


class WideAndDeep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wide = nn.Embedding.from_pretrained(torch.zeros(FIELDS * VALUES, 1), freeze=False)  # type: ignore[no-untyped-call]
        self.embedding = nn.Embedding(FIELDS * VALUES, 8)
        self.deep = nn.Sequential(nn.Flatten(), nn.Linear(FIELDS * 8, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.wide(ids).sum(1) + self.deep(self.embedding(ids))
        return logits[:, 0]


def clicks() -> tuple[list[Batch], list[Batch]]:
    """Batches to train on and to hold out. A click depends on each field, and on the first two together."""
    ids = torch.randint(VALUES, [TRAINING_ROWS + HELD_OUT_ROWS, FIELDS]) + VALUES * torch.arange(FIELDS)
    logits = torch.randn(FIELDS * VALUES)[ids].sum(1) / 2 + 2 * ((ids[:, 0] % 2 == ids[:, 1] % 2).float() - 0.5)
    clicked = torch.bernoulli(logits.sigmoid())
    training, held_out = (
        [{"ids": ids[rows], "clicked": clicked[rows]} for rows in part.tensor_split(cuts)]
        for part in (torch.arange(TRAINING_ROWS), TRAINING_ROWS + torch.arange(HELD_OUT_ROWS))
        for cuts in [list(range(BATCH_SIZE, len(part), BATCH_SIZE))]
    )
    return training, held_out


@torch.no_grad()
def evaluate(model: WideAndDeep, batches: list[Batch], run: outfeed.Run) -> dict[str, float]:
    handler, scores = outfeed.PartialBatchPaddingHandler(padded_batch_size=BATCH_SIZE), []
    for batch in batches:
        handler.padding_mask = handler.update_mask(handler.padding_mask, batch)
        padded = handler.pad_batch(batch)
        scores.append(model(padded["ids"]))
        # The server makes one AUC of all the batches and ranks of a step.
        run.log_predictions("eval/auc", scores[-1], padded["clicked"], mask=handler.padding_mask[-BATCH_SIZE:])
    # The same number, worked out here for the line that EvalCallback prints.
    return {"auc": roc_auc_score(torch.cat([b["clicked"] for b in batches]), handler.apply_mask(torch.cat(scores)))}


def main() -> None:
    torch.manual_seed(0)
    (training, held_out), model = clicks(), WideAndDeep()
    wide_optimizer = torch.optim.Adagrad(model.wide.parameters(), 0.2)
    deep_optimizer = torch.optim.Adam([*model.embedding.parameters(), *model.deep.parameters()], 0.01)
    handler, step = outfeed.PartialBatchPaddingHandler(padded_batch_size=BATCH_SIZE), 0

    with outfeed.Run("examples/wide-and-deep", config={"batch_size": BATCH_SIZE, "epochs": EPOCHS}) as run:
        losses = outfeed.LossCallback(len(training), per_print_times=20, run=run)
        evaluation = outfeed.EvalCallback(lambda: evaluate(model, held_out, run))
        for epoch in range(1, EPOCHS + 1):
            for batch in training:
                step, rows, padded = step + 1, handler.get_real_batch_size(batch), handler.pad_batch(batch)
                logits = model(padded["ids"])
                wide_loss = nn.functional.binary_cross_entropy_with_logits(logits[:rows], batch["clicked"])
                deep_loss = wide_loss + 8e-5 * model.embedding.weight.square().sum() / 2
                model.zero_grad()
                torch.autograd.backward(deep_loss)  # The penalty has no gradient in the wide part, so this serves both.
                wide_optimizer.step()
                deep_optimizer.step()
                losses.on_step_end(step, (wide_loss, deep_loss), count=rows)
                run.log_tensor("logits", logits, step, epoch=epoch, valid_rows=rows, role="activation")
                if run.should_stop:
                    return
            evaluation.on_epoch_end(epoch)


if __name__ == "__main__":
    main()
