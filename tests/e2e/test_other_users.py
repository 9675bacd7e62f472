"""A server with no flags, on a machine with several users. Only root can be them all."""

import json
import os
import subprocess

import pytest

from tests.support.harness import BIN, Server

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to run programs as other users")

OWNER, OTHER, ROOT = 61001, 61002, 0


def as_user(user):
    """The user may use all files, since the programs and the test's folder are root's."""
    files = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *files]


def server_of_owner(folder, host, *flags):
    server = Server(folder, *flags)
    server.program = [*as_user(OWNER), *server.program]
    server.address = server.http = f"{host}:0"
    return server


def output_of(user, *command):
    result = subprocess.run([*as_user(user), *command], capture_output=True, text=True, timeout=60)
    return result.stdout + result.stderr


def over_http(server, user, path, **fields):
    body = ["--data", json.dumps(fields)] if "/v1/" in path else []
    return output_of(user, "curl", "--silent", "--noproxy", "*", "--globoff", *body, f"http://{server.http}{path}")


def over_grpc(server, user, method, **fields):
    return output_of(user, "grpcurl", "-plaintext", "-d", json.dumps(fields), server.address, f"outfeed.v1.{method}")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "localhost", "[::1]"])
def test_only_the_servers_user_and_root_are_served(tmp_path, host):
    refusal = f"serves only its own user (uid {OWNER}) and root, not uid {OTHER}"
    with server_of_owner(tmp_path, host) as server:
        assert over_http(server, OWNER, "/api/v1/Log", run="p/private", values={"loss": 1}) == "{}"
        assert refusal in over_http(server, OTHER, "/api/v1/DeleteRun", run="p/private")
        assert refusal in over_grpc(server, OTHER, "RunService/DeleteRun", run="p/private")
        for user in (OWNER, ROOT):
            assert "p/private" in over_http(server, user, "/api/v1/ListRuns")
            assert "p/private" in over_grpc(server, user, "RunService/ListRuns")
        assert refusal in server.log.read_text()


def test_another_user_is_refused_every_route_but_the_probes_and_the_page_and_streams_too(tmp_path):
    with server_of_owner(tmp_path, "127.0.0.1") as server:
        paths = {route["path"] for route in json.loads(over_http(server, OWNER, "/api"))["routes"]}
        served = {path for path in paths if "PERMISSION_DENIED" not in over_http(server, OTHER, path)[:30]}
        assert {path for path in served if not path.startswith("/assets/")} == {"/", "/healthz", "/readyz"}
        hello = {"writer": {"id": "w", "run": "p/theirs"}}
        assert "PermissionDenied" in over_grpc(server, OTHER, "IngestService/Ingest", hello=hello)
        assert "only its own user" in output_of(OTHER, BIN / "outfeed", "--server", server.address, "runs")
        assert json.loads(over_http(server, OWNER, "/api/v1/ListRuns"))["runs"] == []


def test_insecure_serves_everyone_and_says_so(tmp_path):
    with server_of_owner(tmp_path, "127.0.0.1", "--insecure") as server:
        assert over_http(server, OTHER, "/api/v1/Log", run="p/shared", values={"loss": 1}) == "{}"
        assert "p/shared" in over_grpc(server, OTHER, "RunService/ListRuns")
        assert "anyone who can reach this server" in server.log.read_text()
