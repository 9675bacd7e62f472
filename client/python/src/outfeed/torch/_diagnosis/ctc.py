"""What the arguments of a CTC loss show."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from outfeed.torch._recording.reports import Draft


def count_too_short(targets: NDArray[Any], frames: NDArray[Any], lengths: NDArray[Any], ctc: Any) -> None:
    """Fills in a CtcAudit. A label that repeats needs a blank in between."""
    sizes = lengths.reshape(-1).astype(int)
    rows = targets if targets.ndim == 2 else np.split(targets, np.cumsum(sizes)[:-1])
    ctc.samples = len(sizes)
    for row, size, available in zip(rows, sizes, frames.reshape(-1), strict=True):
        needed = int(size + np.count_nonzero(np.diff(row[:size]) == 0))
        if available < needed:
            if not ctc.too_short:
                ctc.frames, ctc.needed = int(available), needed
            ctc.too_short += 1


def audit_ctc(draft: Draft, log_probs: torch.Tensor, targets: Any, frames: Any, lengths: Any, blank: int) -> None:
    values = log_probs.detach().reshape(len(log_probs), -1, log_probs.shape[-1])
    blanks = torch.stack([(values.argmax(-1) == blank).float(), values[..., blank].float().exp()])
    given = (one if isinstance(one, torch.Tensor) else torch.tensor(one, device="cpu") for one in (frames, lengths))
    draft.later(functools.partial(_fill, draft.body.ctc), blanks, targets, *given)


def _fill(ctc: Any, blanks: NDArray[Any], targets: NDArray[Any], frames: NDArray[Any], lengths: NDArray[Any]) -> None:
    count_too_short(targets, frames, lengths, ctc)
    is_blank, chances = blanks[:, np.arange(blanks.shape[1])[:, None] < frames.reshape(-1)]
    if len(is_blank) and lengths.sum() and np.isfinite(chances).all():
        ctc.blank_share, ctc.emitted_per_label = is_blank.mean(), (1 - chances).sum() / lengths.sum()
