"""/metrics, and the rules and dashboard in deploy/, against a real Prometheus."""

import http.client
import json
import math
import re
import shutil
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from tests.support.harness import ROOT, Server, wait_until
from tests.support.secured import SecuredServer
from tests.support.wire import Wire, rows
from tools.debian import unpacked

DEPLOY = ROOT / "deploy"
AWKWARD = 'val "ü"\\n\n{x} 1\n# loss'
VALUES = {"loss": 0.1, "nan/loss": math.nan, "inf/loss": -math.inf, "tiny_loss": 5e-324, AWKWARD: 1e300}


@pytest.fixture(scope="module")
def programs():
    """The folder that has prometheus and promtool: the machine's own, or else Debian's."""
    promtool = shutil.which("promtool")
    if promtool and (Path(promtool).parent / "prometheus").exists():
        return Path(promtool).parent
    return unpacked("prometheus") / "usr" / "bin"


def promtool(programs, *words, **options):
    result = subprocess.run([programs / "promtool", *words], capture_output=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def log(wire, run, values, step=7, **writer):
    """Returns the stream, which keeps the run running."""
    batch = rows(1, (step, values))
    batch.scalars.counts.append(writer.pop("count", 1))
    stream = wire.ingest(run, **writer)
    stream.send(batch=batch)
    stream.wait_for(1)
    return stream


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("metrics")) as server, server.wire(server.admin) as wire:
        streams = [
            log(wire, 'odd/"run"\\', {**VALUES, "accuracy": 1}),
            log(wire, "ranks/run", {"loss": 2}, step=8, id="a", rank=0, world_size=2, count=1),
            log(wire, "ranks/run", {"loss": 4}, step=8, id="b", rank=1, world_size=2, count=3),
            log(wire, "ended/run", {"loss": 1}),
        ]
        streams[-1].send(end={})
        streams[-1].finish()
        server.api(server.admin, "GetRun", status=404, run="no/such")
        server.api(None, "GetRun", status=401)
        yield server


@pytest.fixture(scope="module")
def prometheus(programs, secured, tmp_path_factory):
    """Asks a Prometheus that runs on deploy/prometheus, with only its target and intervals changed."""
    folder = tmp_path_factory.mktemp("prometheus")
    config = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    (folder / "prometheus.yml").write_text(config.replace("outfeed:7412", secured.http).replace("15s", "1s"))
    (folder / "token").write_text(secured.token("read") + "\n")
    shutil.copy(secured.authority, folder)
    shutil.copy(DEPLOY / "prometheus" / "rules.yml", folder)
    promtool(programs, "check", "config", "prometheus.yml", cwd=folder)

    def ask(path, **parameters):
        connection = http.client.HTTPConnection(address, timeout=60)
        try:
            connection.request("GET", f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        assert response.status == 200, (parameters, body)
        return json.loads(body)["data"]

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    output = folder / "log"
    with (
        output.open("w") as stderr,
        subprocess.Popen([programs / "prometheus", *flags], cwd=folder, stderr=stderr) as p,
    ):
        try:
            wait_until(lambda: "ready to receive" in output.read_text() or p.poll() is not None, "Prometheus")
            assert p.poll() is None, output.read_text()
            address = re.search(r'msg="Listening on".* address=(\S+)', output.read_text())[1]
            wait_until(lambda: ask("query", query="count_over_time(up[5m]) >= 2")["result"], "two scrapes")
            assert [target["lastError"] for target in ask("targets")["activeTargets"]] == [""]
            yield ask
        finally:
            p.kill()


def query(prometheus, expression, *labels):
    found = prometheus("query", query=expression)["result"]
    return {tuple(each["metric"][label] for label in labels): float(each["value"][1]) for each in found}


def test_promtool_accepts_the_rules_their_tests_and_the_exposition(programs, secured):
    promtool(programs, "check", "rules", DEPLOY / "prometheus" / "rules.yml")
    promtool(programs, "test", "rules", DEPLOY / "prometheus" / "rules_test.yml")
    rules, tests = ((DEPLOY / "prometheus" / name).read_text() for name in ("rules.yml", "rules_test.yml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))
    reply = secured.request("GET", "/metrics", token=secured.admin)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    promtool(programs, "check", "metrics", input=reply.body)


def test_prometheus_has_the_latest_values_of_running_jobs_exactly(prometheus):
    expected = {('odd/"run"\\', name): value for name, value in VALUES.items()} | {("ranks/run", "loss"): 3.5}
    scraped = query(prometheus, "outfeed_run_value", "run", "series")
    assert {key: repr(value) for key, value in scraped.items()} == {key: repr(value) for key, value in expected.items()}
    assert query(prometheus, "outfeed_run_step", "project") == {("odd",): 7, ("ranks",): 8}


def test_prometheus_has_the_servers_health(prometheus):
    for expression, value in [
        ("outfeed_ingest_points_total", len(VALUES) + 4),
        ("outfeed_ingest_batches_total", 4),
        ("outfeed_open_streams", 3),
        ("outfeed_running_runs", 2),
        ("outfeed_access_refusals_total", 1),
        ('outfeed_rpc_calls_total{method="GetRun", code="NOT_FOUND"}', 1),
        ('outfeed_rpc_calls_total{method="Ingest", code="OK"}', 1),
        ('outfeed_rpc_seconds_count{method="GetRun"}', 1),
        ("outfeed_store_writable", 1),
    ]:
        assert query(prometheus, expression) == {(): value}, expression
    for positive in ("outfeed_commit_seconds_sum", "outfeed_store_bytes", 'outfeed_pool_threads{pool="decode"}'):
        assert query(prometheus, positive)[()] > 0


def test_the_rules_see_the_non_finite_values_and_nothing_else(prometheus):
    alerts = wait_until(lambda: query(prometheus, 'ALERTS{alertname="OutfeedRunNotFinite"}', "series"), "the alert")
    assert alerts.keys() == {("nan/loss",), ("inf/loss",)}
    assert query(prometheus, 'ALERTS{alertname!~".*NotFinite"}', "alertname") == {}


def test_rules_panels_and_manual_agree_with_the_series_that_exist(prometheus):
    existing = set(prometheus("label/__name__/values")) | set(prometheus("metadata"))
    dashboard = (DEPLOY / "grafana" / "outfeed.json").read_text()
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    for text in (dashboard, (DEPLOY / "prometheus" / "rules.yml").read_text(), manual):
        assert set(re.findall(r"\b(?:outfeed|process)_\w+", text)) - existing == set()
    assert {name for name in prometheus("metadata") if name.startswith("outfeed_") and name not in manual} == set()
    for panel in json.loads(dashboard)["panels"]:
        for target in panel.get("targets", []):
            expression = re.sub(r"\$\w+", ".*", target["expr"].replace("$__rate_interval", "1m"))
            found = prometheus("query", query=expression)["result"]
            assert found or panel["title"] == "Steps a second", expression


def test_a_projects_token_gets_only_that_projects_runs(secured):
    token = secured.token("read", "ranks")
    assert "?project=" in secured.request("GET", "/metrics", token=token).json()["message"]
    text = secured.request("GET", "/metrics?project=ranks", token=token).body.decode()
    assert 'outfeed_run_value{project="ranks",run="ranks/run",series="loss"} 3.5\n' in text
    assert not re.search("odd|outfeed_store", text)


def test_the_cap_is_shared_among_runs_and_what_it_leaves_out_is_counted(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"metrics": {"series": ["v4?", "v*"], "max_series": 11}}))
    with Server(tmp_path, "--config", tmp_path / "config.json") as server, Wire(server.address) as wire:
        many = {f"v{n}": n for n in range(50)}
        _streams = [log(wire, "p/a", many), log(wire, "p/b", many), log(wire, "p/c", {"v0": 0, "loss": 1})]
        text = server.scrape()
    shown = re.findall(r'outfeed_run_value\{project="p",run="p/(.)",series="(\w+)"', text)
    assert shown == [(run, f"v{n}") for run in "ab" for n in range(40, 45)] + [("c", "v0")]
    assert "outfeed_run_values_omitted 90\n" in text


def test_ranks_left_behind_by_a_restart_and_side_jobs_do_not_count(server, run_name):
    with Wire(server.address) as wire:
        for rank in range(2):
            log(wire, run_name, {"loss": 5}, step=100, id=f"old{rank}", rank=rank, world_size=2, launch_id="a").finish()
        stream = log(wire, run_name, {"reward": 1}, step=101, id="new", launch_id="a", restart_count=1, world_size=1)
        stream.send(batch=rows(2, (102, {"reward": 1, "loss": 0.125}), (9000, {"by_samples": 1})))
        stream.wait_for(2)
        log(wire, run_name, {"loss": 7, "imported_loss": 3}, step=5000, id="side", kind="WRITER_KIND_SIDE_JOB").finish()
        shown = re.findall(rf'outfeed_run_(\w+)\{{.*"{run_name}"(?:,series="(\w+)")?\}} (.*)', server.scrape())
    assert {(kind, series): float(value) for kind, series, value in shown} == {
        ("value", "loss"): 0.125,
        ("value", "imported_loss"): 3,
        ("step", ""): 102,
        ("logged_timestamp_seconds", ""): 1_700_000_000.002,
    }
