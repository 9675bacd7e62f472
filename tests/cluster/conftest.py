"""One sharded MongoDB for all tests of this folder."""

import uuid

import pytest

from tests.support.harness import Server
from tools.mongodb import LocalMongoDb


@pytest.fixture(scope="package")
def mongodb(tmp_path_factory):
    """Its first shard has three members, and its second one."""
    with LocalMongoDb(tmp_path_factory.mktemp("mongodb"), shards=(3, 1)) as running:
        yield running


@pytest.fixture
def pair(mongodb, tmp_path):
    """Two servers on one store, which the test may kill and restart."""
    with Server(tmp_path / "a", "--store", mongodb.uri()) as a, Server(tmp_path / "b", "--store", mongodb.uri()) as b:
        yield a, b


@pytest.fixture
def empty_database():
    return f"test_{uuid.uuid4().hex}"
