"""Lightning."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import outfeed.lightning


class Classifier(lightning.LightningModule):
    def __init__(self, lr: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("eval/accuracy", (self.layers(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def batches(rows: int) -> DataLoader[tuple[torch.Tensor, ...]]:
    points = torch.randn(rows, 8)
    return DataLoader(TensorDataset(points, (points[:, 0] * points[:, 1] > 0).long()), 64)


lightning.seed_everything(0)
logger = outfeed.lightning.Logger("examples/lightning", watch=True)
lightning.Trainer(max_epochs=4, logger=logger, enable_checkpointing=False).fit(
    Classifier(lr=0.01), batches(2000), batches(200)
)
