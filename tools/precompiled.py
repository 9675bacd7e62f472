"""Precompiled headers. Reading Abseil, protobuf and the standard library is half the cost of a file."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from tools import environment
from tools.cache import made_once
from tools.shell import CACHE, quiet_step

FOLDER = CACHE / "precompiled"
_STANDARD = "algorithm atomic cmath deque filesystem functional map memory optional random set span thread variant"
_ABSEIL = (
    "container/flat_hash_map container/flat_hash_set functional/function_ref status/statusor strings/str_cat "
    "strings/str_format strings/str_join strings/str_split synchronization/mutex time/clock"
)
_PROTOBUF = "extension_set generated_message_reflection generated_message_tctable_decl map_field message"
FOR_SOURCES = (
    *_STANDARD.split(),
    *(f"absl/{name}.h" for name in _ABSEIL.split()),
    *(f"google/protobuf/{name}.h" for name in _PROTOBUF.split()),
)
FOR_TESTS = (*FOR_SOURCES, "gmock/gmock.h", "gtest/gtest.h")

_FOLDERS = "(^|/bin/)(client|formats|proto|server)/"
# The command's own folders are optimised less, as their BUILD files say.
_SOURCES = r".*\.cc$,-_test\.cc$,-/(cli|commands)\.joined\.cc$"
_TESTS = r".*_test\.cc$"
# GCC takes a precompiled header only if it was made with the same code options and macros as Bazel passes.
_AS_BAZEL = ("-std=c++20", "-fPIC", "-fstack-protector", "-fno-omit-frame-pointer", "-DNDEBUG")
_MACROS = ("-DNOMINMAX", "-DPROTOBUF_USE_DLLS", "-U_FORTIFY_SOURCE")
_FOR_GTEST = ("-DGTEST_HAS_PTHREAD=1", "-O0")


def header(includes: Sequence[str], command: Sequence[str], needed: bool = True) -> Path:
    """A header that has these includes; if it is needed, with the compiler's output beside it as NAME.gch."""
    text = "".join(f"#include <{name}>\n" for name in includes)
    folder = FOLDER / hashlib.sha256("\0".join([text, *command]).encode()).hexdigest()[:12]
    source = made_once(folder / "libraries.h", lambda staged: staged.write_text(text, encoding="utf-8"))

    def precompile(staged: Path) -> None:
        quiet_step("Precompiling headers (once)", [*command, "-xc++-header", source, "-o", staged])

    if needed:
        made_once(folder / "libraries.h.gch", precompile)
    return source


def _option(compiler: str, files: str, includes: Sequence[str], level: Sequence[str], needed: bool = True) -> str:
    libraries = f"-isystem{environment.ensure('build').prefix / 'include'}"
    path = header(includes, [compiler, *_AS_BAZEL, *_MACROS, *level, libraries], needed)
    return f"--per_file_copt={_FOLDERS}{files}@{','.join([*_MACROS, *level])},-Winvalid-pch,-include,{path}"


def bazel_options(compiler: str, with_tests: bool) -> list[str]:
    """With OUTFEED_UNOPTIMIZED=1 the server and the clients compile at -O0, which is about twice as quick."""
    level = ["-O0"] if os.environ.get("OUTFEED_UNOPTIMIZED") == "1" else ["-D_FORTIFY_SOURCE=1", "-O2"]
    # Tests are never optimised: they spend their time in the code under test.
    return [
        _option(compiler, _SOURCES, FOR_SOURCES, level),
        _option(compiler, _TESTS, FOR_TESTS, _FOR_GTEST, with_tests),
    ]


def clang_options(compiler: str, flags: Sequence[str]) -> list[str]:
    level = [*flags, "-fpch-instantiate-templates"]
    return [
        _option(compiler, _SOURCES, FOR_SOURCES, level),
        _option(compiler, _TESTS, FOR_TESTS, [*level, *_FOR_GTEST]),
    ]
