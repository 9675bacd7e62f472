"""Strings of handwritten digits, composed from the 1,797 real ones that come with scikit-learn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_digits

VOCABULARY = "-0123456789"  # Class 0 is the blank.
HEIGHT = 8
WIDTH = 64
_MAX_DIGITS = 6


@dataclass(frozen=True)
class Batch:
    """Images as [rows, HEIGHT, WIDTH]. Rows past `len(texts)` are padding."""

    images: torch.Tensor
    texts: list[str]


@dataclass(frozen=True)
class Strings:
    images: torch.Tensor
    texts: list[str]

    def batches(self, size: int, shuffle: bool = False) -> Iterator[Batch]:
        """Every batch has `size` rows, as an accelerator wants, so the last is padded with zeros."""
        order = torch.randperm(len(self.texts)) if shuffle else torch.arange(len(self.texts))
        for rows in torch.split(order, size):
            images = torch.zeros(size, HEIGHT, WIDTH)
            images[: len(rows)] = self.images[rows]
            yield Batch(images, [self.texts[row] for row in rows.tolist()])


def _compose(
    digits: NDArray[np.float64], labels: NDArray[np.int64], count: int, random: np.random.Generator
) -> Strings:
    images = np.zeros((count, HEIGHT, WIDTH), np.float32)
    texts = []
    for image in images:
        chosen = random.integers(len(digits), size=random.integers(3, _MAX_DIGITS + 1))
        column = 0
        for digit in chosen:
            column += int(random.integers(3))
            image[:, column : column + HEIGHT] = digits[digit]
            column += HEIGHT
        texts.append("".join(map(str, labels[chosen])))
    return Strings(torch.from_numpy(images), texts)


def load(training_strings: int, held_out_strings: int) -> tuple[Strings, Strings]:
    """The held-out strings are made of digits that no training string has."""
    random = np.random.default_rng(0)
    data = load_digits()
    order = random.permutation(len(data.images))
    digits, labels = data.images[order] / 16, data.target[order]
    split = len(digits) * 4 // 5
    return (
        _compose(digits[:split], labels[:split], training_strings, random),
        _compose(digits[split:], labels[split:], held_out_strings, random),
    )
