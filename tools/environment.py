"""Conda environments, made under the user's cache folder when first needed.

Each is described by tools/environments/NAME.txt: one conda-forge package a line, or "pip: REQUIREMENT".
Its folder is named by the hash of those lines, so that editing the file makes a new environment.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.cache import locked
from tools.shell import CACHE, ROOT, StepError, quiet_step

_RATTLER = "py-rattler==0.26.*"
# Container images often set the last, and each of the tests' many jobs would then compile the client again.
_NOT_INHERITED = ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Environment:
    prefix: Path

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / name

    def variables(self) -> dict[str, str]:
        """The process environment with this one activated."""
        variables = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        variables["PATH"] = f"{self.prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        variables["CONDA_PREFIX"] = str(self.prefix)
        variables["PYTHONNOUSERSITE"] = "1"
        return variables


def lines_of(name: str) -> list[str]:
    text = (ROOT / "tools" / "environments" / f"{name}.txt").read_text(encoding="utf-8")
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]


def ensure(name: str) -> Environment:
    """Returns the named environment, making it first if need be."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise StepError(f"Outfeed builds on x86-64 Linux, and this is {platform.machine()} {sys.platform}.")
    lines = lines_of(name)
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:10]
    environment = Environment(CACHE / "environments" / f"{name}-{digest}")
    complete = environment.prefix / ".complete"
    if complete.exists():
        return environment

    with locked(environment.prefix):  # An environment holds its own path, so it cannot be moved into place.
        if not complete.exists():
            shutil.rmtree(environment.prefix, ignore_errors=True)  # What an interrupted attempt left.
            install_conda(name, environment.prefix, [line for line in lines if not line.startswith("pip:")])
            if requirements := [line[4:].strip() for line in lines if line.startswith("pip:")]:
                pip: list[str | Path] = [environment.program("python"), "-m", "pip", "install", *requirements]
                quiet_step(f"Installing Python packages in the '{name}' environment", pip, environment.variables())
            complete.touch()
    return environment


@locked(CACHE / "packages")  # All environments are made from one store of unpacked packages.
def install_conda(name: str, prefix: Path, packages: list[str]) -> None:
    what = f"Installing the '{name}' environment in {prefix} (once)"
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer:
        quiet_step(
            what, [installer, "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages]
        )
        return
    with tempfile.TemporaryDirectory(prefix="outfeed-rattler-") as venv:
        python = Path(venv) / "bin" / "python"
        quiet_step("No conda installer found: making a throwaway venv for one", [sys.executable, "-m", "venv", venv])
        quiet_step("Installing py-rattler in it", [python, "-m", "pip", "install", _RATTLER])
        quiet_step(what, [python, ROOT / "tools" / "rattler_install.py", prefix, CACHE / "packages", *packages])
