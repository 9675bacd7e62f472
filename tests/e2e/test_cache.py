"""Several processes fill one cache folder at once."""

import os
import subprocess
import sys

import pytest

from tests.support.harness import ROOT, wait_until
from tools.cache import made_once

FILL = """
import sys
from pathlib import Path
from tools.cache import made_once

def make(staged):
    staged.mkdir()
    print("making", flush=True)
    (staged / "text").write_text(input())

print("asking", flush=True)
print((made_once(Path(sys.argv[1]), make) / "text").read_text())
"""


def filler(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", FILL, folder], cwd=ROOT, text=True, **pipes)
    assert process.stdout.readline() == "asking\n"
    return process


def has_open(process, path):
    try:
        return any(os.path.realpath(file) == str(path) for file in os.scandir(f"/proc/{process.pid}/fd"))
    except OSError:
        return False


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_process_waits_for_the_first_and_makes_it_only_if_that_dies(tmp_path, killed):
    folder = tmp_path / "cache" / "thing"
    with filler(folder) as first:
        assert first.stdout.readline() == "making\n"
        with filler(folder) as second:
            wait_until(lambda: has_open(second, folder.with_suffix(".lock")), "the second to find it missing")
            assert not folder.exists()
            first.kill() if killed else first.communicate("first's\n")
            assert second.communicate("second's\n")[0] == ("making\nsecond's\n" if killed else "first's\n")


def test_a_failure_leaves_nothing_behind(tmp_path):
    with pytest.raises(ZeroDivisionError):
        made_once(tmp_path / "thing", lambda staged: (staged.mkdir(), 1 / 0))
    assert [path.name for path in tmp_path.iterdir()] == ["thing.lock"]
