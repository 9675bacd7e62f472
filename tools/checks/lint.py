"""./run lint: every formatter, linter and type checker."""

from __future__ import annotations

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import build, descriptors, environment, web
from tools.cache import locked
from tools.checks import clang_tidy
from tools.python import python
from tools.shell import CACHE, call, say, source_files

# Bazel 7 has these rules built in, and the repository that buildifier would load them from is a download.
_BUILT_IN = ("binary", "info", "library", "test", "toolchain", "toolchain-suite")
_NATIVE_RULES = ",".join(f"-native-cc-{rule}" for rule in _BUILT_IN)
_MOST_SOURCES = 20
_UNIT_TEST = re.compile(r"test_.*\.py|.*_test\.cc|.*\.test\.ts")


def _is_test(name: str) -> bool:
    path = Path(name)
    return "tests" in path.parts or path.name == "conftest.py"


def crowded_folders(sources: Sequence[str]) -> list[str]:
    counts = Counter(path.parent for path in map(Path, sources) if not _UNIT_TEST.fullmatch(path.name))
    return [f"{folder} has {count}" for folder, count in counts.items() if count > _MOST_SOURCES]


def _checks(paths: Sequence[str], fix: bool, tidy: bool) -> Iterator[tuple[str, bool]]:
    """Runs each check, and yields its name and whether it passed."""
    toolchain, linters = environment.ensure("build"), environment.ensure("lint")

    def files(*patterns: str) -> list[str]:
        return [name for name in source_files(*patterns) if not paths or name.startswith(tuple(paths))]

    def passes(command: Sequence[str | Path], names: Sequence[str]) -> bool:
        return not names or call([*command, *names]) == 0

    crowded = crowded_folders(files("*.cc", "*.py", "*.ts", "*.tsx", "*.css", "*.proto", "*.bzl", "*.sh"))
    yield f"at most {_MOST_SOURCES} source files in a folder ({', '.join(crowded)})", not crowded

    mode = ["-i"] if fix else ["--dry-run", "--Werror"]
    yield "clang-format", passes([linters.program("clang-format"), *mode], files("*.cc", "*.h"))

    mode = ["-mode=fix", "-lint=fix"] if fix else ["-mode=check", "-lint=warn"]
    buildifier = [str(toolchain.program("buildifier")), *mode, f"-warnings={_NATIVE_RULES}"]
    yield "buildifier", passes(buildifier, files("*BUILD", "*.bzl", "*WORKSPACE"))

    buf, protos = toolchain.program("buf"), [f"--path={name}" for name in files("*.proto")]
    yield "buf format", passes([buf, "format", *(["--write"] if fix else ["--diff", "--exit-code"])], protos)
    yield "buf lint", passes([buf, "lint"], protos)
    if protos:
        yield "the Python client's descriptors (./run generate writes them)", descriptors.is_current()
        yield "buf breaking", descriptors.keeps_promises()

    ruff, scripts = linters.program("ruff"), files("*.py", "run")
    yield "ruff check", passes([ruff, "check", "--quiet", *(["--fix"] if fix else [])], scripts)
    yield "ruff format", passes([ruff, "format", "--quiet", *([] if fix else ["--diff"])], scripts)
    sources = [name for name in scripts if not _is_test(name)]
    yield "shellcheck", passes([linters.program("shellcheck")], files("*.sh", ".ci/run"))

    # The dashboard's linters are slow and take one core, so they run beside the last two and print afterwards.
    pages = files("*.ts", "*.tsx", "server/web/*.css", "server/web/*.html", "server/web/*.js")
    with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor(1) as pool:
        dashboard = pool.submit(lambda: list(web.checks(pages, fix, log)))
        with locked(cache := CACHE / "mypy"):  # Shared, or each new checkout would read all of PyTorch again.
            yield "mypy", not sources or python(["-m", "mypy", f"--cache-dir={cache}", *sources]) == 0
        if tidy and files("*.cc"):
            build.build(["--build_tag_filters=generated", "//..."])
            yield "clang-tidy", clang_tidy.check(files("*.cc"))
        yield from dashboard.result()
        log.seek(0)
        print(log.read(), end="", flush=True)


def run_linters(paths: Sequence[str], fix: bool, tidy: bool) -> int:
    say("Linting")
    failed = [name for name, passed in _checks(paths, fix, tidy) if not passed]
    say(f"Lint failed: {', '.join(failed)}" if failed else "Lint passed")
    return 1 if failed else 0
