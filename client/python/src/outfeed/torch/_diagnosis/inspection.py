"""What the functions of one forward pass and its loss show, at an audit."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from outfeed._base.api import DTYPE
from outfeed._base.stacks import Frame, blamed_frame, frames_from, source_line
from outfeed.torch._diagnosis.ctc import audit_ctc
from outfeed.torch._model.callers import callers
from outfeed.torch._model.listening import tensors_among
from outfeed.torch._model.modules import Module
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.summaries import dtype_name

NARROW = (torch.float16, torch.bfloat16)

_QUERIES_READ = 32
_MAX_TABLES = 8
_MAX_TABLE_SIZE = 1 << 17
_RESHAPING = ("View", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Permute", "ToCopy", "Clone", "Slice", "Select")
# The last step before each loss that shows its input to be probabilities.
_NOT_AFTER = {
    "cross_entropy": "softmax",
    "binary_cross_entropy_with_logits": "sigmoid",
    "nll_loss": "softmax",
    "kl_div": "softmax",
    "ctc_loss": "softmax",
}
_PAIRWISE = frozenset({"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"})
# Those that round an input to the type of their result.
_ROUNDING = frozenset({"to", "type", "type_as", "half", "bfloat16", "matmul", "__matmul__", "einsum", "outer", "mul"})


def _here() -> Frame | None:
    return blamed_frame(frames_from(sys._getframe()))


def _bound(names: Sequence[str], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    given = dict(zip(names, arguments, strict=False)) | dict(keywords)
    return [given.get(name) for name in names]


def add_table(draft: Draft, table: torch.Tensor, name: str, made_at: Frame | None, exact: torch.Tensor | None) -> None:
    """Reports a 16-bit table that rises or falls, if values of it are the same. `exact` must be whole steps."""
    dtype = DTYPE.numbers[dtype_name(table)]

    def fill(values: NDArray[np.float64], *originals: NDArray[np.float64]) -> None:
        steps, report = np.diff(values), draft.body.rounded_table
        is_ordered = (steps >= 0).all() or (steps <= 0).all()
        were_positions = all((np.diff(one) == 1).all() for one in originals)
        distinct = 1 + np.count_nonzero(steps)
        # A table that is meant to have steps has few of them.
        if is_ordered and were_positions and not report.count and len(values) // 64 + 16 < distinct < len(values):
            report.name, report.dtype, report.count, report.distinct = name, dtype, len(values), distinct
            if made_at is not None:
                report.made_at.CopyFrom(source_line(made_at))

    if len(table) <= _MAX_TABLE_SIZE:
        draft.later(fill, table, *(() if exact is None else (exact,)))


class Inspection:
    """It reads no value itself, and fills in the audit later."""

    def __init__(self, draft: Draft, modules: Mapping[int, Module]) -> None:
        self._draft = draft
        self._modules = modules
        self._logits: list[tuple[str, torch.Tensor]] = []
        self._tables = 0
        self._checks: dict[str, Callable[[str, Any, Any, torch.Tensor], None]] = {
            "scaled_dot_product_attention": self._on_attention,
            "softmax": self._on_softmax,
            "arange": self._on_rounding,
            **dict.fromkeys(_ROUNDING, self._on_rounding),
            **dict.fromkeys((*_NOT_AFTER, *_PAIRWISE), self._on_loss),
        }

    def on_function(self, name: str, arguments: Any, keywords: Any, result: Any) -> None:
        check = self._checks.get(name)
        if check is not None and type(result) is torch.Tensor and not (result.is_meta or result.is_nested):
            check(name, arguments, keywords, result)

    def finish(self) -> None:
        if not self._logits:
            return
        body, (names, logits) = self._draft.body, zip(*self._logits, strict=True)

        def fill(values: NDArray[np.float64]) -> None:
            body.attention_logit, body.attention_module = values.max(), names[values.argmax()]

        self._draft.later(fill, torch.stack([logit.to(logits[0].device, torch.float32) for logit in logits]))

    def _add_logits(self, logits: torch.Tensor) -> None:
        around = (self._modules.get(id(module)) for module in callers(("_call_impl",), most=4))
        self._logits.append((next((known.name for known in around if known is not None), ""), logits.amax()))

    def _on_attention(self, name: str, arguments: Any, keywords: Any, result: torch.Tensor) -> None:
        queries, keys = _bound(("query", "key"), arguments, keywords)
        if result.ndim == 4 and result.numel() and keys.numel():
            with torch.autocast(result.device.type, enabled=False):
                # The last queries of a causal model see the most keys.
                queries, keys = queries.detach()[0, :, -_QUERIES_READ:].float(), keys.detach()[0].float()
                logits = queries.reshape(len(keys), -1, keys.shape[-1]) @ keys[:, -1024:].mT
                self._add_logits(logits * (keywords.get("scale") or keys.shape[-1] ** -0.5))

    def _on_softmax(self, name: str, arguments: Any, keywords: Any, result: torch.Tensor) -> None:
        is_attention = result.ndim == 4 or (result.ndim == 3 and result.shape[1] == result.shape[2])
        logits, dimension = _bound(("input", "dim"), arguments, keywords)
        if is_attention and result.numel() and dimension in (-1, result.ndim - 1):
            self._add_logits(logits.detach()[0])

    def _on_rounding(self, name: str, arguments: Any, keywords: Any, result: torch.Tensor) -> None:
        if result.dtype not in NARROW or result.requires_grad or self._tables == _MAX_TABLES:
            return
        exact_up_to = 2 / torch.finfo(result.dtype).eps
        for tensor in [result] if name == "arange" else tensors_among(arguments):
            size = max(tensor.shape, default=0)
            is_wide = name == "arange" or (tensor.dtype not in NARROW and tensor.dtype is not torch.bool)
            is_row = tensor.numel() == size or (tensor.ndim <= 3 and tensor.shape[-1] == size)
            if is_wide and is_row and exact_up_to < size and type(tensor) is torch.Tensor and tensor.numel():
                self._tables += 1
                row = tensor.detach().reshape(-1, size)[0]
                add_table(self._draft, row.to(result.dtype), "", _here(), None if name == "arange" else row)

    def _on_loss(self, name: str, arguments: Any, keywords: Any, result: torch.Tensor) -> None:
        given, target = _bound(("log_probs" if name == "ctc_loss" else "input", "target"), arguments, keywords)
        body = self._draft.body
        if not (result.requires_grad and type(given) is torch.Tensor) or (line := source_line(_here())) is None:
            return
        if name == "ctc_loss" and not body.HasField("ctc"):
            names = ("log_probs", "targets", "input_lengths", "target_lengths", "blank")
            _, targets, frames, lengths, blank = _bound(names, arguments, keywords)
            body.ctc.at.CopyFrom(line)
            audit_ctc(self._draft, given, targets, frames, lengths, blank or 0)
        node = given.grad_fn
        while node is not None and node.name().startswith(_RESHAPING):
            node = node.next_functions[0][0]
        if name in _PAIRWISE:
            if torch.broadcast_shapes(given.shape, target.shape).numel() <= max(given.numel(), target.numel()):  # type: ignore[no-untyped-call]
                return
            body.misused_loss.input_shape[:], body.misused_loss.target_shape[:] = given.shape, target.shape
        elif node is not None and node.name().lower().startswith(_NOT_AFTER[name]):
            body.misused_loss.after = _NOT_AFTER[name]
        else:
            return
        body.misused_loss.function = name
        body.misused_loss.at.CopyFrom(line)
