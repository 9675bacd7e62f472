"""These tests need an NVIDIA GPU, and are skipped without one."""

import pytest
import torch

import outfeed


@pytest.fixture(autouse=True, scope="session")
def _gpu():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")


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
def forbid_waiting():
    """Call it, and any operation of PyTorch's that waits for the device raises, on any thread, until the test ends."""
    yield lambda: torch.cuda.set_sync_debug_mode("error")
    torch.cuda.set_sync_debug_mode("default")
