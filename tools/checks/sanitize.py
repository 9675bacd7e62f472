"""./run sanitize: the unit tests, and tests of the running programs, in the instrumented builds."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tools import build
from tools.python import IN_PARALLEL, python
from tools.sanitizers import ADDRESS, THREAD, Sanitizer
from tools.shell import say

BY_NAME = {sanitizer.name: sanitizer for sanitizer in (ADDRESS, THREAD)}

# The files of tests/e2e that work the programs hardest, and need no other program built.
_CONCURRENT = (
    "access backup client_evaluation client_queries decode limits metrics overviews retention "
    "server_ingest server_process tls watchdog_rules watchdog_stops watchdog_webhooks"
)
_WRITE_PATH = [f"tests/conformance/test_{name}.py" for name in ("answers", "delivery", "losses")]
_PARSING = "cli damage decode_cli decode_refusals export file_variants import_again import_events import_formats"
_END_TO_END = {ADDRESS.name: f"{_CONCURRENT} {_PARSING}", THREAD.name: _CONCURRENT}
# Of gRPC's own work, TSan would see the calls of memcpy and free, but not the atomics that order them.
_END_TO_END_OPTIONS = {ADDRESS.name: "", THREAD.name: "ignore_interceptors_accesses=1"}


def _unit_tests_pass(sanitizer: Sanitizer) -> bool:
    say(f"Building and running the C++ tests under the {sanitizer.name} sanitizer")
    options = ["--build_tests_only", "--keep_going", "--test_timeout=1800", "--test_summary=terse"]
    return build.bazel("test", ["//...", "//tests/sanitizers:planted_test", *options], sanitizer) == 0


def _end_to_end_tests_pass(sanitizer: Sanitizer) -> bool:
    """Reports go to files, since many tests kill their processes or expect them to fail."""
    programs = build.build_programs([*build.PROGRAMS, "//tests/e2e/programs:cpp_job"], sanitizer)
    files = _WRITE_PATH + [f"tests/e2e/test_{name}.py" for name in _END_TO_END[sanitizer.name].split()]
    with tempfile.TemporaryDirectory(prefix="outfeed-sanitizer-") as folder:
        options = f"log_path='{folder}/report':{_END_TO_END_OPTIONS[sanitizer.name]}"
        variables = {"OUTFEED_TEST_BIN": str(programs), **sanitizer.variables(options)}
        status = python(["-m", "pytest", "-q", *IN_PARALLEL, "tests/crash", *files], more_variables=variables)
        reports = sorted(Path(folder).iterdir())
        for report in reports:
            print(report.read_text(encoding="utf-8", errors="replace"))
    return status == 0 and not reports


def run_sanitizers(only: str | None, end_to_end: bool) -> int:
    failed = []
    for sanitizer in [BY_NAME[only]] if only else BY_NAME.values():
        if not _unit_tests_pass(sanitizer):
            failed.append(f"the unit tests ({sanitizer.name})")
        if end_to_end and not _end_to_end_tests_pass(sanitizer):
            failed.append(f"the end-to-end tests ({sanitizer.name})")
    say(f"Failed: {', '.join(failed)}" if failed else "The sanitizers found nothing")
    return 1 if failed else 0
