"""Puts the tarball and the wheel together."""

from __future__ import annotations

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from tools import build, environment
from tools.package import binaries, licences, sdk
from tools.shell import ROOT, quiet_step, say

_CLIENT = ROOT / "client" / "python"


def _version() -> str:
    text = (_CLIENT / "src" / "outfeed" / "_version.py").read_text(encoding="utf-8")
    return str(re.findall(r'__version__ = "(.+)"', text)[0])


def _lay_out(root: Path) -> None:
    programs = [build.BIN / target.rpartition(":")[2] for target in build.PROGRAMS]
    for program in programs:
        binaries.install(program, root / "bin" / program.name, "../lib/outfeed")
    libraries = binaries.loaded_libraries([*programs, sdk.LIBRARY])
    for name, library in libraries.items():
        binaries.install(library, root / "lib" / "outfeed" / name, ".")
    sdk.install(root, _version())

    share = root / "share" / "outfeed"
    licences.install(share / "licenses", libraries.values())
    for folder in ("deploy", "docs"):
        shutil.copytree(ROOT / folder, share / folder)
    shutil.copytree(ROOT / "proto" / "outfeed", share / "proto" / "outfeed")
    for name in ("LICENSE", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / name, share)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def make_tarball(output: Path) -> Path:
    """The programs and the client's library must have been built."""
    name = f"outfeed-{_version()}"
    output.mkdir(parents=True, exist_ok=True)
    tarball = output / f"{name}-linux-x86_64.tar.gz"
    with tempfile.TemporaryDirectory(prefix=".package-", dir=output) as scratch:
        _lay_out(Path(scratch, name))
        with tarfile.open(Path(scratch, tarball.name), "w:gz", compresslevel=6) as archive:
            archive.add(Path(scratch, name), name, filter=_anonymous)
        Path(scratch, tarball.name).replace(tarball)
    return tarball


def make_wheel(output: Path) -> Path:
    python = environment.ensure("python")
    with tempfile.TemporaryDirectory(prefix="outfeed-wheel-") as scratch:
        # From a copy, since setuptools would take along the stale files of an earlier build.
        source = shutil.copytree(_CLIENT, Path(scratch, "client"), ignore=shutil.ignore_patterns("build", "*.egg-info"))
        shutil.copy(ROOT / "LICENSE", source)
        arguments = ["-m", "build", "--wheel", "--outdir", str(output), str(source)]
        quiet_step("Building the wheel", [python.program("python"), *arguments], python.variables())
    return output / f"outfeed-{_version()}-py3-none-any.whl"


def package() -> int:
    build.build_programs()
    build.build([sdk.TARGET])
    say("Making the tarball")
    for made in (make_tarball(ROOT / "dist"), make_wheel(ROOT / "dist")):
        say(f"{made} ({made.stat().st_size / 2**20:.1f} MiB)")
    return 0
