"""Unpacks Debian packages into a folder. It needs apt's package lists, but not root, and installs nothing."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.cache import locked, made_once
from tools.shell import CACHE, say


def unpacked(*names: str) -> Path:
    """The folder, in the cache, that holds the files of these packages."""
    folder = CACHE / "debian" / "+".join(names)

    def unpack(staged: Path) -> None:
        if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
            raise SystemExit(f"This needs the Debian packages {', '.join(names)}: unpack them into {folder} by hand.")
        with tempfile.TemporaryDirectory() as scratch:
            _download(names, scratch)
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, staged], check=True)

    return made_once(folder, unpack)


def _download(names: tuple[str, ...], folder: str) -> None:
    say(f"Fetching the Debian packages {', '.join(names)} (once)")
    download = ["apt-get", "download", *names]
    with locked(CACHE / "apt"):  # While one apt-get updates the lists, another fails rather than waits.
        fetch = subprocess.run(download, cwd=folder, capture_output=True, text=True)
        if fetch.returncode != 0 and os.geteuid() == 0:  # A new container has no package lists.
            subprocess.run(["apt-get", "update"], capture_output=True)
            fetch = subprocess.run(download, cwd=folder, capture_output=True, text=True)
    if fetch.returncode != 0:
        raise SystemExit(f"{fetch.stderr}Could not fetch {', '.join(names)}; try `apt-get update` first.")
