"""What the adapters of PyTorch's trainers read of the model."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import torch


def non_finite_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Of a sharded model, in this rank's shards. It uses no collective."""
    found = {}
    for name, parameter in model.named_parameters():
        with contextlib.suppress(RuntimeError, TypeError, ValueError):  # It is lazy, or of a type with no such test.
            shard: Any = getattr(parameter, "ds_tensor", parameter).detach()  # DeepSpeed's ZeRO 3 empties its own.
            shard = shard.to_local() if hasattr(shard, "to_local") else shard
            if parameter.requires_grad and not shard.isfinite().all():
                found[name] = shard
    return found


def peft_config(model: torch.nn.Module) -> dict[str, Any]:
    """{"peft": {ADAPTER: SETTINGS}}, or nothing for a model without PEFT's adapters."""
    for module in model.modules():
        if isinstance(adapters := getattr(module, "peft_config", None), Mapping):
            return {"peft": dict(adapters)}
    return {}
