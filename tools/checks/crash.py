"""./run crash: the crash tests at full length."""

from __future__ import annotations

import os

from tools import build
from tools.python import python
from tools.shell import say


def run_crash_suite(kills: int, seed: int) -> int:
    build.build_programs()
    say(f"Killing the server {kills} times under load")
    os.environ.update(OUTFEED_CRASH_KILLS=str(kills), OUTFEED_CRASH_SEED=str(seed))
    killed = python(["-m", "pytest", "-q", "--capture=no", "--timeout=0", "tests/crash"])
    say("Cutting the power before each disk operation, and failing each")
    cut = build.bazel("test", ["//server:test", "--test_env=OUTFEED_SOAK=1", "--test_timeout=3600"])
    return 1 if killed or cut else 0
