"""C++ ranks under the real Open MPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.cpp_jobs import JOB


def test_each_mpirun_is_one_attempt_even_if_only_some_ranks_have_a_slurm_step(client, run_name):
    mpirun = shutil.which("mpirun", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    rank = r"""
        [ "$OMPI_COMM_WORLD_RANK" = 0 ] || export SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2
        printf 'log\t:x=%s\tstep=%s\n' "$OMPI_COMM_WORLD_RANK" "$2" | "$0" "$1"
    """
    launcher = [mpirun, "--allow-run-as-root", "--oversubscribe", "--host", "localhost:3", "-n", "3"]
    for step in ("0", "1"):
        subprocess.run([*launcher, "sh", "-c", rank, JOB, run_name, step], check=True, timeout=120)
    attempts = client.attempts(run_name)
    assert [(attempt.state, len(attempt.ranks)) for attempt in attempts] == [("finished", 3)] * 2
    assert client.history(run_name, "x").values.tolist() == [0, 1, 2] * 2
