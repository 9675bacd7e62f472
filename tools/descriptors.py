"""The Python client's copy of the API: a FileDescriptorSet, committed so that installing it needs no compiler."""

from __future__ import annotations

import subprocess

from tools import environment
from tools.shell import ROOT

PATH = ROOT / "client" / "python" / "src" / "outfeed" / "_api.binpb"


def compile_protos() -> bytes:
    buf = environment.ensure("build").program("buf")
    return subprocess.check_output(
        [str(buf), "build", "--as-file-descriptor-set", "--exclude-source-info", "--output", "-"], cwd=ROOT / "proto"
    )


def generate() -> None:
    PATH.write_bytes(compile_protos())


def is_current() -> bool:
    return PATH.exists() and PATH.read_bytes() == compile_protos()
