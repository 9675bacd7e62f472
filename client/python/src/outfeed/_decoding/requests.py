"""The arguments of the decoding methods as messages. The server checks their values; this checks their form."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

import numpy as np

from outfeed._base.api import Enum, messages
from outfeed._base.arrays import Array, to_array
from outfeed._base.errors import InvalidArgumentError

KIND = Enum("EmissionKind")
METHOD = Enum("DecodeMethod")
STYLE = Enum("VocabularyStyle")

# The server takes messages of 64 MiB. The rest is for the vocabulary and the options.
MAX_EMISSION_BYTES = 56 * 2**20

_WEIGHTS = ("lm_weight", "word_score", "unknown_word_score")
_PRUNING = ("token_min_log_prob", "beam_threshold", "blank_skip_prob", "settle_frames")


class Format(TypedDict, total=False):
    """What emissions mean. Give `kind` and `blank`, or a `model` that has them."""

    kind: str | None
    blank: int | None
    vocabulary: Iterable[str] | Mapping[str, int] | None
    vocabulary_style: str | None
    model: str | None


class Settings(Format, total=False):
    """What emissions mean, and how to search them."""

    method: str | None
    beam_width: int | None
    top_paths: int | None
    hotwords: Mapping[str, float] | None
    rescore: bool | None
    lm_weight: float | None
    word_score: float | None
    unknown_word_score: float | None
    token_min_log_prob: float | None
    beam_threshold: float | None
    blank_skip_prob: float | None
    settle_frames: int | None


@contextlib.contextmanager
def _argument(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        text = str(error)
        raise InvalidArgumentError(text if text.startswith(f"{name} ") else f"{name} is unusable: {text}") from None


def _given(arguments: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    if unknown := [name for name in arguments if name not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; there are {', '.join(known)}")
    return {name: value for name, value in arguments.items() if value is not None}


def _tokens(vocabulary: Any) -> list[str]:
    if isinstance(vocabulary, set | frozenset):
        raise TypeError("a set has no order; give the tokens as a list")
    if not isinstance(vocabulary, Mapping):
        return list(vocabulary)
    by_token = all(isinstance(key, str) for key in vocabulary)
    by_class = {operator.index(v if by_token else k): k if by_token else v for k, v in vocabulary.items()}
    if missing := [label for label in range(len(vocabulary)) if label not in by_class]:
        raise ValueError(f"no token has class {missing[0]}; the classes must be 0 to {len(vocabulary) - 1}, once each")
    return [by_class[label] for label in range(len(vocabulary))]


def format_message(arguments: Mapping[str, Any]) -> Any:
    """An EmissionFormat from the keys of `Format`."""
    message = messages.EmissionFormat()
    for name, value in _given(arguments, Format.__annotations__).items():
        with _argument(name):
            if name == "kind":
                message.kind = KIND.number(value, name)
            elif name == "vocabulary":
                message.vocabulary.tokens.extend(_tokens(value))
            elif name == "vocabulary_style":
                message.vocabulary.style = STYLE.number(value, name)
            else:
                setattr(message, name, value)
    return message


def settings_fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A request's `format` and `options` from the keys of `Settings`."""
    given = _given(arguments, Settings.__annotations__)
    emission_format = format_message({name: given.pop(name, None) for name in Format.__annotations__})
    options = messages.DecodeOptions()
    for name, value in given.items():
        with _argument(name):
            if name == "method":
                options.method = METHOD.number(value, name)
            elif name == "hotwords":
                if not isinstance(value, Mapping):
                    raise TypeError('give each a weight, as in {"outfeed": 5.0}')
                options.hotwords.update({text: float(weight) for text, weight in value.items()})
            else:
                holder = options.weights if name in _WEIGHTS else options.pruning if name in _PRUNING else options
                setattr(holder, name, value)
    return {"format": emission_format, "options": options}


def emissions_array(value: Any, name: str = "emissions") -> Array:
    with _argument(name):
        array = to_array(value)
    if isinstance(value, list | tuple) and "float" not in array.dtype:  # As in [[1, 0], [0, 1]].
        return Array("float64", array.to_float64())
    return array


def sliced(array: Array, index: Any) -> Array:
    return dataclasses.replace(array, data=array.data[index])


def whole_numbers(value: Any, name: str) -> list[int]:
    with _argument(name):
        array = to_array(value)
        if len(array.shape) != 1:
            raise ValueError(f"its shape is {list(array.shape)}, but it must have one dimension")
        numbers = array.to_float64()
        if not (whole := (np.abs(numbers) <= 2**53) & (numbers == np.floor(numbers))).all():
            raise ValueError(f"it holds {numbers[~whole][0]:g}, but must hold whole numbers of at most 2^53")
        return [int(number) for number in numbers.tolist()]


def transcript_message(labels: Any, name: str = "labels") -> Any:
    """A Transcript from text, or from a sequence of labels."""
    with _argument(name):
        if isinstance(labels, str):
            return messages.Transcript(text=labels)
        return messages.Transcript(labels=whole_numbers(labels, name))


@dataclasses.dataclass(frozen=True)
class Batch:
    """Emissions as [rows, frames, classes], with a length and a flag for each row."""

    emissions: Array
    lengths: list[int]
    real: list[bool]

    @classmethod
    def of(cls, batch: Any, lengths: Any, valid_rows: int | None, mask: Any, time_major: bool) -> Batch:
        array = emissions_array(batch, "batch")
        if len(array.shape) != 3:
            expected = "[frames, rows, classes]" if time_major else "[rows, frames, classes]"
            raise InvalidArgumentError(f"the batch has shape {list(array.shape)}, but must be {expected}")
        if time_major:
            array = dataclasses.replace(array, data=array.data.swapaxes(0, 1))
        rows, frames, _ = array.shape

        def one_a_row(value: Any, name: str) -> list[int]:
            numbers = whole_numbers(value, name)
            if len(numbers) != rows:
                hint = "; is time_major right?" if len(numbers) == frames else ""
                raise InvalidArgumentError(f"{name} has {len(numbers)} entries, but the batch has {rows} rows{hint}")
            return numbers

        if mask is None:
            with _argument("valid_rows"):
                count = rows if valid_rows is None else operator.index(valid_rows)
                if not 0 <= count <= rows:
                    raise ValueError(f"valid_rows is {count}, but must be from 0 to the batch's {rows} rows")
            real = [row < count for row in range(rows)]
        elif valid_rows is None:
            real = [flag != 0 for flag in one_a_row(mask, "mask")]
        else:
            raise InvalidArgumentError("give valid_rows or mask, not both")
        return cls(array, [frames] * rows if lengths is None else one_a_row(lengths, "lengths"), real)

    def rows(self, start: int, stop: int) -> Batch:
        part = slice(start, stop)
        return Batch(sliced(self.emissions, part), self.lengths[part], self.real[part])

    def to_message(self) -> Any:
        mask = None if all(self.real) else messages.RowMask(flags=self.real)
        return messages.EmissionBatch(emissions=self.emissions.to_message(), lengths=self.lengths, mask=mask)
