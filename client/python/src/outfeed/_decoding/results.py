"""What `Client`'s decoding methods return. All logarithms are natural, and `end_frame` is exclusive."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from outfeed._base.api import from_message, optional
from outfeed._base.errors import InvalidArgumentError
from outfeed._decoding.requests import KIND, STYLE


@dataclass(frozen=True, kw_only=True)
class Token:
    """A label and where the best alignment puts it. `confidence` is its probability in `peak_frame`."""

    label: int
    text: str
    start_frame: int
    end_frame: int
    peak_frame: int
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Word:
    """`confidence` is the lowest of its tokens'."""

    text: str
    start_frame: int
    end_frame: int
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """One transcription. `text` and `words` are empty without a vocabulary.

    `log_prob` is that of the labels given the emissions. `score`, which ranks hypotheses, adds the terms of the
    language model and the hotwords.
    """

    labels: list[int]
    text: str
    log_prob: float
    score: float
    tokens: list[Token] = field(repr=False)
    words: list[Word] = field(repr=False)


class _FailedRowError(InvalidArgumentError, IndexError):
    pass


class DecodedRow(list[Hypothesis]):
    """The hypotheses of one row of a batch, best first.

    It is empty if the row is `padding`, or if it failed: then `error` says why, and so does what `row[0]` raises.
    """

    def __init__(
        self, hypotheses: Iterable[Hypothesis] = (), *, padding: bool = False, error: str | None = None
    ) -> None:
        super().__init__(hypotheses)
        self.padding = padding
        self.error = error

    def __getitem__(self, index: Any) -> Any:
        if self.error is not None and not isinstance(index, slice):
            raise _FailedRowError(self.error)
        return super().__getitem__(index)

    def __repr__(self) -> str:
        if self.error is not None:
            return f"DecodedRow(error={self.error!r})"
        return "DecodedRow(padding=True)" if self.padding else super().__repr__()


class Alignment(list[Token]):
    """One token for each label. It also has the `text`, the `words`, and the `log_prob` of this one alignment."""

    def __init__(self, hypothesis: Hypothesis) -> None:
        super().__init__(hypothesis.tokens)
        self.text = hypothesis.text
        self.words = hypothesis.words
        self.log_prob = hypothesis.log_prob


@dataclass(frozen=True, kw_only=True)
class PartialResult:
    """A stream's `best` hypothesis after so many `frames`, or None if a lexicon allows none.

    Every later hypothesis will begin with `stable_labels` and `stable_text`.
    """

    best: Hypothesis | None
    frames: int
    stable_labels: list[int]
    stable_text: str


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model in the server's config. `defaults` holds the weights and pruning that it sets, by argument name."""

    name: str
    kind: str | None
    blank: int | None
    vocabulary: list[str] = field(repr=False)
    vocabulary_style: str | None
    ngram_counts: list[int]
    lexicon_words: int
    defaults: dict[str, float]


def hypothesis(message: Any) -> Hypothesis:
    tokens = [from_message(Token, token) for token in message.tokens]
    words = [from_message(Word, word) for word in message.words]
    return from_message(Hypothesis, message, labels=list(message.labels), tokens=tokens, words=words)


def hypotheses(reply: Any) -> list[Hypothesis]:
    return [hypothesis(message) for message in reply.hypotheses]


def decoded_row(message: Any) -> DecodedRow:
    return DecodedRow(hypotheses(message), padding=message.padding, error=message.error or None)


def partial_result(reply: Any) -> PartialResult:
    best = hypothesis(reply.hypotheses[0]) if reply.hypotheses else None
    stable = best.labels[: reply.stable_labels] if best else []
    return PartialResult(best=best, frames=reply.frames, stable_labels=stable, stable_text=reply.stable_text)


def model_info(message: Any) -> ModelInfo:
    return ModelInfo(
        name=message.name,
        kind=KIND.name(message.kind) if message.kind else None,
        blank=optional(message, "blank"),
        vocabulary=list(message.vocabulary.tokens),
        vocabulary_style=STYLE.name(message.vocabulary.style) if message.vocabulary.style else None,
        ngram_counts=list(message.ngram_counts),
        lexicon_words=message.lexicon_words,
        defaults={key.name: value for part in (message.weights, message.pruning) for key, value in part.ListFields()},
    )
