"""Fixtures for every Python test."""

import os
import uuid

import pytest

import outfeed
from tests.support.harness import Server

# OpenMP's idle threads spin. On cores that other tests use too, that slows a small model many times over.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

_PREFIXES = ("OUTFEED_TLS_", "SLURM_", "OMPI_", "PMI_", "PMIX_", "MPI_LOCAL", "TORCHELASTIC_", "LOCAL_")


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch):
    """Keeps a test from the user's own server, spool and job launcher."""
    for name in list(os.environ):
        if name in ("OUTFEED_SERVER", "OUTFEED_TOKEN", "RANK", "NODE_RANK", "WORLD_SIZE") or name.startswith(_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OUTFEED_SPOOL_DIR", str(tmp_path / "spool"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server that all tests share."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def own_server(tmp_path):
    """A server that the test may kill and restart."""
    with Server(tmp_path / "server") as running:
        yield running


@pytest.fixture
def run_name():
    return f"tests/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def client(server):
    with outfeed.Client(server.address) as connected:
        yield connected


@pytest.fixture
def run(server, run_name, caplog):
    """It must give no warning, unless the test clears that."""
    with outfeed.Run(run_name, server.address, system_interval=None) as opened:
        yield opened
    assert [record.getMessage() for record in caplog.get_records("call") if record.name == "outfeed"] == []


@pytest.fixture
def one_thread():
    """For small trainings, which PyTorch's other threads only slow down."""
    import torch  # Not every environment has it.

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
