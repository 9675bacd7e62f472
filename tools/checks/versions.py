"""Compares the pinned toolchain and libraries with the newest that conda-forge has."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterable

from tools import environment
from tools.shell import say


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def newer_than(pin: str, versions: Iterable[str]) -> str | None:
    """The newest release that the pin keeps out, if any. A pin of 1.3 lets in 1.3.2."""
    releases = [version for version in versions if re.fullmatch(r"[\d.]+(post\d+)?", version)]
    newest = max(releases, key=_numbers, default=pin)
    pinned = _numbers(pin)
    return newest if _numbers(newest)[: len(pinned)] > pinned else None


def check_versions() -> int:
    micromamba = environment.ensure("versions").program("micromamba")
    behind = 0
    for name, _, pin in (line.partition("=") for line in environment.lines_of("build") if "=" in line):
        search = [str(micromamba), "search", "--json", "--override-channels", "--channel=conda-forge", name]
        packages = json.loads(subprocess.check_output(search))["result"]["pkgs"]
        if newest := newer_than(pin, (package["version"] for package in packages)):
            print(f"{name} is pinned to {pin}, and there is {newest}")
            behind += 1
    say(f"Pins in tools/environments/build.txt that are behind: {behind}")
    return int(behind > 0)
