"""./run bench: each benchmark is a module tests/bench/NAME_bench.py.

A module may assign two literals at its top level: TARGETS, the Bazel targets that it needs built, and
ENVIRONMENT, the name of the environment that holds its peers (by default "python").
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tools import build
from tools.python import python
from tools.shell import ROOT, StepError, say


def _settings(module: Path) -> dict[str, Any]:
    # Read, not imported: the module's imports exist only in its own environment.
    return {
        target.id: ast.literal_eval(statement.value)
        for statement in ast.parse(module.read_text(encoding="utf-8")).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name) and target.id in ("TARGETS", "ENVIRONMENT")
    }


def run_benchmarks(name: str | None, arguments: Sequence[str]) -> int:
    modules = {path.stem[: -len("_bench")]: path for path in sorted((ROOT / "tests" / "bench").glob("*_bench.py"))}
    if name is not None and name not in modules:
        raise StepError(f"There is no benchmark '{name}'. Choose from: {', '.join(modules)}.")
    build.build_programs()
    status = 0
    for chosen in [name] if name else modules:
        settings = _settings(modules[chosen])
        if settings.get("TARGETS"):
            build.build(settings["TARGETS"])
        say(f"Benchmark '{chosen}' (keep the machine otherwise idle)")
        status |= python(["-m", f"tests.bench.{chosen}_bench", *arguments], settings.get("ENVIRONMENT", "python"))
    return 1 if status else 0
