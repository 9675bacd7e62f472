"""Asks quota(1), which unlike the kernel knows NFS's quotas too."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

_COMMAND = 'exec timeout -s KILL 2 quota --no-wrap --hide-device --filesystem-list "$(stat -c %m -- "$0")"'
# In KiB: what is in use, and the soft and hard limits.
_ROW = re.compile(rb"^ *(\d+)\*? +(\d+) +(\d+)", re.MULTILINE)


def left_of_quota(folder: Path) -> int:
    """The bytes that the user may still write there, or `sys.maxsize` if no quota is known."""
    row = None
    # Not a pipe, which a child that the job forks meanwhile would hold open.
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as answer:
        outputs = [(os.POSIX_SPAWN_DUP2, answer.fileno(), stream) for stream in (1, 2)]
        child = os.posix_spawn("/bin/sh", ["sh", "-c", _COMMAND, str(folder)], os.environ, file_actions=outputs)
        with contextlib.suppress(ChildProcessError):  # The job may ignore SIGCHLD.
            os.waitpid(child, 0)
        answer.seek(0)
        row = _ROW.search(answer.read())
    if not row:
        return sys.maxsize
    used, *limits = map(int, row.groups())
    return min((max(0, limit - used) * 1024 for limit in limits if limit), default=sys.maxsize)
