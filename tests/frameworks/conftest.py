import os

import pytest

import outfeed
from outfeed._adapters.adapter_run import _baselines

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", GLOO_SOCKET_IFNAME="lo")


@pytest.fixture
def client(server, monkeypatch, caplog):
    """Also makes the server the default one, and fails the test if a run warns."""
    monkeypatch.setenv("OUTFEED_SERVER", server.address)
    with outfeed.Client() as connected:
        yield connected
    while _baselines:  # As the exit of a script would, but while the server is there.
        _baselines.popitem()[1].close()
    assert [record.getMessage() for record in caplog.get_records("call") if record.name == "outfeed"] == []
