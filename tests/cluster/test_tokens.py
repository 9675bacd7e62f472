"""Servers that share a store share its tokens and its certificate authority."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import outfeed
from tests.support.secured import SecuredServer

pytestmark = pytest.mark.xdist_group("cluster")


def test_a_token_holds_on_every_server_from_its_making_to_its_revocation(mongodb, empty_database, tmp_path):
    servers = [SecuredServer(tmp_path / name, "--store", mongodb.uri(empty_database)) for name in "ab"]
    try:
        with ThreadPoolExecutor() as threads:
            list(threads.map(SecuredServer.start, servers))
        [maker] = [server for server in servers if (server.data / "admin-token").exists()]
        [other] = [server for server in servers if server is not maker]

        token = maker.token("write", "speech", name="job")
        assert outfeed.Client(other.address, token=token).runs() == []
        with other.wire(token) as wire:
            stream = wire.ingest("speech/run")
            maker.api(maker.admin, "RevokeToken", name="job")
            with pytest.raises(grpc.RpcError, match="revoked"):
                list(stream.responses)
    finally:
        for server in servers:
            if server.process:
                server.kill()
