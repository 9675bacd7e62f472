"""Runs Python with the client of this checkout importable and the built programs on PATH."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tools import environment
from tools.build import BIN
from tools.shell import CORES, ROOT, call

# For pytest. One more worker than cores, since most tests spend some of their time waiting for another process.
IN_PARALLEL = (f"--numprocesses={min(CORES + 1, 8)}", "--dist=loadgroup")


def python(
    arguments: Sequence[str | Path],
    environment_name: str = "python",
    more_variables: Mapping[str, str] | None = None,
    output: IO[str] | None = None,
) -> int:
    chosen = environment.ensure(environment_name)
    variables = {**chosen.variables(), **(more_variables or {})}
    variables["PYTHONPATH"] = os.pathsep.join([str(ROOT / "client" / "python" / "src"), str(ROOT)])
    variables["PATH"] = f"{variables.get('OUTFEED_TEST_BIN', BIN)}{os.pathsep}{variables['PATH']}"
    return call([chosen.program("python"), *arguments], variables, output)
