"""What is measured of an operation that made a non-finite value. It all waits for the device."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch

from outfeed._base.api import DTYPE, messages
from outfeed.torch._diagnosis.ctc import count_too_short
from outfeed.torch._diagnosis.tape import map_nested
from outfeed.torch._model.listening import tensors_among
from outfeed.torch._recording.recorder import is_plain, plain
from outfeed.torch._recording.summaries import dtype_name

_MAX_WIDENED = 1 << 26
_GUARDS = frozenset({"add", "sub", "rsub", "clamp", "clamp_min", "clamp_max", "maximum", "minimum"})


def _real(tensor: torch.Tensor) -> torch.Tensor:
    values = plain(tensor)
    return values.float() if values.element_size() == 1 else values


def is_finite(tensor: torch.Tensor) -> bool:
    if is_plain(tensor) and not (tensor.ndim or tensor.is_meta):
        return math.isfinite(tensor.item())
    is_exact = not (tensor.is_floating_point() or tensor.is_complex())
    return is_exact or tensor.is_meta or bool(_real(tensor).isfinite().all())


def masked_rows(values: torch.Tensor, dimension: Any) -> int:
    """How many are all -Inf, along that dimension if it is one and otherwise along the last."""
    is_given = type(dimension) is int and -values.ndim <= dimension < values.ndim
    return int(values.isneginf().all(dimension if is_given else -1).sum()) if values.ndim and values.numel() else 0


def describe(name: str, tensor: torch.Tensor) -> Any:
    values = _real(tensor)
    finite = values[values.isfinite()]
    low, high = (float(extreme) for extreme in finite.aminmax()) if len(finite) else (math.nan, math.nan)
    return messages.Operand(
        name=name,
        dtype=DTYPE.numbers[dtype_name(tensor)],
        shape=values.shape,
        min=low,
        max=high,
        zero_count=int((values == 0).sum()),
        nan_count=int(values.isnan().sum()),
        pos_inf_count=int(values.isposinf().sum()),
        neg_inf_count=int(values.isneginf().sum()),
    )


def describe_input(func: Any, inputs: dict[str, Any], name: str, value: Any, result: torch.Tensor) -> Any:
    """None if it is only a setting."""
    if not isinstance(value, torch.Tensor):
        if not (type(value) is float or (type(value) is int and name in ("other", "ignore_index"))):
            return None
        operand = describe(name, torch.tensor(value, dtype=torch.float64, device="cpu"))
        operand.ClearField("dtype")
        return operand
    operand, bad = describe(name, value), ~_real(result).isfinite()
    operand.rows_all_neg_inf = masked_rows(_real(value), inputs.get("dim"))
    if _is_elementwise(func):
        with contextlib.suppress(RuntimeError):  # It has no element at that place.
            operand.at_fault = float(_real(value).to(bad.device).broadcast_to(bad.shape)[bad][0])
    return operand


def _is_elementwise(func: Any) -> bool:
    name = func.overloadpacket.__name__
    return torch.Tag.pointwise in func.tags or name in ("_to_copy", "copy_") or name.rstrip("_") in _GUARDS


def _numbers_among(inputs: dict[str, Any]) -> list[float]:
    singles = (one for one in tensors_among(list(inputs.values())) if one.ndim == 0 and one.is_floating_point())
    return [value for value in inputs.values() if type(value) is float] + [float(one) for one in singles]


def lost_epsilon(func: Any, inputs: dict[str, Any], output: torch.Tensor, inherited: float) -> float:
    """The small number that should have kept the output, or its distance from 1, above 0; or 0."""
    if not (output.is_floating_point() and _is_elementwise(func)):
        return 0
    for number in _numbers_among(inputs) if func.overloadpacket.__name__.rstrip("_") in _GUARDS else ():
        rounded = float(torch.tensor(number, dtype=output.dtype, device="cpu"))
        if abs(rounded) in (0, 1) and rounded != number and bool((output == rounded).any()):
            return abs(number - rounded)
    return inherited if inherited and bool((output == 0).any()) else 0


def is_sunk_mask(func: Any, inputs: dict[str, Any], output: torch.Tensor) -> bool:
    """Whether its -Inf comes from a number that was meant to be as low as can be."""
    if not (output.is_floating_point() and _is_elementwise(func)) or output.isposinf().any():
        return False
    tensors = (one for one in tensors_among(list(inputs.values())) if one.is_floating_point() and one.numel())
    return (
        min([*_numbers_among(inputs), *(float(one.min()) for one in tensors), 0]) <= torch.finfo(output.dtype).min / 2
    )


def add_findings(func: Any, inputs: dict[str, Any], operation: Any) -> None:
    """Adds what the operation gives in float64, and for a CTC loss what it could not align."""
    if "ctc_loss" in operation.name:
        names = ("targets", "input_lengths", "target_lengths")
        targets, frames, lengths = (torch.as_tensor(inputs[name]).cpu().numpy() for name in names)
        count_too_short(targets, frames, lengths, operation.ctc)
    if sum(one.numel() for one in tensors_among(list(inputs.values()))) > _MAX_WIDENED:
        return
    wide = {name: map_nested(_widened, value) for name, value in inputs.items()}
    with contextlib.suppress(RuntimeError, TypeError, IndexError):  # It has no such form.
        operation.wide_result = float(tensors_among(func(**wide))[0].abs().max())


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(torch.float64 if value.is_floating_point() else value.dtype, copy=True)
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value
