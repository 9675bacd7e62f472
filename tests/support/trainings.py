"""Small models that really learn, and a usual training loop, for the suites of faulty and of healthy runs."""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn.functional import softplus

import outfeed.torch
from tests.support.harness import ROOT

CONTEXT = 16
CHARACTERS = 128
PADDING = 0
IGNORED = -100


@functools.cache
def _all_digits():
    from sklearn.datasets import load_digits

    data = load_digits()
    return torch.tensor(data.data / 16, dtype=torch.float32), torch.tensor(data.target)


def digits(size, random):
    """Handwritten digits as [size, 64] in [0, 1], and their labels."""
    images, labels = _all_digits()
    rows = torch.randint(len(images), [size], generator=random)
    return images[rows], labels[rows]


@functools.cache
def _all_text():
    return torch.tensor(list(" ".join((ROOT / "LICENSE").read_text().split()).encode("ascii", "ignore")))


def text(size, random):
    """Pieces of English, padded on the right to CONTEXT characters, and the character that follows each."""
    starts = torch.randint(len(_all_text()) - CONTEXT, [size, 1], generator=random)
    pieces = _all_text()[starts + torch.arange(CONTEXT + 1)]
    padded = torch.arange(CONTEXT) >= torch.randint(CONTEXT // 2, CONTEXT + 1, [size, 1], generator=random)
    return pieces[:, :-1].masked_fill(padded, PADDING), pieces[:, 1:].masked_fill(padded, IGNORED)


def layers(**named):
    return nn.Sequential(OrderedDict(named))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def mlp(activation=nn.ReLU):
    return layers(
        fc1=nn.Linear(64, 32), act1=activation(), fc2=nn.Linear(32, 32), act2=activation(), head=nn.Linear(32, 10)
    )


def cnn():
    return layers(
        image=nn.Unflatten(1, (1, 8, 8)),
        conv1=nn.Conv2d(1, 6, 3, padding=1, bias=False),
        norm=nn.BatchNorm2d(6),
        act1=nn.ReLU(inplace=True),
        conv2=nn.Conv2d(6, 8, 3, stride=2),
        act2=nn.ReLU(inplace=True),
        flat=nn.Flatten(),
        head=nn.Linear(72, 10),
    )


class Attention(nn.Module):
    """Each stage is a module, so the watcher sees the -Inf of the masked scores."""

    def __init__(self, width):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.scores = Apply(lambda query, key: query @ key.mT)
        self.mask = Apply(lambda scores, hidden: scores.masked_fill(hidden, -math.inf))
        self.softmax = nn.Softmax(-1)

    def forward(self, x, hidden):
        scores = self.scores(self.query(x) / math.sqrt(x.shape[-1]), self.key(x))
        return self.softmax(self.mask(scores, hidden)) @ self.value(x)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.attn, self.norm2 = nn.LayerNorm(width), Attention(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, x, hidden):
        x = x + self.attn(self.norm1(x), hidden)
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    """A causal model of characters. With `builtin`, its blocks are PyTorch's own."""

    def __init__(self, depth=1, width=16, builtin=False):
        super().__init__()
        self.embed, self.positions = nn.Embedding(CHARACTERS, width), nn.Parameter(torch.zeros(CONTEXT, width))
        own = functools.partial(nn.TransformerEncoderLayer, width, 2, 2 * width, batch_first=True)
        self.blocks = nn.ModuleList(own() if builtin else Block(width) for _ in range(depth))
        self.head, self.builtin = nn.Linear(width, CHARACTERS), builtin

    def forward(self, tokens):
        later = torch.ones(CONTEXT, CONTEXT, dtype=torch.bool, device=tokens.device).triu(1)
        x, padded = self.embed(tokens) + self.positions, tokens == PADDING
        for block in self.blocks:
            x = block(x, later, padded) if self.builtin else block(x, later | padded[:, None])
        return self.head(x)


def train_adversaries(run, steps, blank_at=None):
    """A GAN, so each step has two updates. A blank image gives the judge a NaN in the backward pass alone."""
    torch.manual_seed(0)
    random = torch.Generator().manual_seed(0)
    maker = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 64), nn.Sigmoid())
    judge = layers(fc=nn.Linear(64, 32, bias=False), abs=Apply(lambda x: x.square().sqrt()), head=nn.Linear(32, 1))
    optimizers = {part: torch.optim.Adam(part.parameters(), 1e-3, (0.5, 0.999)) for part in (judge, maker)}

    def update(part, loss):
        optimizers[part].zero_grad()
        loss.backward()
        optimizers[part].step()
        return loss

    with outfeed.torch.watch(both := nn.ModuleDict({"maker": maker, "judge": judge}), run):
        for step in range(steps):
            real, made = digits(16, random)[0], both.maker(torch.randn(16, 8))
            real[0] *= step != blank_at
            judged = update(judge, (softplus(-judge(real)) + softplus(judge(made.detach()))).mean())
            run.log({"d_loss": judged, "g_loss": update(maker, softplus(-judge(made)).mean())}, step)


def adam(rate=3e-3, **options):
    return lambda model: torch.optim.Adam(model.parameters(), rate, **options)


def sgd(rate, **options):
    return lambda model: torch.optim.SGD(model.parameters(), rate, **options)


@dataclass
class Moment:
    """What a fault may change, just before a forward pass."""

    step: int
    microbatch: int
    rank: int
    model: nn.Module
    optimizer: torch.optim.Optimizer
    run: outfeed.Run
    inputs: torch.Tensor
    labels: torch.Tensor
    loss_factor: float = 1


@dataclass(frozen=True)
class Training:
    """The watcher has its defaults, but for `watch`, and is not told of the scaler."""

    model: Callable
    data: Callable = digits
    steps: int = 300
    batch: int = 32
    optimizer: Callable = field(default_factory=adam)
    schedule: Callable | None = None
    precision: torch.dtype | None = None
    scaler: dict | None = None
    accumulate: int = 1
    clip: float | None = None
    evaluate_every: int | None = None
    epoch_steps: int = 1  # It logs once an epoch, with that as the step.
    watch: dict = field(default_factory=dict)
    plant: Callable[[Moment], object] = lambda moment: None

    def train(self, run, seed=0, device="cpu"):
        """Goes on until the last step or a stop, with the other ranks if there are any. Returns the logged losses."""
        torch.manual_seed(seed)
        random = torch.Generator().manual_seed(1000 * seed + run.rank)
        model = self.model().to(device)
        wrapped = nn.parallel.DistributedDataParallel(model) if torch.distributed.is_initialized() else model
        made = self.optimizer(model)
        optimizer, *others = made if isinstance(made, list) else [made]
        schedule = self.schedule and self.schedule(optimizer)
        scaler = torch.amp.GradScaler(device, enabled=self.scaler is not None, **(self.scaler or {}))
        losses = []

        def loss_of(inputs, labels):
            with torch.autocast(device, self.precision, enabled=self.precision is not None):
                logits = wrapped(inputs.to(device))
            return nn.functional.cross_entropy(logits.float().flatten(0, -2), labels.to(device).flatten())

        with outfeed.torch.watch(wrapped, run, **self.watch):
            for step in range(self.steps):
                total = 0
                for microbatch in range(self.accumulate):
                    moment = Moment(step, microbatch, run.rank, model, optimizer, run, *self.data(self.batch, random))
                    self.plant(moment)
                    loss = loss_of(moment.inputs, moment.labels) / self.accumulate
                    if microbatch == 0:
                        for each in (optimizer, *others):
                            each.zero_grad()
                    scaler.scale(loss * moment.loss_factor).backward()
                    total += loss.detach()
                if self.clip:
                    scaler.unscale_(optimizer)
                    nn.utils.clip_grad_norm_(model.parameters(), self.clip)
                for each in (optimizer, *others):
                    scaler.step(each)
                scaler.update()
                if (step + 1) % self.epoch_steps == 0:
                    values = {"loss": total, "lr": optimizer.param_groups[0]["lr"]}
                    run.log(values, step // self.epoch_steps, count=self.batch)
                    losses.append(total)
                if schedule:
                    schedule.step()
                if self.evaluate_every and step % self.evaluate_every == 0:
                    with torch.no_grad():
                        wrapped.eval()
                        run.log({"eval/loss": loss_of(*self.data(128, random))}, step, count=128)
                        wrapped.train()
                if losses and outfeed.torch.should_stop(run):
                    break
        return torch.stack(losses).cpu()
