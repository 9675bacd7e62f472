import os

import pytest

from tests.browser.dashboard import Dashboard, launch
from tests.support.wire import Wire
from tools import chromium


@pytest.fixture(scope="session")
def browser():
    if chromium.find() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no browser: {chromium.HOW_TO_GET}")
    with launch() as launched:
        yield launched


@pytest.fixture
def dashboard(browser):
    """Every test also checks that the console stayed clean, and that nothing was fetched from elsewhere."""
    window = Dashboard(browser)
    yield window
    window.context.close()
    assert window.problems == []


@pytest.fixture
def wire(server):
    with Wire(server.address) as connected:
        yield connected
