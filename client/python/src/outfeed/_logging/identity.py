"""Who a writer is, and who it becomes in a child process or at another rank."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outfeed._base.api import WRITER_KIND, messages, optional
from outfeed._logging import launch
from outfeed._spool.outbox import Limits
from outfeed._transport.addresses import host_name


def new_identity(**fields: Any) -> bytes:
    """A serialised Writer message for this process, starting now."""
    own = {"id": os.urandom(16).hex(), "start_time_us": time.time_ns() // 1000, "host": host_name(), "pid": os.getpid()}
    return bytes(messages.Writer(**fields, **own).SerializeToString())


@dataclass(frozen=True)
class Settings:
    """All that another process needs in order to join in. The token is not part of it, since it may be pickled."""

    identity: bytes
    server: str
    spool_root: Path
    limits: Limits
    # Where the rank runs that delivers its children's spools.
    family_host: str
    family_pid: int
    # The kind of writer that it becomes at its place in a process group. With none, it stays as it is.
    kind_in_group: str | None = None
    system_seconds: float | None = None

    def for_child(self) -> Settings:
        parent = messages.Writer.FromString(self.identity)
        is_side_job = parent.kind == WRITER_KIND.numbers["side_job"]
        identity = new_identity(
            **_launch_of(parent),
            kind=parent.kind if is_side_job else WRITER_KIND.numbers["child"],
            rank=parent.rank,
            world_size=parent.world_size,
            process_nonce=parent.process_nonce,
            parent_id=parent.parent_id or parent.id,
            parent_start_time_us=parent.parent_start_time_us or parent.start_time_us,
        )
        return replace(self, identity=identity)

    def in_group(self, rank: int, world_size: int) -> Settings | None:
        """None if it stays as it is. A group of one says nothing of a process's place in its job."""
        before = messages.Writer.FromString(self.identity)
        if self.kind_in_group is None or world_size == 1:
            return None
        kind = WRITER_KIND.numbers[self.kind_in_group]
        if (before.kind, before.rank, before.world_size) == (kind, rank, world_size):
            return None
        nonce = before.process_nonce and launch.process_nonce()
        identity = new_identity(**_launch_of(before), kind=kind, rank=rank, world_size=world_size, process_nonce=nonce)
        return replace(self, identity=identity, family_host=host_name(), family_pid=os.getpid())

    def as_spawner(self) -> Settings:
        """An opening that claims nothing, which the server takes for a side job unless it trains."""
        before = messages.Writer.FromString(self.identity)
        place = {name: getattr(before, name) for name in ("kind", "rank", "world_size", "process_nonce")}
        return replace(self, identity=new_identity(**{**_launch_of(before), "resume_step": None}, **place))


def _launch_of(writer: Any) -> dict[str, Any]:
    return {
        "run": writer.run,
        "launch_id": writer.launch_id,
        "restart_count": writer.restart_count,
        "resume_step": optional(writer, "resume_step"),
    }
