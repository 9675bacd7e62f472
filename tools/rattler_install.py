"""Makes a conda environment with py-rattler, for machines that have no conda installer.

Usage: rattler_install.py PREFIX PACKAGE_CACHE SPEC...
"""

from __future__ import annotations

import asyncio
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, package_cache: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, cache_dir=package_cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
