"""Tasks that a tiny model learns in tens of steps. Each is an endless stream of fresh batches, given by its seed."""

import itertools

import torch

TOKENS, LENGTH, CLASSES, SIDE, LETTERS = 48, 16, 4, 16, 6
PAD, MASK, IGNORED = 0, 1, -100


def _random(seed):
    return torch.Generator().manual_seed(seed)


def text(seed=0, rows=8, length=LENGTH):
    """Each token is one to three above the last, round the vocabulary."""
    random = _random(seed)
    while True:
        strides = torch.multinomial(torch.tensor([0, 0.8, 0.15, 0.05]), rows * length, True, generator=random)
        starts = torch.randint(TOKENS, (rows, 1), generator=random)
        tokens = (starts + strides.view(rows, length).cumsum(1)) % (TOKENS - 2) + 2
        yield {"input_ids": tokens, "labels": tokens.clone()}


def masked_text(seed=0):
    random = _random(seed + 1000)
    for batch in text(seed, rows=16):
        hidden = torch.rand(batch["labels"].shape, generator=random) < 0.3
        replaced = hidden & (torch.rand(hidden.shape, generator=random) < 0.5)
        tokens = batch["input_ids"]
        yield {"input_ids": tokens.masked_fill(replaced, MASK), "labels": tokens.masked_fill(~hidden, IGNORED)}


def sentences(seed=0, rows=16):
    """Padded on the right. A sentence's class shows in a part of its tokens, and one label in ten is random."""
    random = _random(seed)
    while True:
        labels = torch.randint(CLASSES, (rows,), generator=random)
        tokens = torch.randint(2, TOKENS, (rows, LENGTH), generator=random)
        tokens = torch.where(torch.rand(rows, LENGTH, generator=random) < 0.5, labels[:, None] + 2, tokens)
        real = torch.arange(LENGTH) < torch.randint(LENGTH // 2, LENGTH + 1, (rows, 1), generator=random)
        yield {"input_ids": tokens * real, "attention_mask": real.long(), "labels": _mislabelled(labels, random)}


def _mislabelled(labels, random):
    wrong = torch.rand(len(labels), generator=random) < 0.1
    return torch.where(wrong, torch.randint(CLASSES, labels.shape, generator=random), labels)


def images(seed=0, rows=32):
    """A class is a tile under noise, and one label in ten is random."""
    random = _random(seed)
    patterns = torch.randn(CLASSES, 3, 2, 2, generator=_random(99)).repeat(1, 1, SIDE // 2, SIDE // 2)
    while True:
        labels = torch.randint(CLASSES, (rows,), generator=random)
        pixels = 0.3 * patterns[labels] + torch.randn(rows, 3, SIDE, SIDE, generator=random)
        yield {"images": pixels, "labels": _mislabelled(labels, random)}


def speech(seed=0, rows=8, letters=5):
    """A letter is a sound of two frames, and differs from the one before it. Letter 0 is CTC's blank."""
    random, sounds = _random(seed), torch.randn(LETTERS, 32, generator=_random(99))
    while True:
        labels = torch.randint(1, LETTERS - 1, (rows, letters), generator=random).cumsum(1) % (LETTERS - 1) + 1
        waves = sounds[labels].flatten(1)
        yield {"input_values": waves + 0.3 * torch.randn(waves.shape, generator=random), "labels": labels}


def examples(batches, count):
    """A data set of the first rows of a stream."""
    rows = (dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True))
    return list(itertools.islice(rows, count))


def epochs(loader, begin=lambda epoch: None):
    for epoch in itertools.count():
        begin(epoch)
        yield from loader


def spoiled(batches, spoil, at=12):
    """`spoil` changes the batch of that number in place."""
    for number, batch in enumerate(batches):
        if number == at:
            spoil(batch)
        yield batch
