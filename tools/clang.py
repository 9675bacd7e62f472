"""Makes clang compile against the standard library and the headers that GCC uses."""

from __future__ import annotations

import hashlib
import shlex
from pathlib import Path

from tools import environment, precompiled
from tools.cache import made_once
from tools.shell import CACHE

TRIPLE = "x86_64-conda-linux-gnu"


def _gcc_folder() -> Path:
    return next((environment.ensure("build").prefix / "lib" / "gcc" / TRIPLE).iterdir())


def target_flags() -> list[str]:
    sysroot = environment.ensure("build").prefix / TRIPLE / "sysroot"
    return [f"--target={TRIPLE}", f"--gcc-install-dir={_gcc_folder()}", f"--sysroot={sysroot}"]


def standard_library_flags() -> list[str]:
    headers = _gcc_folder() / "include" / "c++"
    return [f"-isystem{headers}", f"-isystem{headers / TRIPLE}"]


def compiler() -> Path:
    """A script that stands for the sanitizers' clang with those flags, since Bazel takes only a path."""
    clang = environment.ensure("sanitizers").program("clang")
    # From version 18 on, clang names some templates otherwise than GCC, which built the libraries, does.
    words = [str(clang), "--no-default-config", "-Qunused-arguments", "-fclang-abi-compat=17"]
    words += [*target_flags(), *standard_library_flags()]
    # Bazel takes what is in a compiler's own folders as declared, and clang lists all that a precompiled header read.
    words += [f"-idirafter{folder}" for folder in (environment.ensure("build").prefix / "include", precompiled.FOLDER)]
    text = f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'

    def write(staged: Path) -> None:
        staged.write_text(text, encoding="utf-8")
        staged.chmod(0o755)

    return made_once(CACHE / "compilers" / hashlib.sha256(text.encode()).hexdigest()[:12] / "clang", write)
