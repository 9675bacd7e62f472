"""Runs Python with the client of this checkout importable and the built programs on PATH."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tools import environment
from tools.build import BIN
from tools.shell import ROOT, call


def python(arguments: Sequence[str | Path], environment_name: str = "python") -> int:
    chosen = environment.ensure(environment_name)
    variables = chosen.variables()
    variables["PYTHONPATH"] = os.pathsep.join([str(ROOT / "client" / "python" / "src"), str(ROOT)])
    variables["PATH"] = f"{BIN}{os.pathsep}{variables['PATH']}"
    return call([chosen.program("python"), *arguments], variables)
