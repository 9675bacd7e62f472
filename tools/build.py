"""Calls Bazel in its environment, and puts the programs in dist/bin."""

from __future__ import annotations

import filecmp
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import clang, environment, precompiled, web
from tools.sanitizers import Sanitizer
from tools.shell import CACHE, ROOT, StepError, call, say

BIN = ROOT / "dist" / "bin"
PROGRAMS = (
    "//server:outfeed-server",
    "//client/cli:outfeed",
    "//decoder/validate:ctc_model_validate",
)


def bazel(command: str, arguments: Sequence[str], sanitizer: Sanitizer | None = None) -> int:
    toolchain = environment.ensure("build")
    variables = toolchain.variables()
    # A fixed PATH keeps Bazel from detecting its toolchain again whenever the caller's differs.
    variables["PATH"] = f"{toolchain.prefix / 'bin'}:/usr/bin:/bin"
    variables["JAVA_HOME"] = str(toolchain.prefix / "lib" / "jvm")
    for name, tool in (("CC", "gcc"), ("AR", "ar"), ("LD", "ld"), ("NM", "nm"), ("STRIP", "strip")):
        variables[name] = str(toolchain.program(f"{clang.TRIPLE}-{tool}"))
    if sanitizer:
        variables["CC"] = str(clang.compiler())
    options = []
    if command in ("build", "test", "run"):
        options.append(f"--disk_cache={CACHE / 'bazel'}")
        with_tests = not set(arguments) <= set(PROGRAMS)
        options += sanitizer.bazel_options() if sanitizer else precompiled.bazel_options(variables["CC"], with_tests)
        if not sys.stderr.isatty():
            options += ["--show_progress_rate_limit=20", "--show_result=0"]
    if command in ("build", "test", "run", "coverage"):
        web.bundle()  # After the headers, since it may be under way in the background.
    return call([toolchain.program("bazel"), command, *options, *arguments], variables)


def build(targets: Sequence[str], sanitizer: Sanitizer | None = None) -> None:
    if bazel("build", targets, sanitizer) != 0:
        raise StepError("The build failed; the compiler's messages are above.")


def build_programs(targets: Sequence[str] = PROGRAMS, sanitizer: Sanitizer | None = None) -> Path:
    """Returns the folder that they are in."""
    environment.ensure("build")
    say("Building the programs (several minutes the first time, seconds after that)")
    build(targets, sanitizer)
    folder, outputs = BIN, ROOT / "bazel-bin"
    if sanitizer:
        folder, outputs = BIN.with_name(sanitizer.name), BIN.with_name(f"{sanitizer.name}-bin")
    folder.mkdir(parents=True, exist_ok=True)
    for target in targets:
        package, name = target[2:].split(":")
        built, installed = outputs / package / name, folder / name
        if installed.exists() and filecmp.cmp(built, installed, shallow=False):
            continue
        # Renamed into place, since the old file may be running.
        staged = folder / f".{name}.{os.getpid()}"
        shutil.copyfile(built, staged)
        staged.chmod(0o755)
        staged.replace(installed)
    return folder
