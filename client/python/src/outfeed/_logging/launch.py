"""What the environment says of this process: its place in the job, and where and how much it may keep."""

from __future__ import annotations

import multiprocessing
import os
from dataclasses import dataclass
from pathlib import Path

from outfeed._base.text import valid_text
from outfeed._logging import process_group
from outfeed._spool.outbox import Limits

MAX_LAUNCH_ID_BYTES = 256

_nonces: dict[int, int] = {}  # By process id, since a fork copies it.


@dataclass(frozen=True)
class Place:
    """As docs/spool.md gives it. The world size is 0 if unknown."""

    rank: int = 0
    world_size: int = 0
    local_rank: int | None = None
    alone_on_host: bool = False


def _number(*variables: str, below: int = 2**32) -> int | None:
    """The first of the variables that holds a whole number. Some launchers set -1 for "none"."""
    for variable in variables:
        text = os.environ.get(variable, "").strip()
        if text.isdecimal() and len(text) < 20 and int(text) < below:
            return int(text)
    return None


def _lightning_rank() -> int | None:
    node, local_rank, per_node = _number("NODE_RANK"), _number("LOCAL_RANK"), _number("LOCAL_WORLD_SIZE")
    if node is None or local_rank is None or not _number("WORLD_SIZE") or (node and not per_node):
        return None
    return node * (per_node or 0) + local_rank


def launcher_place() -> Place:
    """The innermost launcher comes first: torchrun and mpirun are often started by SLURM."""
    if (rank := _number("RANK")) is not None or (rank := _lightning_rank()) is not None:
        size, local_rank = _number("WORLD_SIZE"), _number("LOCAL_RANK")
        alone = _number("LOCAL_WORLD_SIZE", "LOCAL_SIZE") == 1
    elif (rank := _number("OMPI_COMM_WORLD_RANK")) is not None:
        size, local_rank = _number("OMPI_COMM_WORLD_SIZE"), _number("OMPI_COMM_WORLD_LOCAL_RANK")
        alone = _number("OMPI_COMM_WORLD_LOCAL_SIZE") == 1
    elif (rank := _number("PMI_RANK")) is not None:
        size, local_rank = _number("PMI_SIZE"), _number("MPI_LOCALRANKID", "SLURM_LOCALID")
        alone = _number("MPI_LOCALNRANKS") == 1
    elif (rank := _number("SLURM_PROCID")) is not None:
        size, local_rank = _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"), _number("SLURM_LOCALID")
        alone = size is not None and size == _number("SLURM_STEP_NUM_NODES")
    else:
        return Place()
    return Place(rank, size if size and size > rank else 0, local_rank, alone)


def rank_and_world_size() -> tuple[int, int]:
    """A process group comes first: torch.multiprocessing.spawn sets no variable, and its ranks inherit their node's."""
    place = launcher_place()
    return process_group.place(inherited=True) or (place.rank, place.world_size)


def is_reimporting() -> bool:
    """Whether this is a spawned worker, running its parent's script again only to find its functions."""
    return bool(getattr(multiprocessing.current_process(), "_inheriting", False))


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def process_nonce() -> int:
    """Tells launches apart that have the same id, or none."""
    return _nonces.setdefault(os.getpid(), int.from_bytes(os.urandom(8), "little") | 1)


def launch_id() -> str:
    """What all ranks of this launch share, or "" if there is no such thing."""
    return valid_text(_launchers_id(), MAX_LAUNCH_ID_BYTES)


def _launchers_id() -> str:
    if (launch := os.environ.get("TORCHELASTIC_RUN_ID", "")) in ("", "none"):
        if _number("OMPI_COMM_WORLD_RANK", "PMI_RANK") is not None:
            return os.environ.get("PMIX_NAMESPACE", "")  # Under mpirun, only the far nodes have a SLURM step.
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


def limits(memory_bytes: int | None, spool_bytes: int | None) -> Limits:
    return Limits(
        memory_bytes or _number("OUTFEED_MAX_MEMORY_BYTES", below=2**63) or 512 << 20,
        spool_bytes or _number("OUTFEED_MAX_SPOOL_BYTES", below=2**63) or 4 << 30,
    )
