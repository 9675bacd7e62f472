"""Runs clang-tidy on the C++ files that have changed since they last passed."""

from __future__ import annotations

import functools
import hashlib
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tools import clang, environment, precompiled
from tools.shell import CACHE, CORES, ROOT, say

_SDK = "client/sdk/include"
_INCLUDE = re.compile(r'^\s*(?:#\s*include|import)\s+"([^"]+)"', re.MULTILINE)


@functools.cache
def _direct_includes(name: str) -> tuple[str, ...]:
    """The project's own files that a file includes. A generated header stands for its .proto."""
    found = []
    for included in _INCLUDE.findall((ROOT / name).read_text(encoding="utf-8")):
        source = re.sub(r"(\.grpc)?\.pb\.h$", ".proto", included)
        found += [path for path in (source, f"proto/{source}", f"{_SDK}/{source}") if (ROOT / path).is_file()]
    return tuple(found)


def _own_files(name: str) -> list[str]:
    """A file, and all of the project's that it includes."""
    files, unvisited = {name}, [name]
    while unvisited:
        new = set(_direct_includes(unvisited.pop())) - files
        files |= new
        unvisited += new
    return sorted(files)


def _fingerprint(name: str, command: Sequence[str]) -> str:
    digest = hashlib.sha256("\0".join(command).encode())
    for path in [".clang-tidy", *_own_files(name)]:
        digest.update(path.encode() + b"\0" + (ROOT / path).read_bytes())
    return digest.hexdigest()


def _compiler_flags() -> list[str]:
    prefix = environment.ensure("build").prefix
    system = [
        prefix / "include",
        prefix / "include" / "libbson-1.0",
        prefix / "include" / "libmongoc-1.0",
        "bazel-bin",
        "bazel-bin/proto",
    ]
    return [
        "-std=c++20",
        "-DNDEBUG",
        "-DCPPHTTPLIB_OPENSSL_SUPPORT",
        "-DSPDLOG_COMPILED_LIB",
        "-DSPDLOG_FMT_EXTERNAL",
        *clang.target_flags(),
        "-I.",
        f"-I{_SDK}",
        *clang.standard_library_flags(),
        *(f"-isystem{folder}" for folder in system),
    ]


def _precompiled_header(name: str, flags: Sequence[str]) -> list[str]:
    """For a file that would read most of it anyway. Any other is checked sooner without."""
    if name.endswith("_test.cc"):
        includes = precompiled.FOR_TESTS
    elif name.startswith(("client/", "server/")) or any(path.endswith(".proto") for path in _own_files(name)):
        includes = precompiled.FOR_SOURCES
    else:
        return []
    compiler = [str(environment.ensure("lint").program("clang")), "--no-default-config", "-fpch-instantiate-templates"]
    return ["-include-pch", f"{precompiled.header(includes, [*compiler, *flags])}.gch"]


def check(files: Sequence[str]) -> bool:
    """Whether the files pass. The headers generated from protos must have been built."""
    program = str(environment.ensure("lint").program("clang-tidy"))
    flags = _compiler_flags()
    passed = CACHE / "clang-tidy"
    passed.mkdir(parents=True, exist_ok=True)
    marks = {name: passed / _fingerprint(name, [program, *flags]) for name in files}
    changed = [name for name in files if not marks[name].exists()]
    say(f"clang-tidy: {len(changed)} of {len(files)} files have changed since they passed")

    def check_one(number: int, name: str) -> bool:
        command = [program, "--quiet", name, "--", *flags, *_precompiled_header(name, flags)]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            marks[name].touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        if number % 10 == 0:
            say(f"clang-tidy: {number} of {len(changed)}")
        return result.returncode == 0

    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(check_one, range(1, len(changed) + 1), changed))
    return all(results)
