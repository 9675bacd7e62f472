"""What an audit finds of the gradients and the updates of one step."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.hooks import RemovableHandle

from outfeed._base.api import DTYPE
from outfeed._logging.values import read_number
from outfeed.torch._diagnosis.inspection import NARROW
from outfeed.torch._model.hooks import hidden, hook
from outfeed.torch._model.parameters import Held
from outfeed.torch._model.weights import Leaf, Weight
from outfeed.torch._recording.norms import Norms
from outfeed.torch._recording.reports import Draft
from outfeed.torch._recording.samples import joined, sample_of, spread_over
from outfeed.torch._recording.summaries import dtype_name

_WITNESSES = 16
_ELEMENTS_READ = 1024


def tell_some(some: Any, chosen: Sequence[Held], among: Sequence[Held]) -> None:
    """Fills in a Some."""
    some.SetInParent()
    if chosen:
        sizes = [sum(weight.values(held).numel() for weight, held in pairs) for pairs in (chosen, among)]
        some.count, some.name, some.share = len(chosen), chosen[0][0].name, sizes[0] / max(sizes[1], 1)


class _Witness:
    """Notes whether a weight has a gradient already, each time that a backward pass is about to add one."""

    __torch_unserializable__ = True

    def __init__(self, weight: Weight) -> None:
        self.weight = weight
        self.findings: list[torch.Tensor] = []

    @hook
    def __call__(self, incoming: torch.Tensor | None) -> None:
        if incoming is not None and not torch.compiler.is_dynamo_compiling():
            hidden(self._look)

    def _look(self) -> None:
        with contextlib.suppress(Exception):  # It would be raised by the job's `backward`.
            if (held := self.weight.held()) is not None and len(self.findings) < 64:
                found = held.new_zeros(1) if held.grad is None else sample_of(held.grad, _ELEMENTS_READ)
                self.findings.append(found.ne(0).any())


class GradientAudit:
    """`got` has the names of the weights that have had a gradient in this step."""

    def __init__(self, draft: Draft, leaves: Sequence[Leaf], *, may_hook: bool) -> None:
        self.are_plain = all(leaf.is_held for leaf in leaves)  # Or else a wrapper moves the gradients about.
        self.got: set[str] = set()
        self._draft = draft
        self._witnesses: list[_Witness] = []
        self._handles: list[RemovableHandle] = []
        self._updated: set[str] = set()
        self._narrow: list[tuple[Held, torch.Tensor, torch.Tensor]] = []
        trained = [
            leaf for leaf in leaves if type(leaf.tensor()) is torch.nn.Parameter and leaf.weights[0].is_trained()
        ]
        for leaf in spread_over(trained, _WITNESSES) if may_hook and self.are_plain else ():
            self._witnesses.append(witness := _Witness(leaf.weights[0]))
            self._handles.append(leaf.tensor().register_hook(witness))  # type: ignore[union-attr]

    def before_update(self, weights: Sequence[Held], optimizer: Any) -> None:
        got = [pair for pair in weights if pair[0].name in self.got and pair[0].name not in self._updated]
        self._updated.update(weight.name for weight, _ in got)
        if self.are_plain and (cleared := [pair for pair in got if pair[1].grad is None]):
            tell_some(self._draft.body.cleared, cleared, got)
        # Another's optimizer may carry what is rounded off over to the next step.
        if type(optimizer).__module__.startswith("torch.optim."):
            narrow = [
                pair
                for pair in got
                if pair[1].dtype in NARROW and pair[1].grad is not None and not pair[1].grad.is_sparse
            ]
            for weight, held in spread_over(narrow, _WITNESSES):
                pushed = sample_of(weight.gradient(held), _ELEMENTS_READ).ne(0)  # type: ignore[arg-type]
                self._narrow.append(((weight, held), sample_of(weight.values(held), _ELEMENTS_READ).clone(), pushed))

    def after_update(self) -> None:
        narrow, self._narrow = self._narrow, []
        if not narrow:
            return
        some, counts, sizes = self._draft.body.rounded_away, [], []
        self._draft.body.weight_dtype = DTYPE.numbers[dtype_name(narrow[0][1])]
        for (weight, held), before, pushed in narrow:
            is_same = sample_of(weight.values(held), _ELEMENTS_READ) == before
            counts.append(torch.stack([(is_same & pushed).sum(), pushed.sum()]))
            sizes.append(weight.values(held).numel() / max(len(before), 1))
        name = narrow[0][0][0].name

        def fill(found: NDArray[np.float64]) -> None:
            same, pushed = np.array(sizes) @ found.reshape(-1, 2)
            if pushed:
                some.count, some.name, some.share = len(sizes), name, same / pushed

        self._draft.later(fill, joined(counts))

    def add_norms(self, norms: Norms) -> None:
        """Of this rank's own copy of the weights."""
        body, scale, names = self._draft.body, norms.loss_scale, norms.gradients or {}

        def fill(field: str, found: NDArray[np.float64]) -> None:
            body.loss_scale = read_number(scale)
            if body.loss_scale:
                with np.errstate(all="ignore"):
                    setattr(body, field, np.hypot.reduce(found) / (body.loss_scale if field == "backward_norm" else 1))

        for field, measured in (("backward_norm", norms.unclipped), ("update_norm", norms.gradients)):
            if terms := [term[1][0] for name, term in (measured or {}).items() if name in names]:
                self._draft.later(
                    functools.partial(fill, field), torch.stack([one.to(terms[0].device) for one in terms])
                )

    def finish(self, *, backward_passes: int, counts_discards: bool) -> None:
        self.remove()
        # Those that every pass has reached once.
        seen = [
            one
            for one in self._witnesses
            if one.weight.name in self._updated and len(one.findings) == backward_passes > 0
        ]
        if not seen:
            return
        body, names = self._draft.body, [one.weight.name for one in seen]

        def fill(found: NDArray[np.float64]) -> None:
            found = found.reshape(len(names), -1)
            body.stale.SetInParent()
            if (stale := found.all(axis=1)).any():
                body.stale.count, body.stale.name, body.stale.share = (
                    int(stale.sum()),
                    names[stale.argmax()],
                    stale.mean(),
                )
            if counts_discards:
                body.discarded_share = max(body.discarded_share, (~found[:, 1:].any(axis=0)).sum() / backward_passes)

        self._draft.later(fill, joined(torch.stack(one.findings) for one in seen))

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()
