"""The API as FileDescriptorSets.

The Python client's copy is committed so that installing it needs no compiler. The other is what has been promised:
the API, and the server's stored records, config file and webhook bodies.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

from tools import environment
from tools.shell import ROOT, call

PATH = ROOT / "client" / "python" / "src" / "outfeed" / "_api.binpb"
PROMISED = ROOT / "proto" / "promised.binpb"
# No code is generated from the server's own messages elsewhere, so only their encodings have to stay.
_RULES = {"outfeed": "FILE", "server": "WIRE_JSON"}


def compile_protos(folder: Path = ROOT / "proto") -> bytes:
    buf = environment.ensure("build").program("buf")
    return subprocess.check_output(
        [str(buf), "build", "--as-file-descriptor-set", "--exclude-source-info", "--output", "-"], cwd=folder
    )


def generate() -> None:
    PATH.write_bytes(compile_protos())


def promise() -> None:
    PROMISED.write_bytes(compile_protos(ROOT))


def is_current() -> bool:
    return PATH.exists() and PATH.read_bytes() == compile_protos()


def keeps_promises() -> bool:
    """Whether every program written against the promised API still works, and all that was stored can be read."""
    buf = environment.ensure("build").program("buf")
    with tempfile.NamedTemporaryFile(suffix=".binpb") as now:
        Path(now.name).write_bytes(compile_protos(ROOT))
        return not any(
            call([buf, "breaking", now.name, f"--against={PROMISED}", f"--path={path}", f"--config={_config(rules)}"])
            for path, rules in _RULES.items()
        )


def _config(rules: str) -> str:
    return json.dumps({"version": "v2", "breaking": {"use": [rules]}})
