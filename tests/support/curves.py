"""Replays training curves to a server, and says what its default rules make of them."""

import collections
import csv
import gzip
import itertools
import math
import os
from dataclasses import dataclass
from pathlib import Path

import outfeed
from tests.support.watchdog import open_run

# A folder of NAME.csv.gz with the columns step, name and value, and a labels.tsv with curve, label and note.
PUBLIC_CURVES = Path(os.environ.get("OUTFEED_TEST_CURVES", ""))


def read_curve(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [(int(row["step"]), row["name"], float(row["value"])) for row in csv.DictReader(file)]


def read_labels(folder):
    with (folder / "labels.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def thinned(points):
    """The first point of each series, and every fifth from there."""
    counters = collections.defaultdict(itertools.count)
    return [point for point in points if next(counters[point[1]]) % 5 == 0]


def rescaled(factor):
    return lambda points: [(step, name, factor * value) for step, name, value in points]


FORMS = {"as logged": list, "thinned": thinned, "times 1,000": rescaled(1e3), "over 1,000": rescaled(1e-3)}


def log_curve(run, points):
    for step, row in itertools.groupby(points, key=lambda point: point[0]):
        run.log({name: value for _, name, value in row}, step=step)
    assert run.flush(120)


@dataclass(frozen=True)
class Verdict:
    alerts: list
    stopped: bool


def judge(server, name, points):
    with open_run(server, name) as run, outfeed.Client(server.address) as client:
        log_curve(run, points)
        return Verdict(client.alerts(run), client.run(run).stop_reason is not None)


def is_fair(alert, label, points):
    """Whether a healthy run has earned it: by a value that is not finite, or by what its label admits."""
    if alert.rule == "non_finite_loss":
        return any(
            (step, name) == (alert.step, alert.name) and not math.isfinite(value) for step, name, value in points
        )
    return any(alert.rule.startswith(word) and word in label["note"] for word in ("plateau", "overfit"))
