"""Lays out the C++ client: its headers, its library, and the files by which build systems find them."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from tools import environment
from tools.package import binaries
from tools.shell import ROOT

TARGET = "//client/sdk:liboutfeed.so.0"
LIBRARY = ROOT / "bazel-bin" / "client" / "sdk" / "liboutfeed.so.0"

_SOURCES = ROOT / "client" / "sdk"
_INCLUDE = re.compile(r'^#include "((?:client|outfeed|status|tensor|version)/[^"]+)"', re.MULTILINE)
_THIRD_PARTY_HEADERS = ("absl", "google/protobuf", "utf8_range.h", "utf8_validity.h")
# What the headers call directly, and so what a program must link too.
_INTERFACE_LIBRARIES = ("libabsl_", "libprotobuf", "libutf8_", "libstdc++")


def _copy_headers(include: Path) -> None:
    """Everything goes under outfeed/, so that no name of ours can clash with one of the program's."""

    def installed_name(name: str) -> str:
        return name if name.startswith("outfeed/") else f"outfeed/detail/{name}"

    unvisited = {f"outfeed/{header.name}": header for header in (_SOURCES / "include" / "outfeed").iterdir()}
    while unvisited:
        name, source = unvisited.popitem()
        if (target := include / installed_name(name)).exists():
            continue
        text = source.read_text(encoding="utf-8")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(_INCLUDE.sub(lambda found: f'#include "{installed_name(found[1])}"', text), encoding="utf-8")
        for included in _INCLUDE.findall(text):
            unvisited[included] = (ROOT / "bazel-bin" / "proto" if included.endswith(".pb.h") else ROOT) / included

    for name in _THIRD_PARTY_HEADERS:
        source, target = environment.ensure("build").prefix / "include" / name, include / "outfeed/third_party" / name
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("compiler", "*.proto"))
        else:
            shutil.copyfile(source, target)


def install(root: Path, version: str) -> None:
    libraries = root / "lib" / "outfeed"
    binaries.install(LIBRARY, libraries / LIBRARY.name, ".")
    needed = [name for name in binaries.loaded_libraries([LIBRARY]) if name.startswith(_INTERFACE_LIBRARIES)]
    # A linker script, so that -loutfeed alone is enough.
    (libraries / "liboutfeed.so").write_text(f"INPUT({LIBRARY.name} AS_NEEDED({' '.join(needed)}))\n", encoding="utf-8")
    _copy_headers(root / "include")
    for pattern, folder in (("*.pc", "pkgconfig"), ("*.cmake", "cmake/Outfeed")):
        (root / "lib" / folder).mkdir(parents=True)
        for template in _SOURCES.glob(pattern):
            text = template.read_text(encoding="utf-8").replace("@VERSION@", version)
            (root / "lib" / folder / template.name).write_text(text, encoding="utf-8")
