"""outfeed-server as an operator meets it: flags, signals, grpcurl and HTTP."""

import http.client
import json
import math
import os
import socket
import subprocess

import grpc
import numpy as np
import pytest

from tests.support.harness import BIN, wait_until
from tests.support.wire import Wire, rows


def fail_to_start(data, *arguments, status=1):
    """Later arguments replace the free ports given here."""
    options = {"--data": data, "--grpc": "127.0.0.1:0", "--http": "127.0.0.1:0"}
    options |= dict(zip(arguments[::2], arguments[1::2], strict=True))
    command = [BIN / "outfeed-server", *(str(word) for option in options.items() for word in option)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stderr
    return result.stderr


def request(server, path, body=None, **headers):
    connection = http.client.HTTPConnection(server.http, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def api(server, method, **fields):
    status, body = request(server, f"/api/v1/{method}", json.dumps(fields))
    assert status == 200, body
    return json.loads(body, parse_constant=pytest.fail)


def grpcurl(server, *words, data=None):
    command = ["grpcurl", "-plaintext", *(["-d", json.dumps(data)] if data else []), server.address, *words]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


def test_a_port_in_use_or_a_locked_folder_is_named_and_the_first_server_is_unharmed(server, tmp_path, run_name):
    api(server, "Log", run=run_name, values={"loss": 2})
    for flag, address in (("--grpc", server.address), ("--http", server.http)):
        message = fail_to_start(tmp_path, flag, address)
        assert f"{address}: the port is already in use; choose another address with {flag}" in message
    assert f"{server.data} is locked" in fail_to_start(server.data)
    assert api(server, "GetAverage", run=run_name)["averages"][0]["value"] == 2


def test_bad_flags_and_files_are_named(tmp_path):
    assert "HOST:PORT" in fail_to_start(tmp_path, "--grpc", "7411", status=2)
    (tmp_path / "file").write_text('{"modles": []}')
    assert "file cannot be made" in fail_to_start(tmp_path / "file")
    assert "modles" in fail_to_start(tmp_path, "--config", tmp_path / "file")
    assert "absent.json" in fail_to_start(tmp_path, "--config", tmp_path / "absent.json")
    assert "port file" in fail_to_start(tmp_path, "--port-file", tmp_path / "no" / "ports")


def test_a_damaged_log_is_refused_and_not_skipped(own_server, run_name):
    for step in range(20):
        api(own_server, "Log", run=run_name, step=step, values={"loss": 1})
    own_server.kill()
    log = max((own_server.data / "store").glob("*.log"), key=os.path.getsize)
    damaged = bytearray(log.read_bytes())
    damaged[damaged.index(b"loss")] ^= 1
    log.write_bytes(damaged)
    assert "the store is damaged" in fail_to_start(own_server.data)


def test_sigterm_ends_open_streams_and_keeps_what_they_sent(own_server, run_name):
    with Wire(own_server.address) as wire:
        stream = wire.ingest(run_name)
        stream.send(batch=rows(1, (0, {"loss": 0.5})))
        stream.wait_for(1)
        own_server.stop()
        with pytest.raises(grpc.RpcError, match="shutting down"):
            stream.finish()
    own_server.start()
    assert api(own_server, "GetHistory", run=run_name, name="loss")["points"]["values"] == [0.5]


def test_grpcurl_finds_the_services_checks_health_and_logs(server, run_name):
    services = {f"outfeed.v1.{name}Service" for name in ("Decode", "Ingest", "Query", "Run")}
    assert services <= set(grpcurl(server, "list").split())
    for service in ("", *services):
        assert "SERVING" in grpcurl(server, "grpc.health.v1.Health/Check", data={"service": service})
    for rank, (value, count) in enumerate([(2, 1), (4, 3)]):
        row = {"run": run_name, "rank": rank, "count": count, "values": {"loss": value}}
        grpcurl(server, "outfeed.v1.IngestService/Log", data=row)
    reply = json.loads(grpcurl(server, "outfeed.v1.QueryService/GetAverage", data={"run": run_name}))
    assert reply["averages"][0]["value"] == 3.5


def test_every_json_reply_is_valid_for_a_series_that_is_all_nan(server, run_name):
    tensors = {"t": {"shape": [1], "values": ["NaN"]}}
    api(server, "Log", run=run_name, step=str(2**63 - 1), values={"loss": "NaN"}, tensors=tensors)
    points = api(server, "GetHistory", run=run_name, name="loss")["points"]
    assert (points["steps"], points["values"]) == ([str(2**63 - 1)], ["NaN"])
    assert api(server, "GetAverage", run=run_name)["averages"][0]["value"] == "NaN"
    [chart] = api(server, "GetCharts", runs=[run_name], names=["loss"])["charts"]
    assert (chart["means"], chart["nanCounts"]) == (["NaN"], ["1"])
    assert api(server, "GetTensorStats", run=run_name)["tensors"][0]["summary"]["mean"] == "NaN"
    assert api(server, "Tail", run=run_name, last=1)["points"]["values"] == ["NaN"]


def test_http_errors_have_a_status_and_a_cause(server):
    assert request(server, "/healthz") == request(server, "/readyz") == (200, "ok\n")
    for path, body, status, cause in [
        ("GetRun", '{"run": "no/such"}', 404, "no/such"),
        ("GetRun", '{"rnu": 1}', 400, "rnu"),
        ("GetRun", b"\xff", 400, "GetRunRequest"),
        ("Ingest", "{}", 404, "no unary method"),
        ("GetCharts", '{"runs": ["a/b"], "names": ["x"], "buckets": 10001}', 400, "limit of 10000"),
    ]:
        answered, reply = request(server, f"/api/v1/{path}", body)
        assert answered == status
        assert cause in json.loads(reply)["message"]


def test_http_takes_a_large_body_labelled_as_curl_labels_it(server, run_name):
    body = json.dumps({"run": run_name, "tensors": {"t": {"shape": [20_000], "values": [1.5] * 20_000}}})
    assert request(server, "/api/v1/Log", body, **{"Content-Type": "application/x-www-form-urlencoded"})[0] == 200


@pytest.mark.parametrize("line", ["DELETE /api/session", "POST /api/v1/ListRuns", "PUT /api/session"])
def test_a_request_with_no_content_length_has_no_body_and_the_next_one_is_served(server, line):
    host, _, port = server.http.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection, connection.makefile("rb") as replies:
        for request_line in (line, "GET /healthz"):
            connection.sendall(f"{request_line} HTTP/1.1\r\nHost: {server.http}\r\n\r\n".encode())
            assert replies.readline().split()[1] == (b"405" if "PUT" in request_line else b"200")
            replies.read(int(http.client.parse_headers(replies)["Content-Length"]))


def test_a_log_call_with_an_id_can_be_repeated_even_across_a_crash(own_server, run_name):
    row = {"run": run_name, "step": 1, "values": {"loss": 0.5}, "request_id": "step-1"}
    for _ in range(2):
        grpcurl(own_server, "outfeed.v1.IngestService/Log", data=row)
    own_server.kill()
    api(own_server.start(), "Log", **row)
    api(own_server, "Log", **{**row, "values": {"loss": 0.25}})
    api(own_server, "Log", **{**row, "request_id": "another"})
    assert sorted(api(own_server, "GetHistory", run=run_name, name="loss")["points"]["values"]) == [0.25, 0.5, 0.5]


def test_pages_of_other_sites_cannot_use_the_api(server, run_name):
    body = json.dumps({"run": run_name, "values": {"loss": 1}})
    assert request(server, "/api/v1/Log", body, Origin="https://other.example")[0] == 403
    assert request(server, "/api/v1/Log", body, Host="other.example", Origin="http://other.example")[0] == 403
    assert request(server, "/api/v1/GetRun", json.dumps({"run": run_name}))[0] == 404
    assert request(server, "/api/v1/Log", body, Origin=f"http://{server.http}")[0] == 200


def test_runs_are_listed_in_pages_and_filtered(server, run_name):
    project = run_name.replace("/", "-")
    with Wire(server.address) as wire:
        for n in range(5):
            batch = rows(1, config_updates=[{"json": json.dumps({"optimizer": {"lr": n % 2}})}], tags=[f"tag{n}"])
            hello = {"writer": {"id": "w", "run": f"{project}/run{n}"}}
            wire.call("Write", hello=hello, batches=[batch], end={} if n < 3 else None)

    def listed(**filters):
        names, token = [], ""
        while True:
            page = api(server, "ListRuns", project=project, page_size=2, page_token=token, **filters)
            names += [run["name"][-1] for run in page["runs"]]
            if not (token := page["nextPageToken"]):
                return "".join(names)

    assert listed() == "01234"
    assert listed(config={"optimizer.lr": "1"}) == "13"
    assert listed(states=["RUN_STATE_RUNNING"]) == "34"
    assert listed(tags=["tag2"]) == listed(name_pattern="*/r?n2") == "2"


def test_a_purged_runs_space_comes_back(own_server, run_name):
    def size():
        with os.scandir(own_server.data / "store") as files:
            try:
                return sum(file.stat().st_size for file in files)
            except FileNotFoundError:
                return math.inf

    values = np.random.default_rng(0).normal(size=100_000)
    with Wire(own_server.address) as wire:
        batch = rows(1, *((step, {"loss": value}) for step, value in enumerate(values)))
        wire.call("Write", hello={"writer": {"id": "w", "run": run_name}}, batches=[batch], end={})
    own_server.restart()
    assert 700_000 < size() < 900_000
    api(own_server, "DeleteRun", run=run_name, purge=True)
    wait_until(lambda: size() < 50_000, "the space to come back")
