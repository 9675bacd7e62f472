"""The watchdog's half of `Client`, and the rules that a job sets for itself."""

from __future__ import annotations

import io
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from google.protobuf import json_format
from numpy.typing import NDArray

from outfeed._base.api import DTYPE, PHASE, from_message, messages, optional
from outfeed._base.errors import InvalidArgumentError, NotFoundError
from outfeed._base.rules import Rules, rules_json
from outfeed._reading.replies import to_datetime
from outfeed._reading.results import Attempt
from outfeed._reading.selection import Named, attempt_id_of, name_of
from outfeed._transport.connection import Connection


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """`measure` says what the numbers are. `lead_up` has (step, value) pairs, oldest first."""

    measure: str
    value: float
    limit: float | None
    baseline: float | None
    lead_up: list[tuple[int, float]]
    ranks: list[int]


@dataclass(frozen=True, kw_only=True)
class SourceLine:
    file: str
    line: int
    function: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Why something went wrong. `kind` is a fixed word such as "overflow", and the rest is for people.

    `operation` is the one that made a non-finite value. `stack` is that of a hang or a crash, innermost first.
    """

    kind: str
    summary: str
    evidence: tuple[str, ...]
    fix: str
    source: SourceLine | None
    operation: str
    stack: tuple[SourceLine, ...]


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One episode of one rule. `attempt` is empty for a side job, and `resolved` is None while the episode lasts.

    `symptom_of` is the number of the alert that it is grouped under, or 0.
    """

    number: int
    rule: str
    name: str
    step: int
    rank: int
    message: str
    attempt: str
    time: datetime
    resolved: datetime | None
    stopped: bool
    evidence: Evidence
    tensor: bool
    cause: Cause | None = None
    symptom_of: int = 0


@dataclass(frozen=True, kw_only=True)
class Why:
    """The first harmful non-finite value. `message` is what `outfeed why` prints, and `cause` is `Client.cause`.

    `phase` is "forward", "loss", "backward", "reduced" or "update". `lead_up` has (step, largest magnitude) pairs from
    before it, or the values if it is a loss. `spread` names the tensors that were non-finite in that step, in order.
    `microbatch` counts from 0.
    """

    name: str
    step: int
    rank: int
    message: str
    phase: str
    value: float
    attempt: str
    lead_up: list[tuple[int, float]]
    spread: list[str]
    microbatch: int
    cause: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class RawTensor:
    """A tensor whose elements the server still has. An `offending` one is among the first non-finite ones."""

    id: str
    name: str
    step: int
    rank: int
    attempt: str
    dtype: str
    shape: tuple[int, ...]
    offending: bool


def _samples(samples: Any) -> list[tuple[int, float]]:
    return [(sample.step, sample.value) for sample in samples]


def _evidence(evidence: Any) -> Evidence:
    bounds = {name: optional(evidence, name) for name in ("limit", "baseline")}
    return from_message(Evidence, evidence, **bounds, lead_up=_samples(evidence.lead_up), ranks=list(evidence.ranks))


def _cause(holder: Any) -> Cause | None:
    if (cause := optional(holder, "cause")) is None:
        return None
    return from_message(
        Cause,
        cause,
        evidence=tuple(cause.evidence),
        source=from_message(SourceLine, cause.source) if cause.HasField("source") else None,
        stack=tuple(from_message(SourceLine, frame) for frame in cause.stack),
    )


def _alert(alert: Any) -> Alert:
    return from_message(
        Alert,
        alert,
        attempt=alert.attempt_id,
        time=to_datetime(alert.time_ms),
        resolved=to_datetime(alert.resolved_time_ms) if alert.resolved_time_ms else None,
        evidence=_evidence(alert.evidence),
        cause=_cause(alert),
    )


class WatchdogClient:
    _connection: Connection

    def alerts(self, run: str | Named, *, attempt: str | Attempt | None = None) -> list[Alert]:
        """The run's alerts, or one attempt's, oldest first."""
        reply = self._connection.call("ListAlerts", run=name_of(run), attempt_id=attempt_id_of(attempt))
        return [_alert(alert) for alert in reply.alerts]

    def cause(self, run: str | Named, *, attempt: str | Attempt | None = None) -> Cause | None:
        """That of the latest attempt's gravest fault, of whatever kind. None if it has had none, or that is not known.

        if cause := client.cause("speech/baseline"):
            print(cause.summary, cause.fix)
        """
        return _cause(self._connection.call("GetWhy", run=name_of(run), attempt_id=attempt_id_of(attempt)))

    def why(self, run: str | Named, *, attempt: str | Attempt | None = None) -> Why | None:
        """Where the NaN or infinity of the latest attempt began, or None if it has had none that does harm.

        if why := client.why("speech/baseline"):
            print(why.message)
        """
        reply = self._connection.call("GetWhy", run=name_of(run), attempt_id=attempt_id_of(attempt))
        if not reply.HasField("origin"):
            return None
        return from_message(
            Why,
            reply.origin,
            message=reply.message,
            phase=PHASE.name(reply.origin.phase),
            attempt=reply.attempt_id,
            lead_up=_samples(reply.lead_up),
            spread=[tensor.name for tensor in reply.spread],
            cause=_cause(reply),
        )

    def rules(self, run: str | Named | None = None) -> list[dict[str, Any]]:
        """Every rule with its settings, as it applies to the run, or to a run with no rules of its own."""
        reply = self._connection.call("GetRules", run=None if run is None else name_of(run))
        return [json_format.MessageToDict(rule, preserving_proto_field_name=True) for rule in reply.effective.rules]

    def set_rules(
        self, run: str | Named, rules: Rules = (), *, loss_names: str | Iterable[str] = (), merge: bool = False
    ) -> None:
        """Replaces the run's own rules, or with `merge` lays these over them.

        client.set_rules(run, [{"rule": "threshold", "names": ["eval/wer"], "above": 0.9, "action": "stop"}])
        """
        try:
            rule_set = json_format.Parse(rules_json(rules, loss_names), messages.RuleSet())
        except (json_format.ParseError, TypeError, ValueError) as error:
            raise InvalidArgumentError(f"the rules cannot be read: {error}") from None
        self._connection.call("SetRules", run=name_of(run), rules=rule_set, merge=merge)

    def raw_tensors(self, run: str | Named) -> list[RawTensor]:
        """The tensors that `raw_tensor` can fetch: offenders first, and then the latest first."""
        return [
            from_message(RawTensor, t, attempt=t.attempt_id, dtype=DTYPE.name(t.dtype), shape=tuple(t.shape))
            for t in self._connection.call("ListRawTensors", run=name_of(run)).tensors
        ]

    def raw_tensor(
        self, run: str | Named, name: str | RawTensor | None = None, *, step: int | None = None, rank: int | None = None
    ) -> NDArray[Any]:
        """The elements of the first of `raw_tensors` that matches; by default, of the tensor that `why` names.

        bfloat16 and float8 come as float32.
        """
        chosen = name.id if isinstance(name, RawTensor) else self._find_raw_tensor(name_of(run), name, step, rank)
        pages = self._connection.pages("GetRawTensor", run=name_of(run), id=chosen)
        return np.asarray(np.load(io.BytesIO(b"".join(page.npy for page in pages))))

    def _find_raw_tensor(self, run: str, name: str | None, step: int | None, rank: int | None) -> str:
        if (name, step, rank) == (None, None, None):
            if origin := self._connection.call("GetWhy", run=run).raw_tensor_id:
                return str(origin)
            raise NotFoundError(f"no offending tensor of {run!r} is kept; name one of those in raw_tensors()")
        for kept in self.raw_tensors(run):
            if name in (None, kept.name) and step in (None, kept.step) and rank in (None, kept.rank):
                return kept.id
        raise NotFoundError(f"no such raw tensor of {run!r} is kept; raw_tensors() lists those that are")
