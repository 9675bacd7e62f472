"""Every RPC that reflection lists and every route that GET /api lists, with each token that must not get in.

Nothing here is listed in order to be tested. A new method is held to the strictest rule that its name and its request
allow, and the tables below only excuse.
"""

import json
import subprocess

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from tests.support.secured import SecuredServer

# They show the API's schema, the page and whether the server is up, and nothing of any run.
OPEN_SERVICES = {
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
}
OPEN_PATHS = {"/", "/healthz", "/readyz", "/api/session"}
# Any other method changes something, and must refuse a read token.
READING = ("Get", "List", "Read", "Tail", "Decode", "Score", "Align")
FOR_ADMINS = {
    "GetStorage",
    "StartBackup",
    "ContinueBackup",
    "DeleteRun",
    "UndeleteRun",
    "PurgeRun",
    "CreateToken",
    "ListTokens",
    "RevokeToken",
}
# These name no run, so any project's token will do.
WITHOUT_RUNS = {
    "Decode",
    "DecodeBatch",
    "DecodeStream",
    "Score",
    "Align",
    "ListModels",
    "ReadEmissions",
    "ReadVocabulary",
}
# These keep to the caller's projects without refusing; test_access.py shows that they do.
FILTERING = {"ListTokens", "RevokeToken"}

RUN = "victim/run"
VALUES = {
    "run": RUN,
    "runs": [RUN],
    "project": "victim",
    "projects": ["victim"],
    "name": "loss",
    "id": "writer",
    "new_name": "victim/renamed",
}
DENIED, UNKNOWN = "PERMISSION_DENIED", "UNAUTHENTICATED"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("walk")) as server:
        server.api(server.admin, "Log", run=RUN, values={"loss": 0.25})
        yield server
        assert server.api(server.admin, "GetHistory", run=RUN, name="loss")["points"]["values"] == [0.25]
        assert "stop" not in server.api(server.admin, "GetRun", run=RUN)["run"]


@pytest.fixture(scope="module")
def methods(secured):
    protoset = secured.folder / "api.protoset"
    command = ["grpcurl", "-cacert", secured.authority, "-protoset-out", protoset, secured.address, "list"]
    services = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(protoset.read_bytes()).file:
        pool.Add(file)
    found = [method for name in set(services) - OPEN_SERVICES for method in pool.FindServiceByName(name).methods]
    assert {"Ingest", "GetCharts", "DeleteRun", "DecodeStream", "CreateToken"} <= {method.name for method in found}
    return found


@pytest.fixture(scope="module")
def routes(secured):
    return [(r["method"], r["path"]) for r in secured.request("GET", "/api", token=secured.admin).json()["routes"]]


def aimed_at_the_run(descriptor):
    """The JSON of a request with every field that could name a run or a project set to the victim's."""
    fields = {name: value for name, value in VALUES.items() if name in descriptor.fields_by_name}
    for field in descriptor.fields:
        if field.name in ("hello", "writer"):
            fields[field.name] = aimed_at_the_run(field.message_type)
        elif field.enum_type and field.enum_type.name == "AccessRole":
            fields[field.name] = "ACCESS_ROLE_READ"
    if descriptor.name == "LogRequest":
        fields["values"] = {"loss": 1}
    return fields


def outcomes(secured, token, methods):
    """The status code that each method gives on each transport."""
    codes = {}
    with secured.wire(token) as wire:
        for method in methods:
            fields = aimed_at_the_run(method.input_type)
            request = json_format.ParseDict(fields, message_factory.GetMessageClass(method.input_type)())
            stub = wire.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
            try:
                list(stub(iter([request.SerializeToString()]), timeout=60))
                codes[method.name, "gRPC"] = "OK"
            except grpc.RpcError as error:
                codes[method.name, "gRPC"] = error.code().name
            if not method.client_streaming:
                reply = secured.request("POST", f"/api/v1/{method.name}", json.dumps(fields), token)
                codes[method.name, "HTTP"] = "OK" if reply.status == 200 else reply.json()["code"]
    return codes


def other_than(code, codes):
    return {call: got for call, got in codes.items() if got != code}


def test_no_method_answers_without_a_valid_token(secured, methods):
    revoked = secured.token("admin", name="revoked")
    secured.api(secured.admin, "RevokeToken", name="revoked")
    for token in (None, "outfeed_guess", revoked, secured.admin[:50]):
        assert other_than(UNKNOWN, outcomes(secured, token, methods)) == {}


def test_no_method_answers_too_low_a_role(secured, methods):
    changing = [m for m in methods if not m.name.startswith(READING) or m.name in FOR_ADMINS]
    assert other_than(DENIED, outcomes(secured, secured.token("read"), changing)) == {}
    for_admins = [m for m in methods if m.name in FOR_ADMINS]
    assert other_than(DENIED, outcomes(secured, secured.token("write"), for_admins)) == {}


def test_no_method_answers_another_projects_token(secured, methods):
    scoped = [m for m in methods if m.name not in WITHOUT_RUNS | FILTERING]
    token = secured.token("admin", "other", "vic", "victims", "Victim")
    assert other_than(DENIED, outcomes(secured, token, scoped)) == {}


def test_every_method_lets_the_right_token_in(tmp_path, methods):
    """So each has declared its access, and the refusals above are for the reasons that they claim."""
    with SecuredServer(tmp_path) as server:
        reading = [m for m in methods if m.name.startswith(READING) and "run" in m.input_type.fields_by_name]
        naming = [m for m in methods if set(m.input_type.fields_by_name) & {"run", "runs", "hello"}]
        for token, allowed in [
            (server.admin, methods),
            (server.token("admin", "victim"), naming),
            (server.token("read", "victim"), reading),
        ]:
            codes = outcomes(server, token, allowed)
            assert {call: code for call, code in codes.items() if code in (DENIED, UNKNOWN, "UNIMPLEMENTED")} == {}


def test_no_route_but_the_open_ones_answers_without_a_valid_token(secured, routes, methods):
    unary = {f"/api/v1/{method.name}" for method in methods if not method.client_streaming}
    assert {path for _, path in routes if path.startswith("/api/v1/")} == unary
    assert ("GET", "/metrics") in routes
    for verb, path in routes:
        for token in (None, "outfeed_guess"):
            reply = secured.request(verb, path, token=token)
            assert b"victim" not in reply.body
            if path not in OPEN_PATHS and not path.startswith("/assets/"):
                assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), path


def test_no_other_route_answers_another_projects_token(secured, routes):
    token = secured.token("admin", "other")
    rest = [(verb, path) for verb, path in routes if not path.startswith(("/api/v1/", "/assets/"))]
    for verb, path in rest:
        if path not in OPEN_PATHS | {"/api"}:
            for query in ("", "?project=victim"):
                assert secured.request(verb, path + query, token=token).status == 403, path


def test_nothing_is_served_beside_the_listed_routes(secured):
    for verb, path in [("GET", "/api/v1/ListRuns"), ("PUT", "/api/v1/Log"), ("POST", "/metrics"), ("OPTIONS", "/")]:
        assert secured.request(verb, path).status == 405
    for path in ("/metrics/", "//metrics", "/assets/../metrics", "/api/v1/listruns", "/ca.pem", "/admin-token"):
        assert secured.request("GET", path).status == 404
    assert secured.request("HEAD", "/metrics").status == secured.request("GET", "/%6detrics").status == 401
