"""Unpacks Debian packages into a folder. It needs apt's package lists, but not root, and installs nothing."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.shell import CACHE, say


def unpacked(*names: str) -> Path:
    """The folder, in the cache, that holds the files of these packages."""
    folder = CACHE / "debian" / "+".join(names)
    if folder.exists():
        return folder
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SystemExit(f"This needs the Debian packages {', '.join(names)}: unpack them into {folder} by hand.")
    say(f"Fetching the Debian packages {', '.join(names)} (once)")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        download = ["apt-get", "download", *names]
        fetch = subprocess.run(download, cwd=scratch, capture_output=True, text=True)
        if fetch.returncode != 0 and os.geteuid() == 0:  # A new container has no package lists.
            subprocess.run(["apt-get", "update"], capture_output=True)
            fetch = subprocess.run(download, cwd=scratch, capture_output=True, text=True)
        if fetch.returncode != 0:
            raise SystemExit(f"{fetch.stderr}Could not fetch {', '.join(names)}; try `apt-get update` first.")
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, Path(scratch) / "files"], check=True)
        (Path(scratch) / "files").rename(folder)
    return folder
