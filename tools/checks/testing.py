"""./run test: the C++, the Python and the dashboard's tests, counted together."""

from __future__ import annotations

import json
import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

from tools import build, chromium, environment, web
from tools.python import IN_PARALLEL, python
from tools.shell import say

_EXITS = "tests/e2e/test_client_endings.py::test_each_version_of_python_tells_how_it_exits"
# What pytest is given in each environment but "python", which has all the rest.
_SUITES = {
    # The Keras tests run in two environments, on the backends that each has.
    "trainers": ("tests/frameworks/trainers", "tests/frameworks/test_keras.py"),
    "browser": ("tests/browser",),
    "newest": ("client/python/tests/test_logging.py", "tests/e2e/test_client_processes.py", _EXITS, "-k", "not torch"),
    "oldest": (
        "client/python/tests/test_logging.py",
        "client/python/tests/test_summary.py",
        "client/python/tests/test_training_loop.py",
        "tests/e2e/test_client_queries.py",
        _EXITS,
    ),
}
_HEAVY_SUITES = {
    "frameworks": ("tests/frameworks", "--ignore=tests/frameworks/trainers", "--ignore=tests/frameworks/mindspore"),
    "mindspore": ("tests/frameworks/mindspore",),
}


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


def _python_tests(scratch: Path, suites: dict[str, tuple[str, ...]]) -> Counter[str]:
    """The suites run beside the main one and fill its waits. What they print comes after it."""

    def pytest(name: str, arguments: tuple[str, ...], output: IO[str] | None = None) -> Counter[str]:
        report = scratch / f"{name}.xml"
        own = [f"--junitxml={report}", f"--override-ini=cache_dir=.pytest_cache/{name}"]
        return _total([report], python(["-m", "pytest", *own, *arguments], name, output=output))

    def in_background(name: str) -> Counter[str]:
        with (scratch / f"{name}.log").open("w") as log:
            return pytest(name, suites[name], log)

    for name in ("python", *suites):
        environment.ensure(name)
    chromium.install_if_missing()
    say(f"Running the Python and end-to-end tests, and beside them those of the environments {', '.join(suites)}")
    with ThreadPoolExecutor(len(suites)) as pool:
        results = {name: pool.submit(in_background, name) for name in suites}
        counts = pytest("python", IN_PARALLEL)
        for name, result in results.items():
            say(f"The tests of the '{name}' environment")
            counts += result.result()
            print((scratch / f"{name}.log").read_text(encoding="utf-8", errors="replace"), end="", flush=True)
    return counts


def run_tests(frameworks: bool, soak: bool, dashboard: bool) -> int:
    if soak:
        os.environ["OUTFEED_SOAK"] = "1"
    with tempfile.TemporaryDirectory(prefix="outfeed-test-") as folder:
        scratch = Path(folder)
        counts = _total([scratch / "web.xml"], web.run_tests(scratch / "web.xml"))
        if not dashboard:
            build.build_programs()
            counts += _cpp_tests(scratch) + _python_tests(scratch, _SUITES | _HEAVY_SUITES if frameworks else _SUITES)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0
