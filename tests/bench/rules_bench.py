"""How often the default rules are right, on public training curves and on generated ones."""

import argparse
import collections
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.curves import FORMS, PUBLIC_CURVES, is_fair, judge, read_curve, read_labels
from tests.support.harness import ROOT, Server

TARGETS = ["//server/watchdog/rules:test"]

BESIDE_THE_CHECKOUT = ROOT.parent / "shared/cases/curves-real"


def score(server, folder):
    labels = read_labels(folder)
    counts, wrong = {form: collections.Counter() for form in FORMS}, []
    for label in labels:
        logged = read_curve(folder / f"{label['curve']}.csv.gz")
        for number, (form, change) in enumerate(FORMS.items()):
            verdict = judge(server, f"{label['curve']}/{number}", points := change(logged))
            unfair = [alert for alert in verdict.alerts if not is_fair(alert, label, points)]
            if label["label"] == "sick":
                counts[form].update(found=bool(verdict.alerts))
                wrong += [] if verdict.alerts else [f"{label['curve']}, {form}: no alert ({label['note']})"]
            else:
                counts[form].update(
                    stopped=verdict.stopped, false=bool(unfair), fair=bool(verdict.alerts) and not unfair
                )
                wrong += [f"{label['curve']}, {form}: {alert.message}" for alert in unfair[:1]]
    sick = sum(label["label"] == "sick" for label in labels)
    print(f"{len(labels) - sick} healthy and {sick} sick curves in {folder}")
    print(f"{'':12} {'healthy stopped':>16} {'false alert':>12} {'fair alert':>11} {'sick found':>11}")
    for form, count in counts.items():
        print(f"{form:12} {count['stopped']:16} {count['false']:12} {count['fair']:11} {count['found']:11}")
    print(*wrong, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = PUBLIC_CURVES if PUBLIC_CURVES.name else BESIDE_THE_CHECKOUT
    parser.add_argument("folder", nargs="?", type=Path, default=default, help="as docs/watchdog.md describes it")
    folder = parser.parse_args().folder
    if (folder / "labels.tsv").exists():
        with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
            os.environ["OUTFEED_SPOOL_DIR"] = str(Path(scratch, "spool"))
            score(server, folder)
    else:
        print(f"No public curves: {folder} has no labels.tsv. Give a folder, or set OUTFEED_TEST_CURVES.")
    command = [ROOT / "bazel-bin/server/watchdog/rules/test", "--gtest_filter=GeneratedCurvesTest.*"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(*(line for line in output.splitlines() if line.startswith("Generated ")), sep="\n")


if __name__ == "__main__":
    main()
