"""The API as FileDescriptorSets.

The Python client's copy is committed so that installing it needs no compiler. The other is what has been promised.
"""

from __future__ import annotations

import subprocess

from tools import environment
from tools.shell import ROOT, call

PATH = ROOT / "client" / "python" / "src" / "outfeed" / "_api.binpb"
PROMISED = ROOT / "proto" / "promised.binpb"


def compile_protos() -> bytes:
    buf = environment.ensure("build").program("buf")
    return subprocess.check_output(
        [str(buf), "build", "--as-file-descriptor-set", "--exclude-source-info", "--output", "-"], cwd=ROOT / "proto"
    )


def generate() -> None:
    PATH.write_bytes(compile_protos())


def is_current() -> bool:
    return PATH.exists() and PATH.read_bytes() == compile_protos()


def keeps_promises() -> bool:
    """Whether every program written against the promised API still works."""
    return call([environment.ensure("build").program("buf"), "breaking", "proto", "--against", PROMISED]) == 0
