"""The server's flags for clusters, as far as they need no database."""

import signal
import socket
import subprocess

import numpy as np
import pytest

import outfeed
from tests.support.harness import BIN, Server, cli, wait_until

PORTS = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
URI = "mongodb://user:secret@127.0.0.1:1/outfeed"


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["--store", "mongodb://user:top@secret@127.0.0.1:1/db"], 1, "%40"),
        (["--store", "mongodb://user:123/secret@127.0.0.1:1"], 1, "%2F"),
        (["--store", "mongodb://user:secret%zz@127.0.0.1:1"], 1, "%25"),
        (["--store", "mongodb://user:secret@127.0.0.1:99999"], 1, "HOST[:PORT]"),
        (["--store", "mongodb://127.0.0.1:1/?tlsCertificateKeyFilePassword=secret&tls=perhaps"], 1, "options"),
        (["--store", "postgres://user:secret@127.0.0.1:1"], 1, "must begin with mongodb://"),
        (["--store", " "], 1, "is empty"),
        (["--store-file", "absent"], 1, "absent"),
        (["--store-file", URI], 1, "goes after --store"),
        (["--data", URI], 2, "--store"),
        (["--config", URI], 1, "goes after --store"),
        ([URI], 2, "goes after --store"),
        ([f"--stor={URI}"], 2, "goes after --store"),
        (["--store", URI, "--store-file", "file"], 2, "excludes"),
        (["copy-store", "--data", "absent", "--store", URI], 1, "absent"),
        (["--store", "mongodb://a:top@secret@127.0.0.1:1", "copy-store"], 1, "%40"),
        (["copy-store", "--data", "absent"], 1, "OUTFEED_STORE"),
    ],
)
def test_a_mistake_is_explained_without_the_password(tmp_path, arguments, status, advice):
    ports = [] if "copy-store" in arguments else PORTS
    done = subprocess.run(
        [BIN / "outfeed-server", *arguments, *ports], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (status, "")
    assert advice in done.stderr and "secret" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_server_that_waits_for_its_database_can_be_stopped(tmp_path):
    with socket.socket() as closed, (log := tmp_path / "log").open("w") as errors:
        closed.bind(("127.0.0.1", 0))
        uri = f"mongodb://user:secret@127.0.0.1:{closed.getsockname()[1]}/?serverSelectionTimeoutMS=100"
        with subprocess.Popen([BIN / "outfeed-server", "--store", uri, *PORTS], cwd=tmp_path, stderr=errors) as server:
            try:
                wait_until(lambda: "will keep trying" in log.read_text(), "a first try")
            finally:
                server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
    assert "secret" not in log.read_text()


def test_a_decode_only_server_decodes_and_keeps_nothing(tmp_path):
    with Server(tmp_path, "--decode-only") as server, outfeed.Client(server.address) as client:
        [best] = client.decode(np.eye(3)[[1, 0, 2]], kind="probs", blank=0, vocabulary="-ab")
        assert best.text == "ab"
        with pytest.raises(outfeed.Error, match="decode-only"):
            client.runs()
        assert "decode-only" in cli(server, "runs", status=1).stderr
    assert not server.data.exists()
