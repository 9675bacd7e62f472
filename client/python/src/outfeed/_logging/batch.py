"""Builds one Batch message."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

from outfeed._base.api import messages
from outfeed._base.arguments import check_integer, check_name
from outfeed._base.arrays import Array
from outfeed._base.warner import Tally, Warner

# One log call: its values by name, step, epoch, count, and nanoseconds since 1970.
Row = tuple[dict[Any, Any], Any, Any, Any, int]
# Many rows are kept as one flat list of their fields. A tuple for each would bring on full garbage collections.
ROW_FIELDS = 5

_ROW_BYTES = 24
_VALUE_BYTES = 10


def _is_natural(number: Any) -> bool:
    return type(number) is int and 0 <= number < 2**63


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _prefix(message: Any, field: str, size: int) -> bytes:
    """What precedes so many bytes of a packed or nested field."""
    return _varint(message.DESCRIPTOR.fields_by_name[field].number << 3 | 2) + _varint(size)


def from_packed(kind: Any, **fields: bytes) -> Any:
    """A message whose packed fields have these encodings. It is far quicker to make than from lists of numbers."""
    return kind.FromString(b"".join(_prefix(kind, name, len(packed)) + packed for name, packed in fields.items()))


def _pack_alike(dicts: Sequence[dict[Any, Any]]) -> bytes | None:
    """The values of dicts of one size in the order of the first, or None unless they all have its names."""
    pack, take = struct.Struct(f"<{len(dicts[0])}d").pack, itemgetter(*dicts[0])
    try:
        return b"".join((starmap if len(dicts[0]) > 1 else map)(pack, map(take, dicts)))
    except KeyError:
        return None


class BatchBuilder:
    """A config and counts of losses are added to `message` directly. `size` is an estimate of the serialised bytes."""

    def __init__(self, warner: Warner) -> None:
        self.message = messages.Batch()
        self.size = 0
        self.points = 0
        self.tensors = 0
        self.evaluations = 0
        self._warner = warner
        self._indexes: dict[Any, int] = {}
        # Rows stay outside `message`. Encodings that follow each other merge, and copying bytes is far quicker.
        self._encoded_rows: list[bytes] = []
        self._epochs: list[Any] = []
        self._counts: list[Any] = []

    def tally(self) -> Tally:
        return Tally(self.points, self.tensors, self.evaluations)

    def add_rows(self, fields: Sequence[Any], first_order: int) -> None:
        """Leaves out, with a warning, whatever cannot be stored."""
        try:
            self._add_sound_rows(fields, range(first_order, first_order + len(fields) // ROW_FIELDS))
        except (TypeError, ValueError, OverflowError, struct.error):
            rows = (fields[start : start + ROW_FIELDS] for start in range(0, len(fields), ROW_FIELDS))
            if kept := {order: sound for order, row in enumerate(rows, first_order) if (sound := self._repair(row))}:
                self._add_sound_rows(list(chain.from_iterable(kept.values())), list(kept))

    def add_tensor(self, name: str, record: Any, elements: Array | None = None) -> None:
        """Takes a TensorRecord. The `elements` are written where it ends up, which saves a copy."""
        record.name_index = self._name_index(name)
        (added := self.message.tensors.add()).CopyFrom(record)  # `append` would encode and parse it.
        if elements is not None:
            elements.write_to(added.tensor)
        self.size += 8 + int(record.ByteSize()) if elements is None else 64 + elements.nbytes
        self.tensors += 1

    def add_evaluation(self, name: str, **fields: Any) -> None:
        self.size += 8 + self.message.evaluations.add(name_index=self._name_index(name), **fields).ByteSize()
        self.evaluations += 1

    def add_report(self, report: Any) -> None:
        self.message.reports.append(report)
        self.size += 8 + int(report.ByteSize())

    def optional(self, argument: str, value: Any, default: int | None) -> int | None:
        """A whole number of 0 or more that the data is still worth keeping without."""
        try:
            return default if value is None else check_integer(value, argument, lowest=0)
        except ValueError as error:
            self._warner.once(argument, f"{error}, so it was left out")
            return default

    def serialize(self, number: int) -> bytes:
        self.message.number = number
        if not self._encoded_rows:
            return bytes(self.message.SerializeToString())
        optional = messages.ScalarRows()
        if self._epochs.count(None) < len(self._epochs):
            optional.epochs.extend([-1 if epoch is None else int(epoch) for epoch in self._epochs])
        if self._counts.count(1) < len(self._counts):
            optional.counts.extend(list(map(int, self._counts)))
        rows = [*self._encoded_rows, optional.SerializeToString()]
        return b"".join(
            [self.message.SerializeToString(), _prefix(self.message, "scalars", sum(map(len, rows))), *rows]
        )

    def _name_index(self, name: Any) -> int:
        if (index := self._indexes.get(name)) is None:
            text = check_name(name)
            if (index := self._indexes.get(text)) is None:
                index = self._indexes[text] = len(self._indexes)
                self.message.names.append(text)
                self.size += len(text) + 3
        return index

    def _encode_names(self, names: tuple[Any, ...]) -> bytes:
        return b"".join(_varint(self._name_index(name)) for name in names)

    def _add_sound_rows(self, fields: Sequence[Any], orders: Sequence[int]) -> None:
        """It works a column at a time, with no Python loop over the values. If it raises, no row was added."""
        dicts, steps, epochs, counts, times = (fields[field::ROW_FIELDS] for field in range(ROW_FIELDS))
        sizes = list(map(len, dicts))
        points = sum(sizes)
        if 0 in sizes or not all(_is_natural(number) for number in {*epochs, *counts} - {None}):
            raise ValueError("a row needs repair")
        alike = _pack_alike(dicts) if sizes.count(sizes[0]) == len(sizes) else None
        values = alike or struct.Struct(f"<{points}d").pack(*chain.from_iterable(map(dict.values, dicts)))
        times_ms = [time // 1_000_000 for time in times]
        columns = messages.ScalarRows(steps=steps, times_ms=times_ms, sizes=sizes, orders=orders)
        if alike:
            indexes = self._encode_names(tuple(dicts[0])) * len(dicts)
        else:  # A job logs the same few sets of names again and again.
            indexes = b"".join(map(functools.cache(self._encode_names), map(tuple, dicts)))
        self._encoded_rows += [columns.SerializeToString(), _prefix(columns, "values", len(values)), values]
        self._encoded_rows += [_prefix(columns, "name_indexes", len(indexes)), indexes]
        self._epochs += epochs
        self._counts += counts
        self.points += points
        self.size += _ROW_BYTES * len(dicts) + _VALUE_BYTES * points

    def _repair(self, row: Sequence[Any]) -> Row | None:
        values, step, epoch, count, time = row
        sound = {}
        for name, value in values.items():
            try:
                sound[check_name(name)] = float(value)
            except (TypeError, ValueError, OverflowError) as error:
                self._warner.skipped(name, error)
        try:
            step = check_integer(step, "step")
        except ValueError as error:
            self._warner.refused("step", f"a call was not logged: {error}", Tally(points=len(sound)))
            return None
        return (
            (sound, step, self.optional("epoch", epoch, None), self.optional("count", count, 1), time)
            if sound
            else None
        )
