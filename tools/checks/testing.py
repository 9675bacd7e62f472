"""./run test: the C++ and the Python tests, counted together."""

from __future__ import annotations

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from tools import build, chromium
from tools.python import IN_PARALLEL, python
from tools.shell import say

# The Keras tests run in two environments, on the backends that each has.
_TRAINERS = ("tests/frameworks/trainers", "tests/frameworks/test_keras.py", *IN_PARALLEL)
_FRAMEWORKS = {
    "frameworks": ("tests/frameworks", "--ignore=tests/frameworks/trainers", "--ignore=tests/frameworks/mindspore"),
    "mindspore": ("tests/frameworks/mindspore",),
}
_EXITS = "tests/e2e/test_client_endings.py::test_each_version_of_python_tells_how_it_exits"
_ON_OLDEST = (
    "client/python/tests/test_logging.py",
    "client/python/tests/test_summary.py",
    "client/python/tests/test_training_loop.py",
    "tests/e2e/test_client_queries.py",
    _EXITS,
)
_ON_NEWEST = ("client/python/tests/test_logging.py", "tests/e2e/test_client_processes.py", _EXITS, "-k", "not torch")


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
    # This also builds what is not a test, such as the programs that the end-to-end tests drive.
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


def _python_tests(scratch: Path, what: str, environment: str, paths: Sequence[str] = ()) -> Counter[str]:
    say(f"Running {what}")
    report = scratch / f"pytest-{environment}.xml"
    return _total([report], python(["-m", "pytest", f"--junitxml={report}", *paths], environment))


def run_tests(frameworks: bool, soak: bool) -> int:
    build.build_programs()
    if soak:
        os.environ["OUTFEED_SOAK"] = "1"
    with tempfile.TemporaryDirectory(prefix="outfeed-test-") as folder:
        scratch = Path(folder)
        counts = _cpp_tests(scratch) + _python_tests(scratch, "the Python and end-to-end tests", "python", IN_PARALLEL)
        counts += _python_tests(scratch, "the Python client on the oldest libraries it supports", "oldest", _ON_OLDEST)
        counts += _python_tests(scratch, "the Python client on the newest Python", "newest", _ON_NEWEST)
        counts += _python_tests(scratch, "the tests of trainers and launchers", "trainers", _TRAINERS)
        chromium.install_if_missing()
        counts += _python_tests(scratch, "the dashboard in Chromium", "browser", ["tests/browser"])
        if frameworks:
            for environment, paths in _FRAMEWORKS.items():
                counts += _python_tests(scratch, f"the tests of heavy frameworks ('{environment}')", environment, paths)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0
