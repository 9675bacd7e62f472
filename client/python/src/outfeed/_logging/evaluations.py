"""Entries from which the server derives a metric: CTC emissions, and a classifier's scores."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfeed._base.api import messages
from outfeed._base.arguments import check_integer
from outfeed._base.arrays import Array, Snapshot, snapshot
from outfeed._decoding.requests import transcript_message, whole_numbers
from outfeed._logging.batch import BatchBuilder, from_packed
from outfeed._logging.entries import Entry, Padding, row_mask
from outfeed._logging.values import Number, read_number

_PIECE_BYTES = 96 << 20

# A text or labels for each row, or all their labels in one padded array.
References = list[str | Snapshot] | Snapshot


def take_references(references: Any) -> References:
    if isinstance(references, str):
        raise TypeError("references is one text; give a list with one for each row")
    if hasattr(references, "shape") and len(references.shape) == 2:
        return snapshot(references)
    return [str(reference) if isinstance(reference, str) else snapshot(reference) for reference in references]


@dataclass
class _Evaluation(Entry):
    name: str
    padding: Padding
    step: Number
    epoch: Number | None
    time_ns: int

    evaluations = 1

    @abc.abstractmethod
    def _input(self) -> dict[str, Any]:
        """The record's `input`."""

    def add_to(self, batch: BatchBuilder, raw: bool) -> None:
        batch.add_evaluation(
            self.name,
            step=check_integer(read_number(self.step), "step"),
            epoch=batch.optional("epoch", read_number(self.epoch), None),
            time_ms=self.time_ns // 1_000_000,
            **self._input(),
        )


@dataclass
class PredictionsEntry(_Evaluation):
    scores: Snapshot
    labels: Snapshot

    def parts(self) -> Iterable[Any]:
        return (self.scores, self.labels, self.padding.valid_rows, self.padding.mask, self.step, self.epoch)

    def _input(self) -> dict[str, Any]:
        scores, labels = self.scores.fetch().to_float64(), self.labels.fetch().to_float64()
        if scores.squeeze().shape != labels.squeeze().shape:
            raise ValueError(
                f"scores has shape {scores.shape} and labels {labels.shape}; give one score for each label"
            )
        labels = labels.reshape(scores.shape)
        if (real := self.padding.real_rows(scores.shape)) is not None:
            scores, labels = scores[real], labels[real]
        if (wrong := labels[(labels != 0) & (labels != 1)]).size:
            raise ValueError(f"labels holds {wrong[0]:g}, but each must be 0 or 1")
        packed = {"scores": scores.astype("<f8").tobytes(), "labels": (labels == 1).tobytes()}
        return {"predictions": from_packed(messages.Predictions, **packed)}


@dataclass
class CtcEntry(_Evaluation):
    emissions: Snapshot
    time_major: bool
    lengths: Snapshot | None
    references: References
    reference_lengths: Snapshot | None
    settings: dict[str, Any]

    def parts(self) -> Iterable[Any]:
        references = self.references if isinstance(self.references, list) else [self.references]
        arrays = (self.emissions, self.lengths, self.reference_lengths, *references)
        return (*arrays, self.padding.valid_rows, self.padding.mask, self.step, self.epoch)

    def pieces(self) -> Iterator[Entry]:
        if self.emissions.nbytes <= _PIECE_BYTES:
            yield self
            return
        emissions = self.emissions.fetch()
        real, lengths, references = self._rows()
        count = max(1, _PIECE_BYTES * len(real) // emissions.nbytes)
        for start in range(0, len(real), count):
            rows = slice(start, start + count)
            if real[rows].any():
                yield replace(
                    self,
                    emissions=Array(
                        emissions.dtype, emissions.data[:, rows] if self.time_major else emissions.data[rows]
                    ),
                    padding=Padding(None, Array("bool", real[rows])),
                    lengths=snapshot(lengths[rows]) if lengths else None,
                    references=[r if isinstance(r, str) else snapshot(r) for r in references[rows]],
                    reference_lengths=None,
                )

    def _input(self) -> dict[str, Any]:
        real, lengths, references = self._rows()
        evaluation = messages.CtcEvaluation(
            batch={"lengths": lengths, "time_major": self.time_major},
            references=[transcript_message(reference, "references") for reference in references],
            **self.settings,
        )
        if not real.all():
            evaluation.batch.mask.CopyFrom(row_mask(real))
        self.emissions.fetch().write_to(evaluation.batch.emissions)
        return {"ctc": evaluation}

    def _rows(self) -> tuple[Any, list[int], list[Any]]:
        """For each row: whether it is real, its length (if lengths are given) and its reference."""
        shape = self.emissions.shape
        if len(shape) != 3:
            expected = "[frames, rows, classes]" if self.time_major else "[rows, frames, classes]"
            raise ValueError(f"its emissions have shape {list(shape)}, but must be {expected}")
        rows = shape[int(self.time_major)]
        real = self.padding.real_rows(shape, axis=int(self.time_major))
        real = np.ones(rows, bool) if real is None else real

        def spread(values: list[Any], name: str, filler: Any) -> list[Any]:
            if len(values) == rows:
                return [value if is_real else filler for value, is_real in zip(values, real, strict=True)]
            if len(values) != real.sum():
                raise ValueError(f"it has {len(values)} {name} for {rows} rows, of which {real.sum()} are real")
            remaining = iter(values)
            return [next(remaining) if is_real else filler for is_real in real]

        def numbers(array: Snapshot, name: str) -> list[int]:
            return spread(whole_numbers(array.fetch().to_float64(), name), name, 0)

        if isinstance(self.references, list):
            given = [r if isinstance(r, str) else r.fetch().to_float64() for r in self.references]
        else:
            given = list(self.references.fetch().to_float64())
        references = spread(given, "references", "")
        if self.reference_lengths is not None:
            for row, length in enumerate(numbers(self.reference_lengths, "reference_lengths")):
                if not 0 <= length <= len(references[row]):
                    raise ValueError(
                        f"reference_lengths[{row}] is {length}, but there are {len(references[row])} labels"
                    )
                references[row] = references[row][:length]
        # Frameworks pad labels with -1 or -100.
        references = [r if isinstance(r, str) else r[~(r < 0)] for r in references]
        return real, [] if self.lengths is None else numbers(self.lengths, "lengths"), references
