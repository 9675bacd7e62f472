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


@pytest.mark.parametrize("while_serving", [True, False])
def test_a_restore_by_mongodb_revives_no_token(mongodb, empty_database, tmp_path, while_serving):
    with mongodb.entry.connect() as cluster, SecuredServer(tmp_path, "--store", mongodb.uri(empty_database)) as server:
        entries = cluster[empty_database].entries
        revoked, kept = (server.token("read", name=name) for name in ("left", "stayed"))
        dump = list(entries.find())
        server.api(server.admin, "RevokeToken", name="left")
        if not while_serving:
            server.stop()
        for entry in dump:
            entries.replace_one({"_id": entry["_id"], "p": entry["p"]}, entry, upsert=True)
        if not while_serving:
            server.start()

        server.token("read", name="later")  # After which the server has read the tokens.
        server.api(revoked, "ListRuns", status=401)
        server.api(kept, "ListRuns")
        listed = server.api(server.admin, "ListTokens")["tokens"]
        assert [token["name"] for token in listed] == ["admin", "later", "stayed"]
