"""./run test: the C++ and the Python tests, counted together."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from tools import build
from tools.python import python
from tools.shell import say


def _outcomes(report: Path) -> Counter[str]:
    """Counts the cases of a JUnit report."""
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        if case.find("failure") is not None or case.find("error") is not None:
            counts["failed"] += 1
        elif case.find("skipped") is not None or case.get("status") == "notrun":
            counts["skipped"] += 1
        else:
            counts["passed"] += 1
    return counts


def _total(reports: list[Path], status: int) -> Counter[str]:
    counts = sum((_outcomes(report) for report in reports if report.exists()), Counter[str]())
    if status != 0:
        counts["failed"] = max(counts["failed"], 1)  # A runner that broke down may have reported nothing.
    return counts


def _cpp_tests(scratch: Path) -> Counter[str]:
    say("Building and running the C++ tests")
    events = scratch / "events.jsonl"
    status = build.bazel("test", ["//...", "--keep_going", "--test_summary=terse", f"--build_event_json_file={events}"])
    lines = events.read_text(encoding="utf-8").splitlines() if events.exists() else []
    reports = [
        Path(unquote(urlparse(output["uri"]).path))
        for line in lines
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", [])
        if output["name"] == "test.xml"
    ]
    return _total(reports, status)


def _python_tests(scratch: Path) -> Counter[str]:
    say("Running the Python and end-to-end tests")
    report = scratch / "pytest.xml"
    return _total([report], python(["-m", "pytest", f"--junitxml={report}"]))


def run_tests() -> int:
    build.build_programs()
    with tempfile.TemporaryDirectory(prefix="outfeed-test-") as scratch:
        counts = _cpp_tests(Path(scratch)) + _python_tests(Path(scratch))
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0
