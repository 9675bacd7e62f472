"""Who a writer is, and who it becomes in a child process or at another rank."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outfeed._base.api import WRITER_KIND, messages, optional
from outfeed._base.arguments import check_integer
from outfeed._base.text import valid_text
from outfeed._logging import launch
from outfeed._logging.values import take_number
from outfeed._spool.outbox import Limits
from outfeed._transport.addresses import host_name

_MAX_RANK = (1 << 20) - 1


def check_run_name(name: str) -> None:
    project, _, rest = name.partition("/") if isinstance(name, str) else ("", "", "")
    if not (project and rest):
        raise ValueError(f'the run is named {name!r}; name it "project/name", such as "speech/baseline"')
    if name != valid_text(name) or len(name.encode()) > 512 or any(c < " " or "\x7f" <= c <= "\x9f" for c in name):
        raise ValueError(f"the run is named {name[:100]!r}; use at most 512 bytes of text without control characters")


def first_identity(name: str, kind: str, rank: Any, world_size: Any, attempt_id: Any, resume_step: Any) -> Any:
    """From the arguments of `Run`, and for those that are None from the launcher. Raises ValueError for a wrong one."""
    check_run_name(name)
    if launch.is_reimporting():  # Or else each worker would count as a restart of the job.
        kind = "side_job"
    found_rank, found_size = launch.rank_and_world_size()
    rank = found_rank if rank is None else check_integer(take_number(rank), "rank", lowest=0)
    if rank > _MAX_RANK and rank != found_rank:
        raise ValueError(f"rank is {rank}, and the limit is {_MAX_RANK}")
    if world_size is None:
        world_size = found_size if rank < found_size else 0
    elif rank >= (world_size := check_integer(take_number(world_size), "world_size", lowest=0)):
        raise ValueError(f"rank is {rank}, but must be below world_size, which is {world_size}")
    launch_id = launch.launch_id() if attempt_id is None else valid_text(str(attempt_id))
    if (size := len(launch_id.encode())) > launch.MAX_LAUNCH_ID_BYTES:
        raise ValueError(f"attempt_id has {size} bytes; use at most {launch.MAX_LAUNCH_ID_BYTES}")
    return _new_identity(
        run=name,
        kind=WRITER_KIND.numbers[kind],
        rank=rank,
        world_size=world_size,
        launch_id=launch_id,
        restart_count=launch.restart_count() if launch_id else 0,
        process_nonce=launch.process_nonce() if attempt_id is None else 0,
        resume_step=None if resume_step is None else check_integer(take_number(resume_step), "resume_step"),
    )


def _new_identity(**fields: Any) -> Any:
    """A Writer message for this process, starting now."""
    own = {"id": os.urandom(16).hex(), "start_time_us": time.time_ns() // 1000, "host": host_name(), "pid": os.getpid()}
    return messages.Writer(**fields, **own)


@dataclass(frozen=True)
class WriterSettings:
    """All that another process needs in order to join in. The token is not part of it, since it may be pickled."""

    identity: Any  # A Writer message, which nothing changes.
    server: str
    server_is_named: bool  # By the user, who thereby trusts it.
    spool_root: Path
    limits: Limits
    # Where the rank runs that delivers its children's spools.
    family_host: str
    family_pid: int
    # The kind of writer that it becomes at its place in a process group. With none, it stays as it is.
    kind_in_group: str | None = None
    system_seconds: float | None = None

    def for_child(self) -> WriterSettings:
        parent = self.identity
        is_side_job = parent.kind == WRITER_KIND.numbers["side_job"]
        identity = _new_identity(
            **_launch_of(parent),
            kind=parent.kind if is_side_job else WRITER_KIND.numbers["child"],
            rank=parent.rank,
            world_size=parent.world_size,
            process_nonce=parent.process_nonce,
            parent_id=parent.parent_id or parent.id,
            parent_start_time_us=parent.parent_start_time_us or parent.start_time_us,
        )
        return replace(self, identity=identity)

    def in_group(self, rank: int, world_size: int) -> WriterSettings | None:
        """None if it stays as it is. A group of one says nothing of a process's place in its job."""
        before = self.identity
        if self.kind_in_group is None or world_size == 1:
            return None
        kind = WRITER_KIND.numbers[self.kind_in_group]
        if (before.kind, before.rank, before.world_size) == (kind, rank, world_size):
            return None
        nonce = before.process_nonce and launch.process_nonce()
        identity = _new_identity(**_launch_of(before), kind=kind, rank=rank, world_size=world_size, process_nonce=nonce)
        return replace(self, identity=identity, family_host=host_name(), family_pid=os.getpid())

    def as_spawner(self) -> WriterSettings:
        """An opening that claims nothing, which the server takes for a side job unless it trains."""
        before = self.identity
        place = {name: getattr(before, name) for name in ("kind", "rank", "world_size", "process_nonce")}
        return replace(self, identity=_new_identity(**{**_launch_of(before), "resume_step": None}, **place))


def _launch_of(writer: Any) -> dict[str, Any]:
    return {
        "run": writer.run,
        "launch_id": writer.launch_id,
        "restart_count": writer.restart_count,
        "resume_step": optional(writer, "resume_step"),
    }
