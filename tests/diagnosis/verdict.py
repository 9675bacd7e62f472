"""Compares what Outfeed says of a run with what its case expects."""

from dataclasses import dataclass
from typing import Any

from tests.diagnosis.case import Case


@dataclass(frozen=True)
class Verdict:
    """`broken` says why the job itself did not go as written, and is empty if it did."""

    case: Case
    broken: str
    output: str
    seconds: float
    why: Any
    alerts: list
    cause: Any = None

    @property
    def noticed(self):
        return not self.broken and bool(self.alerts or self.why or self.cause)

    @property
    def groups(self):
        return sum(not alert.symptom_of for alert in self.alerts)

    @property
    def mistake(self):
        """What is wrong with the answer, or an empty text."""
        case, cause = self.case, self.cause
        if self.broken:
            return f"the job is broken: {self.broken}"
        said = "; ".join(f"{alert.rule}: {alert.message}" for alert in self.alerts) or (self.why and self.why.message)
        if case.family == "healthy":
            return f"a false alarm: {said}" if self.noticed else ""
        wanted = " or ".join(case.kinds)
        if not self.noticed:
            return f"not noticed ({wanted})"
        if not cause:
            return f"no cause, where it is {wanted}: {said}"
        if cause.kind not in case.kinds:
            return f"{cause.kind}, where it is {wanted}: {cause.summary}"
        return self._misplacement()

    def _misplacement(self):
        case, why, cause = self.case, self.why, self.cause
        if case.line and case.line not in (line := cause.source.text if cause.source else "no line"):
            return f"placed at `{line}`, where it is at `{case.line}`"
        if case.tensor and case.tensor not in why.name:
            return f"placed in {why.name}, where it is in {case.tensor}"
        rank = why.rank if why else next(alert.rank for alert in self.alerts if not alert.symptom_of)
        if case.culprit not in (None, rank):
            return f"blames rank {rank}, where it is rank {case.culprit}"
        return ""
