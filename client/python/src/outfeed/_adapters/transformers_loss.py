"""From the share of a step's loss that Transformers' `training_step` returns, to the batch's own mean."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch

_IGNORED_LABEL = -100
_MAX_NODES = 256


class BatchLoss:
    """Nothing here reads a value from the device.

    The Trainer divides a batch's loss by the number of batches in the step; or else it counts the `items`, such as
    tokens, of all those batches, and leaves it to the loss to divide by that.
    """

    def __init__(self, trainer: Any, inputs: Any, items: Any) -> None:
        """Comes before the step, since a loss may take the labels out of the inputs."""
        args = trainer.args
        self._batches = getattr(trainer, "current_gradient_accumulation_steps", args.gradient_accumulation_steps)
        self._labelled: torch.Tensor | None = None
        self._own: torch.Tensor | None = None
        self._divides_by_items: Any = True
        labels = inputs.get("shift_labels", inputs.get("labels")) if isinstance(inputs, Mapping) else None
        if not torch.is_tensor(labels):
            return
        if "shift_labels" not in inputs and getattr(trainer, "_loss_shifts_labels", False):
            labels = labels[..., 1:]
        self._labelled = (labels != _IGNORED_LABEL).sum()
        if items is None or getattr(trainer, "loss_is_scaled_for_ga", None) is False:
            return
        self._items = torch.as_tensor(items).flatten()[0]
        self._own = _beside(self._items, self._labelled)
        # From those, to the items of a step on an average rank.
        total = self._items * math.prod(getattr(trainer, f"get_{way}_size", lambda: 1)() for way in ("tp", "cp", "sp"))
        self._total = total / args.world_size if args.average_tokens_across_devices else total * max(1, args.n_gpu)

    def examine(self, loss: Any) -> None:
        """Takes the loss before its backward pass. Many a loss is given the items, and is a plain mean all the same."""
        if self._own is not None and (divisors := _divisors(loss)) is not None:
            self._divides_by_items = sum(_beside(self._items, other.sum()) == self._items for other in divisors) > 0

    def mean(self, share: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """Also whether it counts, which a batch with nothing to predict does not."""
        share = share.detach().float()
        if self._labelled is None:
            return share * self._batches, 1
        # A mean over no labels is 0/0, which has no gradient and does no harm.
        is_empty = (_beside(share, self._labelled) == 0) & share.isnan()
        scale = self._batches
        if self._own is not None:
            is_shared = (self._own > 0) & self._divides_by_items
            scale = _beside(share, torch.where(is_shared, self._total / self._own, scale))
            is_empty = is_empty | _beside(share, (self._own == 0) & self._divides_by_items)
        return torch.where(is_empty, 0, share * scale), ~is_empty


def _beside(tensor: torch.Tensor, number: torch.Tensor) -> torch.Tensor:
    """A model may span several devices. A number on the host mixes with any of them as it is."""
    return number if number.is_cpu or tensor.is_cpu else number.to(tensor.device, non_blocking=True)


def _divisors(loss: Any) -> list[torch.Tensor] | None:
    """What the loss was divided by once it was one number. None if that is hidden, as in a compiled or fused step."""
    try:
        divisors, nodes = [], [loss.grad_fn]
        for node in nodes:
            before = [other for other, index in node.next_functions if other and _is_number(other, index)]
            if len(nodes) > _MAX_NODES or (isinstance(node, torch.autograd.function.FunctionCtx) and not before):
                return None
            if node.name() == "DivBackward0":
                # Not `_saved_other`, which would run the job's hooks for saved tensors.
                if node._raw_saved_other.unpack_hook is not None:
                    return None
                divisors.append(node._raw_saved_other.data.detach())
            nodes += [other for other in before if other not in nodes]
        return divisors
    except (AttributeError, RuntimeError):  # These parts of autograd are not in every version.
        return None


def _is_number(node: Any, index: int) -> bool:
    return bool(math.prod(node._input_metadata[index].shape) == 1)
