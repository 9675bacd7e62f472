"""Copies programs and the libraries that they load, so that they run anywhere without the build environment."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from tools import clang, environment

_LOADED = re.compile(r"^\s*(\S+) => (/\S.*) \(0x", re.MULTILINE)


def loaded_libraries(files: Iterable[Path]) -> dict[str, Path]:
    """The build environment's libraries that these files need, by the name they are loaded under."""
    prefix = environment.ensure("build").prefix.resolve()
    listing = subprocess.check_output(["ldd", *map(str, files)], text=True, env={"PATH": "/usr/bin:/bin"})
    found = {name: Path(path).resolve() for name, path in _LOADED.findall(listing)}
    return {name: path for name, path in sorted(found.items()) if path.is_relative_to(prefix)}


def _without_prefix(content: bytes, prefix: Path) -> bytes:
    """Libraries look for certificates and settings under the prefix they were installed in. Point them at /etc."""

    def moved(match: re.Match[bytes]) -> bytes:
        text = match[0].replace(bytes(prefix / "ssl"), b"/etc/ssl").replace(bytes(prefix), b"/usr")
        return text.ljust(len(match[0]), b"\0")

    return re.sub(re.escape(bytes(prefix)) + rb"[^\0]*", moved, content)


def install(source: Path, target: Path, library_path: str) -> None:
    """`library_path` is where the copy finds its libraries, relative to its own folder."""
    toolchain = environment.ensure("build")
    target.parent.mkdir(parents=True, exist_ok=True)
    strip = toolchain.program(f"{clang.TRIPLE}-strip")
    subprocess.run([strip, "--strip-debug", "-o", target, source], check=True)
    target.chmod(0o755)
    patchelf = environment.ensure("package").program("patchelf")
    subprocess.run([patchelf, "--force-rpath", "--set-rpath", f"$ORIGIN/{library_path}", target], check=True)
    target.write_bytes(_without_prefix(target.read_bytes(), toolchain.prefix))
