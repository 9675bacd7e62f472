"""Calls Bazel in its environment, and puts the programs in dist/bin."""

from __future__ import annotations

import filecmp
import os
import shutil
import sys
from collections.abc import Sequence

from tools import environment, precompiled, web
from tools.shell import CACHE, ROOT, StepError, call, say

BIN = ROOT / "dist" / "bin"
PROGRAMS = (
    "//server:outfeed-server",
    "//client/cli:outfeed",
    "//decoder/validate:ctc_model_validate",
)
_TRIPLE = "x86_64-conda-linux-gnu"


def bazel(command: str, arguments: Sequence[str]) -> int:
    toolchain = environment.ensure("build")
    variables = toolchain.variables()
    # A fixed PATH keeps Bazel from detecting its toolchain again whenever the caller's differs.
    variables["PATH"] = f"{toolchain.prefix / 'bin'}:/usr/bin:/bin"
    variables["JAVA_HOME"] = str(toolchain.prefix / "lib" / "jvm")
    for name, tool in (("CC", "gcc"), ("AR", "ar"), ("LD", "ld"), ("NM", "nm"), ("STRIP", "strip")):
        variables[name] = str(toolchain.program(f"{_TRIPLE}-{tool}"))
    options = []
    if command in ("build", "test", "run", "coverage"):
        web.bundle()
    if command in ("build", "test", "run"):
        options.append(f"--disk_cache={CACHE / 'bazel'}")
        options += precompiled.bazel_options(variables["CC"])
        if not sys.stderr.isatty():
            options += ["--show_progress_rate_limit=20", "--show_result=0"]
    return call([toolchain.program("bazel"), command, *options, *arguments], variables)


def build(targets: Sequence[str]) -> None:
    if bazel("build", targets) != 0:
        raise StepError("The build failed; the compiler's messages are above.")


def build_programs() -> None:
    environment.ensure("build")
    say("Building the programs (several minutes the first time, seconds after that)")
    build(PROGRAMS)
    BIN.mkdir(parents=True, exist_ok=True)
    for target in PROGRAMS:
        package, name = target[2:].split(":")
        built, installed = ROOT / "bazel-bin" / package / name, BIN / name
        if installed.exists() and filecmp.cmp(built, installed, shallow=False):
            continue
        # Renamed into place, since the old file may be running.
        staged = BIN / f".{name}.{os.getpid()}"
        shutil.copyfile(built, staged)
        staged.chmod(0o755)
        staged.replace(installed)
