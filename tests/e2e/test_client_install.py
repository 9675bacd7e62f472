"""The Python client as users install it: in a clean venv, away from the checkout and from any compiler."""

import os
import shutil
import subprocess
import sys

import pytest

import outfeed
from tests.support.harness import ROOT

USE = """
import sys, numpy, outfeed
assert outfeed.__file__.startswith(sys.prefix), outfeed.__file__
with outfeed.Run(sys.argv[1]) as run:
    run.log({"loss": 0.5})
    run.log_tensor("x", numpy.arange(3))
client = outfeed.Client()
print(client.average(run)["loss"], client.tensor_stats(run)["x"].max)
"""


def call(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, env={**inherited, **variables}, cwd="/", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(repository, tools):
    call(sys.executable, "-m", "build", "--outdir", repository / "dist", repository / "client" / "python")
    [built] = (repository / "dist").glob("*.whl")
    assert built.name == f"outfeed-{outfeed.__version__}-py3-none-any.whl"
    return built


def git_url(repository, tools):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        call("git", "-C", repository, *arguments)
    (tools / "git").symlink_to(shutil.which("git"))
    return f"git+{repository.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_client_logs_and_queries(server, run_name, tmp_path, source):
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    ignored = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    shutil.copytree(ROOT / "client" / "python", repository / "client" / "python", ignore=ignored)
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    python, requirement = venv / "bin" / "python", source(repository, venv / "bin")

    # With nothing else on PATH, there is no Bazel or compiler to find.
    bare = {"PATH": str(venv / "bin"), "OUTFEED_SERVER": server.address}
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, **bare)
    assert call(python, "-c", USE, run_name, **bare) == "0.5 2.0\n"
    assert list(venv.glob("lib/*/site-packages/outfeed/py.typed"))
