"""What the environment says of this process: its place in the job, and where and how much it may keep."""

from __future__ import annotations

import multiprocessing
import os
import sys
from dataclasses import dataclass
from pathlib import Path

# The innermost launcher comes first: torchrun and mpirun are often started by SLURM.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
)
_PROCESS_NONCE = int.from_bytes(os.urandom(8), "little") | 1


def _number(*variables: str, below: int = 2**32) -> int | None:
    """The first of the variables that holds a whole number. Some launchers set -1 for "none"."""
    for variable in variables:
        text = os.environ.get(variable, "").strip()
        if text.isdecimal() and len(text) < 20 and int(text) < below:
            return int(text)
    return None


def rank_and_world_size() -> tuple[int, int]:
    """The world size is 0 if unknown."""
    # torch.multiprocessing.spawn sets no variable, and its ranks all inherit those of one SLURM task.
    distributed = sys.modules.get("torch.distributed")
    if _number("RANK") is None and distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for rank_variable, *size_variables in _RANK_VARIABLES:
        if (rank := _number(rank_variable)) is not None:
            size = _number(*size_variables) or 0
            return rank, size if size > rank else 0
    return 0, 0


def is_reimporting() -> bool:
    """Whether this is a spawned worker, running its parent's script again only to find its functions."""
    return bool(getattr(multiprocessing.current_process(), "_inheriting", False))


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _torchrun_id() -> str:
    launch = os.environ.get("TORCHELASTIC_RUN_ID", "")
    return "" if launch == "none" else launch


def process_nonce() -> int:
    """Tells launches apart if a script gives torchrun the same id each time. 0 under any other launcher."""
    return _PROCESS_NONCE if _torchrun_id() else 0


def launch_id() -> str:
    """What all ranks of this launch share and no other launch has, or "" if there is no such thing."""
    if not (launch := _torchrun_id()):
        job, step = _number("SLURM_JOB_ID"), _number("SLURM_STEP_ID")
        # A step of one task, or with a terminal, may be a shell in which the job is launched again and again.
        if job is None or step is None or (_number("SLURM_STEP_NUM_TASKS") or 1) == 1 or "SLURM_PTY_PORT" in os.environ:
            return ""
        launch = f"slurm-{job}-{step}"
    requeues = _number("SLURM_RESTART_COUNT")
    return f"{launch}-requeue{requeues}" if requeues else launch


def restart_count() -> int:
    return _number("TORCHELASTIC_RESTART_COUNT") or 0


def spool_root(chosen: str | os.PathLike[str] | None) -> Path:
    """Absolute, since the job may change its working directory."""
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    root = chosen or os.environ.get("OUTFEED_SPOOL_DIR") or state / "outfeed" / "spool"
    return Path(os.path.expanduser(root)).absolute()  # noqa: PTH111 (Path.expanduser raises if there is no home.)


@dataclass(frozen=True)
class Limits:
    memory_bytes: int
    spool_bytes: int

    @staticmethod
    def choose(memory_bytes: int | None, spool_bytes: int | None) -> Limits:
        return Limits(
            memory_bytes or _number("OUTFEED_MAX_MEMORY_BYTES", below=2**63) or 512 << 20,
            spool_bytes or _number("OUTFEED_MAX_SPOOL_BYTES", below=2**63) or 4 << 30,
        )
