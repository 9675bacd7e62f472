"""The server's log, as text and as JSON."""

import json
import os
import re
import subprocess
import unicodedata
from datetime import datetime, timezone

import grpc
import pytest

from tests.support.harness import BIN, Server, cli
from tests.support.wire import Wire

AWKWARD = 'é"\\%v{}\n2026 error forged\r\x1b[2J\x9b\u2028\u202e'
NOT_UTF8 = b"\xff\xc0\x8a\xed\xa0\x80\xe2\x80"


def failure_to_read(path, *flags):
    """The log of a server whose config file does not exist."""
    result = subprocess.run([BIN / "outfeed-server", "--config", path, *flags], capture_output=True, timeout=60)
    assert result.returncode == 1
    [line] = result.stderr.decode().splitlines()
    assert not {unicodedata.category(c) for c in line} & {"Cc", "Cf", "Zl", "Zp"}
    return line


def test_users_text_stays_within_its_line(tmp_path):
    path = os.fsencode(tmp_path / AWKWARD) + NOT_UTF8
    line = failure_to_read(path)
    assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z error ", line)
    assert r'é"\%v{}\x0a2026 error forged\x0d\x1b[2J\u009b\u2028\u202e\xff\xc0\x8a\xed\xa0\x80\xe2\x80' in line
    entry = json.loads(failure_to_read(path, "--log-format", "json"))
    assert entry["level"] == "error"
    assert AWKWARD + NOT_UTF8.decode(errors="backslashreplace") in entry["message"]


def test_every_line_is_json_in_utc_even_a_librarys(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "XXX-9")
    with Server(tmp_path, "--log-format", "json") as server, Wire(server.address) as wire:
        wire.call("Log", run='a/"b"\u202e', values={"loss": 1})
        cli(server, "delete", 'a/"b"\u202e')
        with pytest.raises(grpc.RpcError, match="UTF-8"):
            wire.call("GetRun", b"\x0a\x01\xff")
    entries = [json.loads(line) for line in server.log.read_text().splitlines()]
    for entry in entries:
        logged = datetime.strptime(entry["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert abs((datetime.now(timezone.utc) - logged).total_seconds()) < 3600
    assert any("deleted the run" in entry["message"] for entry in entries)
    assert any("invalid UTF-8" in entry["message"] and entry["level"] == "warning" for entry in entries)


def test_the_level_leaves_out_what_is_below_it(tmp_path):
    with Server(tmp_path, "--log-level", "warning") as server:
        pass
    assert server.log.read_text() == ""
