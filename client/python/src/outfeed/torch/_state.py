"""A watcher's options, and what it knows of the step that is going on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from outfeed._logging.values import Number
from outfeed.torch._model.weights import Leaf
from outfeed.torch._recording.norms import Norms


@dataclass(frozen=True)
class Options:
    every: int | None
    activations: bool
    gradients: bool
    output_gradients: bool
    weights: bool
    scaler: Any
    step: Callable[[], int] | None
    history: int
    capture: bool
    replay: bool
    sees_every_output: bool
    patience: int | None  # How many steps to wait for the job's first log, if the numbers are not given.


@dataclass
class Step:
    index: int
    sampled: bool
    scaler_rounds: list[Any]
    epoch: int | None
    samples_alone: bool = False  # The other ranks do not, so its outputs are only a part of the batch.
    is_light: bool = False  # Its tensors are probed only if it goes wrong.
    is_plain: bool = True  # Each pass was a call of the whole model, and the call of each backward pass was heard.
    is_futile: bool = False  # The job has moved on, and no optimizer has ever had the weights.
    inputs_require_grad: bool = False
    was_logged: bool = False
    backward_passes: int = 0
    number: int | None = None
    named_in_pass: int = 0
    microbatches: list[int] = field(default_factory=lambda: [0])  # For each forward pass.
    last_pass: int = 0
    saw_forward: bool = False
    went_backward: bool = False
    has_float16: bool = False
    optimized: bool = False
    saw_other_optimizer: bool = False
    updated: bool = False
    skipped: Number = False
    knows_scale: bool = False
    loss_scale: Number | None = None
    witness: tuple[Leaf, int | None] | None = None  # One that got a gradient, and its version then.
    ran: dict[str, None] = field(default_factory=dict)  # If it is sampled: the modules that gave an output, in order.
    losses: dict[Any, Number] = field(default_factory=dict)
    norms: Norms = field(default_factory=Norms)
    norms_sent: int = 0
    # By the name of the weight:
    local_gradients: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    before: dict[str, torch.Tensor] = field(default_factory=dict)
    prepared: set[str] = field(default_factory=set)
    finished: set[str] = field(default_factory=set)
