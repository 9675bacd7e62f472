"""Credits the libraries that the tarball carries."""

from __future__ import annotations

import functools
import json
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tools import environment
from tools.cache import made_once
from tools.shell import CACHE

_COMPILED_IN = ("cli11", "cpp-httplib", "nlohmann_json", "rapidjson")

Package = dict[str, Any]


def _packages(prefix: Path) -> list[Package]:
    return [json.loads(record.read_text(encoding="utf-8")) for record in sorted(prefix.glob("conda-meta/*.json"))]


def _kept(package: Package) -> Path:
    return CACHE / "licences" / f"{package['name']}-{package['version']}"


def _keep_texts(prefix: Path, names: Collection[str]) -> None:
    """Most texts are not installed, but lie in the installer's cache, which may be cleaned at any time."""
    for package in _packages(prefix):
        unpacked = Path(package.get("extracted_package_dir") or prefix) / "info"
        if package["name"] in names and unpacked.is_dir() and not _kept(package).exists():
            texts = [text for text in unpacked.glob("licenses/**/*") if text.is_file()]
            texts += [prefix / name for name in package["files"] if name.startswith("share/licenses/")]
            made_once(_kept(package), functools.partial(_copy, texts))


def _copy(texts: Collection[Path], folder: Path) -> None:
    folder.mkdir()
    for text in texts:
        shutil.copy(text, folder)


def install(folder: Path, libraries: Collection[Path]) -> None:
    """Lists each package that gave a file or was compiled in, with the licence texts that came with it."""
    prefix = environment.ensure("build").prefix.resolve()
    shipped = {str(library.relative_to(prefix)) for library in libraries}
    packages = {
        package["name"]: package
        for package in _packages(prefix)
        if package["name"] in _COMPILED_IN or not shipped.isdisjoint(package["files"])
    }
    _keep_texts(prefix, packages)
    if missing := [
        f"{name}=={package['version']}" for name, package in packages.items() if not _kept(package).exists()
    ]:
        with tempfile.TemporaryDirectory(prefix="outfeed-licences-") as scratch:
            environment.install_conda("licences", Path(scratch, "environment"), missing)
            _keep_texts(Path(scratch, "environment"), packages)
    for name, package in packages.items():
        shutil.copytree(_kept(package), folder / name)
    lines = "".join(f"{name} {package['version']}: {package['license']}\n" for name, package in packages.items())
    (folder / "README").write_text(f"Outfeed ships with these libraries:\n\n{lines}", encoding="utf-8")
