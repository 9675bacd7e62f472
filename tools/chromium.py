"""Finds the browser that the dashboard is tested in. conda-forge has none, so it is the system's."""

from __future__ import annotations

import os
import shutil

from tools.debian import apt_get

HOW_TO_GET = "install Chromium or Chrome (on Debian: apt-get install chromium), or name one in OUTFEED_CHROMIUM"
_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find() -> str | None:
    named = os.environ.get("OUTFEED_CHROMIUM")
    return next(filter(None, map(shutil.which, [named] if named else _NAMES)), None)


def install_if_missing() -> None:
    """Only as root on Debian, as in a container. Elsewhere the system's packages are its owner's business."""
    if find() is None and os.geteuid() == 0 and shutil.which("apt-get"):
        packages = ("chromium", "fonts-dejavu-core")
        apt_get("Installing Chromium (once)", "install", "--yes", "--no-install-recommends", *packages)
