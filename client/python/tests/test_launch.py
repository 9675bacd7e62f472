from pathlib import Path

import pytest

from outfeed._logging import launch as _launch

SRUN = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "2", "SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 0, "")),
        ({"RANK": "2", "WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "abc"}, (2, 4, "abc")),
        ({"RANK": "2", "WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "none"}, (2, 4, "")),
        ({"RANK": "-1", "WORLD_SIZE": "many"}, (0, 0, "")),
        ({"RANK": "5", "WORLD_SIZE": "2"}, (5, 0, "")),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, (1, 2, "")),
        (SRUN, (3, 8, "slurm-77-2")),
        ({**SRUN, "SLURM_RESTART_COUNT": "1"}, (3, 8, "slurm-77-2-requeue1")),
        ({**SRUN, "SLURM_PTY_PORT": "4000"}, (3, 8, "")),
        ({**SRUN, "RANK": "12", "WORLD_SIZE": "64", "TORCHELASTIC_RUN_ID": "none"}, (12, 64, "slurm-77-2")),
        ({**SRUN, "OMPI_COMM_WORLD_RANK": "9", "OMPI_COMM_WORLD_SIZE": "16"}, (9, 16, "")),
        ({**SRUN, "PMI_RANK": "9", "PMI_SIZE": "16", "PMIX_NAMESPACE": "mpi@1"}, (9, 16, "mpi@1")),
        ({"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2", "SLURM_PROCID": "0"}, (1, 2, "")),
        ({"LOCAL_RANK": "1", "NODE_RANK": "2", "WORLD_SIZE": "6", "LOCAL_WORLD_SIZE": "2"}, (5, 6, "")),
        ({"LOCAL_RANK": "1", "NODE_RANK": "2", "WORLD_SIZE": "6"}, (0, 0, "")),
        ({"TORCHELASTIC_RUN_ID": "a" + "é" * 200}, (0, 0, "a" + "é" * 127)),
        ({"SLURM_JOB_ID": "77", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, (0, 4, "")),
    ],
)
def test_the_innermost_launcher_gives_rank_size_and_launch(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (*_launch.rank_and_world_size(), _launch.launch_id()) == expected


def test_the_spool_is_in_the_state_folder_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("OUTFEED_SPOOL_DIR", "/chosen")
    assert _launch.spool_root("relative") == Path.cwd() / "relative"
    assert _launch.spool_root(None) == Path("/chosen")
    monkeypatch.delenv("OUTFEED_SPOOL_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert _launch.spool_root(None) == Path("/state/outfeed/spool")
    monkeypatch.delenv("XDG_STATE_HOME")
    assert _launch.spool_root(None) == Path.home() / ".local/state/outfeed/spool"
