"""Webhooks, against receivers on loopback."""

import math
import ssl
import subprocess
import threading
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from tests.support.harness import wait_until
from tests.support.watchdog import AT_ONCE, configured_server, log_losses, open_run, receiver
from tests.support.wire import Wire, rows


def self_signed(folder):
    certificate, key = folder / "receiver.pem", folder / "receiver.key"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", "/CN=receiver", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def test_json_and_slack_over_https_with_filters(tmp_path, monkeypatch):
    name, signed = "tests/<!channel> & co", "/hook%2F1?sig=a%2Bb%3D&key=%2F%20"
    with receiver(lambda: 204) as (plain, posts), receiver(tls=self_signed(tmp_path)) as (secure, slack_posts):
        monkeypatch.setenv("SLACK_URL", f"{secure}/services/secret")
        webhooks = [
            {
                "url": plain + signed,
                "headers": {"Authorization": "Bearer x"},
                "rules": ["non_finite_loss"],
            },
            {"url": f"{plain}/other", "runs": ["speech/*"]},
            {"url": f"{secure}/untrusted-secret"},
            {"url_env": "SLACK_URL", "format": "slack", "ca_file": "receiver.pem", "rules": ["non_finite_loss"]},
        ]
        with configured_server(tmp_path, webhooks=webhooks, dashboard_url="https://outfeed.example/") as server:
            with Wire(server.address) as wire:  # Its times are years old, as those of an import are.
                wire.call(
                    "Write",
                    hello={"writer": {"id": "w", "run": "tests/old"}},
                    batches=[rows(1, (0, {"loss": math.nan}))],
                )
            with open_run(server, name, rules=AT_ONCE) as run:
                run.log_tensor("fc/output", np.float32([1, math.nan]), 3)
                log_losses(run, [math.nan] * 20, first_step=3)
            path, headers, notice, _ = posts.get(timeout=60)
            _, _, slack, _ = slack_posts.get(timeout=60)
            wait_until(lambda: "did not take alert" in server.log.read_text(), "the untrusted receiver to be refused")
        assert posts.empty()
        assert slack_posts.empty()

    link = "https://outfeed.example/#/incident?run=tests/%3C%21channel%3E%20%26%20co"
    assert (urlsplit(path).path, parse_qsl(urlsplit(path).query)) == ("/hook%2F1", [("sig", "a+b="), ("key", "/ ")])
    assert (headers["Authorization"], headers["Content-Type"]) == ("Bearer x", "application/json")
    assert (notice["run"], notice["url"]) == (name, link)
    assert (notice["alert"]["rule"], notice["alert"]["step"], notice["alert"]["stopped"]) == (
        "non_finite_loss",
        "3",
        True,
    )
    assert "First non-finite tensor: fc/output" in notice["why"]
    assert (
        slack["text"]
        == f"tests/&lt;!channel&gt; &amp; co was asked to stop by non_finite_loss\n{notice['why']}\n{link}"
    )
    assert "secret" not in server.log.read_text()


def test_a_stop_that_follows_its_alert_is_a_notice_of_its_own(tmp_path, run_name):
    with (
        receiver() as (url, posts),
        configured_server(tmp_path, webhooks=[{"url": url}]) as server,
        open_run(server, run_name) as run,
    ):
        log_losses(run, [math.nan])
        first = posts.get(timeout=60)[2]
        log_losses(run, [math.nan] * 19, first_step=1)
        second = posts.get(timeout=60)[2]
    assert [notice["alert"].get("stopped", False) for notice in (first, second)] == [False, True]
    assert first["alert"]["number"] == second["alert"]["number"] and first["id"] != second["id"]
    assert posts.empty()


def test_a_hung_receiver_holds_up_no_ingest_and_is_retried_after_a_restart(tmp_path, run_name):
    release, statuses = threading.Event(), iter([503, 500, 200])

    def answer():
        release.wait(60)
        return next(statuses)

    with receiver(answer) as (url, posts), configured_server(tmp_path, webhooks=[{"url": url}]) as server:
        with open_run(server, run_name) as run:
            log_losses(run, [math.nan])
            tries = [posts.get(timeout=60)]
            log_losses(run, [1] * 1000, "accuracy")
        release.set()
        wait_until(lambda: "trying again" in server.log.read_text(), "the first failure")
        server.restart()
        tries += [posts.get(timeout=60), posts.get(timeout=60)]
    assert len({notice["id"] for _, _, notice, _ in tries}) == 1
    assert tries[2][3] - tries[1][3] >= 2
    assert posts.empty()
