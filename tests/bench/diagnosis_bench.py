"""How often Outfeed names the cause of a fault, and keeps quiet about a healthy run.

The cases are in tests/diagnosis/cases. Each trains a tiny model of transformers or timm with `watch` and no setting.
"""

import argparse
import fnmatch
import tempfile
import textwrap
import time
from pathlib import Path

import outfeed
from tests.diagnosis import runner
from tests.support.harness import Server

ENVIRONMENT = "trainers"


def show(verdict):
    lines = [verdict.why.message] if verdict.why else []
    if cause := verdict.cause:
        lines += [f"{cause.kind}: {cause.summary}", *cause.evidence, cause.fix]
        if source := cause.source:
            lines.append(f"{cause.operation} at {source.file}:{source.line}: {source.text}")
    for alert in verdict.alerts:
        under = f", under {alert.symptom_of}" if alert.symptom_of else ""
        lines.append(f"Alert {alert.number} ({alert.rule}{under}): {alert.message}")
    print(textwrap.indent("\n".join([*lines, verdict.output]).strip(), "    "), flush=True)


def follow(verdicts, mistake_of, verbose):
    """Prints each mistake as it comes, and returns the verdicts."""
    seen = []
    for verdict in verdicts:
        seen.append(verdict)
        if (mistake := mistake_of(verdict)) or verbose:
            said = textwrap.shorten(mistake or "right", 240)
            print(f"{verdict.case.name} ({verdict.seconds:.1f} s): {said}", flush=True)
        if verbose:
            show(verdict)
    return seen


def score(verdicts):
    nans, silent, healthy = ([v for v in verdicts if v.case.family == name] for name in ("nan", "silent", "healthy"))
    goals = [
        ("NaNs with the right place and cause", [not verdict.mistake for verdict in nans], 100),
        ("Silent faults noticed", [verdict.noticed for verdict in silent], 95),
        ("Silent faults with the right cause", [not verdict.mistake for verdict in silent], 90),
        ("Healthy runs with no alert", [not verdict.mistake for verdict in healthy], 100),
    ]
    for title, outcomes, percent in goals:
        if outcomes:
            met = 100 * sum(outcomes) >= percent * len(outcomes)
            count = f"{sum(outcomes)} of {len(outcomes)}"
            print(f"{title:44}{count:>9}   goal {percent}%: {'met' if met else 'MISSED'}")
    scattered = [verdict.case.name for verdict in nans + silent if verdict.groups > 1]
    count = f"{len(scattered)} of {len(nans + silent)}"
    print(f"{'Faults with more than one group of alerts':44}{count:>9}   {' '.join(scattered)}".rstrip())


def main():
    parser = argparse.ArgumentParser(prog="./run bench diagnosis", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="a part of a case's name or kind, such as nan/")
    parser.add_argument("--why", action="store_true", help="print each case's answer, alerts and output")
    parser.add_argument("--untimed", action="store_true", help="leave out the slow cases, which depend on the clock")
    parser.add_argument("--alone", action="store_true", help="check the cases themselves, without Outfeed")
    parser.add_argument("--list", action="store_true", help="only print the cases")
    options = parser.parse_args()
    chosen = [
        case
        for case in runner.cases().values()
        if any(fnmatch.filter([case.name, *case.kinds], f"*{pattern}*") for pattern in options.patterns or [""])
        and not (case.timed and options.untimed)
    ]
    if not chosen:
        parser.error("no case matches; --list shows them all")
    if options.list:
        print("\n".join(f"{case.name:56}{' or '.join(case.kinds)}".rstrip() for case in chosen))
        return 0
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="outfeed-bench-") as scratch:
        folder = Path(scratch)
        if options.alone:
            verdicts = follow(runner.try_alone(chosen, folder), lambda verdict: verdict.broken, options.why)
            print(f"{sum(not verdict.broken for verdict in verdicts)} of {len(verdicts)} cases do what they say")
        else:
            with Server(folder / "server") as server, outfeed.Client(server.address) as client:
                examined = runner.examine(chosen, client, server.address, folder)
                verdicts = follow(examined, lambda verdict: verdict.mistake, options.why)
            score(verdicts)
    print(f"{len(verdicts)} cases in {time.monotonic() - began:.0f} s")
    return int(any(verdict.broken for verdict in verdicts))


if __name__ == "__main__":
    raise SystemExit(main())
