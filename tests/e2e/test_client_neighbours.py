"""The Python client beside the job's own use of gRPC, and the released client with this server."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.support.harness import ROOT
from tests.support.jobs import run_job

RELEASE = "dcb0350"


def test_the_job_and_its_forked_children_use_grpc_as_they_would_without_a_run(server, client, run_name, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GRPC_")]:
        monkeypatch.delenv(name)
    source = """
        import grpc, subprocess

        def call():
            with grpc.insecure_channel(os.environ["OUTFEED_SERVER"], [("grpc.enable_http_proxy", 0)]) as channel:
                assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=60) == b"\\x08\\x01"

        with outfeed.Run(NAME) as run:
            run.log({"x": 1})
            assert run.flush(60)
            assert not [name for name in os.environ if name.startswith("GRPC_")]
            assert b"GRPC_" not in subprocess.check_output("env")
            for _ in range(3):
                if not (child := os.fork()):
                    signal.alarm(90)
                    call()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            call()
            run.log({"x": 3})
    """
    assert run_job(source, server.address, run_name, PYTHONWARNINGS="ignore") == ""
    assert client.average(run_name) == {"x": 2}


def test_the_released_client_logs_to_this_server_and_reads_from_it(server, client, run_name, tmp_path):
    command = ["sh", "-c", f"git archive {RELEASE} client/python/src"]
    if (archive := subprocess.run(command, cwd=ROOT, capture_output=True)).returncode:
        pytest.skip(f"this checkout lacks the released commit, {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    source = """
        assert outfeed.__file__.startswith(os.environ["PYTHONPATH"])
        client = outfeed.Client()
        with outfeed.Run(NAME, config={"lr": 0.1}, tags="old") as run:
            for step in range(4):
                run.log({"loss": step}, step)
            run.log_tensor("t", np.arange(3.0), 3)
            run.log_predictions("auc", [0.1, 0.9], [0, 1])
        with outfeed.Run(NAME, resume_step=2) as run:
            for _ in range(20):
                run.log({"loss": float("nan")})
            assert run.flush(60)
            while not run.should_stop:
                time.sleep(0.01)
        details = client.run(NAME)
        assert (details.config, details.tags, details.gaps) == ({"lr": 0.1}, ["old"], [])
        assert [attempt.state for attempt in details.attempts] == ["finished", "stopped"]
        assert client.history(NAME, "loss").steps.tolist() == list(range(22))
        assert client.history(NAME, "auc", attempt=details.attempts[0]).values.tolist() == [1]
        assert client.tensor_stats(NAME, attempt=details.attempts[0])["t"].mean == 1
        assert client.why(NAME).step == 2
    """
    assert run_job(source, server.address, run_name, PYTHONPATH=tmp_path / "client/python/src") == ""
    assert client.run(run_name).state == "stopped"
