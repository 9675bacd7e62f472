"""Debian's packages, for what conda-forge lacks."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.cache import locked, made_once
from tools.shell import CACHE, StepError, quiet_step


@locked(CACHE / "apt")  # While one apt-get updates the lists, another fails rather than waits.
def apt_get(what: str, *arguments: str, folder: str = "/") -> None:
    variables = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    if os.geteuid() == 0:  # A new container has no package lists.
        subprocess.run(["apt-get", "update"], capture_output=True)
    quiet_step(what, ["env", f"--chdir={folder}", "apt-get", *arguments], variables)


def unpacked(*names: str) -> Path:
    """The folder, in the cache, that holds the files of these packages. It needs apt's lists, but not root."""
    folder = CACHE / "debian" / "+".join(names)

    def unpack(staged: Path) -> None:
        if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
            raise StepError(f"This needs the Debian packages {', '.join(names)}: unpack them into {folder} by hand.")
        with tempfile.TemporaryDirectory() as scratch:
            apt_get(f"Fetching the Debian packages {', '.join(names)} (once)", "download", *names, folder=scratch)
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, staged], check=True)

    return made_once(folder, unpack)
