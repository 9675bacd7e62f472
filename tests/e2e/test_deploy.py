"""The files in deploy/. No container engine is needed: the real server is started with the arguments that they give."""

import base64
import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import urllib.request

import pytest

import outfeed
from tests.support.harness import BIN, ROOT, Server
from tests.support.secured import SecuredServer
from tools import environment

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "outfeed"


def tool(name, *arguments, status=0, **options):
    tools = environment.ensure("deploy")
    variables = {**tools.variables(), "KUBECONFIG": os.devnull}
    result = subprocess.run([tools.program(name), *arguments], env=variables, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def render(values, status=0):
    return tool("helm", "template", "team", CHART, "--values=-", input=json.dumps(values), status=status)


def objects(values):
    found = json.loads(tool("yq", "--slurp", ".", input=render(values)))
    return {item["kind"]: item for item in found if item}


def on_loopback(arguments):
    """Without the flags that the harness gives in its own way."""
    return shlex.split(re.sub(r"--(data|grpc|http) \S+", "", shlex.join(arguments)))


def test_the_chart_passes_helms_checks_and_has_the_programs_version():
    tool("helm", "lint", "--strict", CHART)
    assert f"appVersion: {outfeed.__version__}\n" in (CHART / "Chart.yaml").read_text()
    for file in ("compose.yaml", "Dockerfile"):
        assert set(re.findall(r"outfeed:(\d+\.[\d.]+)", (DEPLOY / file).read_text())) == {outfeed.__version__}


@pytest.mark.parametrize("values", [{}, {"tls": {"enabled": False}}, {"secure": False}], ids=str)
def test_the_server_starts_as_the_chart_says_and_answers_its_probes(tmp_path, values):
    made = objects(values)
    [container] = made["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    [claim] = made["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": "/data"} in container["volumeMounts"]
    (tmp_path / "config.json").write_bytes(base64.b64decode(made["Secret"]["data"]["config.json"]))
    arguments = [argument.replace("/etc/outfeed/settings", str(tmp_path)) for argument in container["args"]]

    with Server(tmp_path, *arguments) as server:
        assert (server.data / "admin-token").exists() == values.get("secure", True)
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            context = ssl.create_default_context(cafile=server.data / "ca.pem") if probe["scheme"] == "HTTPS" else None
            opener = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
            )
            with opener.open(f"{probe['scheme'].lower()}://{server.http}{probe['path']}") as reply:
                assert reply.status == 200


def test_a_webhooks_variable_reaches_the_server_or_the_chart_is_refused(tmp_path, monkeypatch):
    config = {"watchdog": {"webhooks": [{"url_env": "SLACK_WEBHOOK_URL", "format": "slack"}]}}
    assert "url_env is SLACK_WEBHOOK_URL" in render({"config": config}, status=1)
    assert "name: slack" in render({"config": config, "envFrom": [{"secretRef": {"name": "slack"}}]})

    made = objects({"config": config, "env": [{"name": "SLACK_WEBHOOK_URL", "value": "http://127.0.0.1:1/unused"}]})
    for variable in made["StatefulSet"]["spec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    (tmp_path / "config.json").write_bytes(base64.b64decode(made["Secret"]["data"]["config.json"]))
    with Server(tmp_path, "--config", tmp_path / "config.json") as server:
        assert "outfeed_webhook_failures_total 0" in server.scrape()


def test_replicas_need_a_store_whose_uri_shows_only_in_a_secret():
    assert "several replicas need a store" in render({"replicas": 2}, status=1)
    uri = "mongodb://outfeed:hunter2@mongos/"
    made = objects({"replicas": 3, "store": {"uri": uri}})
    assert "hunter2" not in json.dumps(made)
    assert base64.b64decode(made["Secret"]["data"]["uri"]).decode() == uri
    assert made["Deployment"]["spec"]["replicas"] == 3
    pod = made["Deployment"]["spec"]["template"]["spec"]
    assert {"name": "store", "secret": {"secretName": made["Secret"]["metadata"]["name"]}} in pod["volumes"]
    assert "--store-file=/etc/outfeed/store/uri" in pod["containers"][0]["args"]
    assert "--store-file" in subprocess.check_output([BIN / "outfeed-server", "--help"], text=True)


def test_the_images_command_starts_a_server_for_which_compose_prepares_prometheus(tmp_path):
    compose = ["docker-compose", "--file", DEPLOY / "compose.yaml"]
    assert tool(*compose, "config", "--services").split() == ["outfeed"]
    services = json.loads(tool(*compose, "--profile=prometheus", "config", "--format=json"))
    script = services["services"]["prometheus-setup"]["entrypoint"][0].replace("/opt/outfeed/share/outfeed", str(ROOT))
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (.*)", dockerfile, re.MULTILINE) == ["7411:7411"]
    entrypoint, command = map(json.loads, re.findall(r"^(?:ENTRYPOINT|CMD) (.*)", dockerfile, re.MULTILINE))

    server = SecuredServer(tmp_path / "server")
    server.arguments = on_loopback(entrypoint[1:] + command)
    with server:
        for _ in range(2):
            variables = {"OUTFEED_SERVER": server.address, "PATH": f"{BIN}:{os.defpath}"}
            subprocess.run([script, server.data, tmp_path], env=variables, check=True)
        assert len(server.api(server.admin, "ListTokens")["tokens"]) == 2
        assert server.request("GET", "/metrics", token=(tmp_path / "token").read_text().strip()).status == 200
    assert {"ca.pem", "prometheus.yml", "rules.yml"} <= {file.name for file in tmp_path.iterdir()}


def test_the_units_command_starts_a_secured_server_and_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "outfeed.service").read_text()
    with Server(tmp_path, *on_loopback(re.search(r'OUTFEED_FLAGS=(.*)"', unit)[1].split())) as server:
        assert (server.data / "admin-token").exists()
    if not shutil.which("systemd-analyze"):
        pytest.skip("this machine has no systemd")
    (copy := tmp_path / "outfeed.service").write_text(unit.replace("/opt/outfeed/bin", str(BIN)))
    result = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "outfeed.service" not in result.stderr
