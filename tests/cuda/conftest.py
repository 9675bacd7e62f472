"""These tests need an NVIDIA GPU, and are skipped without one."""

import pytest
import torch


@pytest.fixture(autouse=True, scope="session")
def _gpu():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def forbid_waiting():
    """Call it, and any operation of PyTorch's that waits for the device raises, on any thread, until the test ends."""
    yield lambda: torch.cuda.set_sync_debug_mode("error")
    torch.cuda.set_sync_debug_mode("default")
