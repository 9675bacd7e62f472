"""How ./run takes its steps."""

import os
import subprocess
import sys

from tests.support.harness import ROOT

PREFETCH = """
import sys
from pathlib import Path
from tools.shell import prefetching, quiet_step

pipe, mark = map(Path, sys.argv[1:])
steps = pipe.read_text, lambda: quiet_step("Touching", ["touch", mark]), lambda: quiet_step("Failing", ["false"])
with prefetching("it", *steps):
    pipe.write_text("Opening a pipe waits for its other end.")
print(mark.exists())
"""


def test_prefetching_runs_beside_its_block_is_waited_for_and_says_nothing_of_its_steps(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [sys.executable, "-c", PREFETCH, tmp_path / "pipe", tmp_path / "mark"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "True\n")
    assert set(result.stderr.splitlines()) <= {"==> Preparing it in the background", "==> Waiting for it"}
