"""SIGHUP has the server read its config again, and interrupts nothing."""

import json
import re
import signal

import pytest

import outfeed
from tests.support.harness import Server, wait_until
from tests.support.watchdog import log_losses, open_run, receiver
from tests.support.wire import Wire, rows


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with Server(tmp_path, "--config", tmp_path / "config.json") as server:
        yield server


def hang_up(server, config):
    """Returns the line that the server logs."""

    def answers():
        return re.findall(r".*(?:reload|SIGHUP).*", server.log.read_text())

    before = len(answers())
    (server.folder / "config.json").write_text(json.dumps(config))
    server.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: answers()[before:], "the reload")[0]


def test_new_rules_webhooks_and_metrics_hold_for_a_job_that_is_running(configured):
    with receiver() as (url, posts), open_run(configured, "p/run") as run:
        log_losses(run, [5], name="heat")
        rule = {"rule": "threshold", "names": ["heat"], "above": 1, "action": "stop"}
        config = {"watchdog": {"rules": [rule], "webhooks": [{"url": url}]}, "metrics": {"series": ["heat"]}}
        assert "reloaded" in hang_up(configured, config)
        assert 'series="heat"} 5' in configured.scrape()
        assert not run.should_stop
        log_losses(run, [6], name="heat", first_step=1)
        wait_until(lambda: run.should_stop, "the stop")
        assert posts.get(timeout=60)[2]["alert"]["rule"] == "threshold"


def test_new_models_and_limits_hold_and_a_stream_stays_open(configured):
    with Wire(configured.address) as wire, outfeed.Client(configured.address) as client:
        stream = wire.ingest("p/run")
        model = {"name": "new", "kind": "EMISSION_KIND_PROBS", "blank": 0}
        hang_up(configured, {"models": [model], "limits": {"max_streams": 7, "max_series_per_run": 1}})
        assert [model.name for model in client.models()] == ["new"]
        assert "outfeed_open_streams_limit 7\n" in configured.scrape()
        stream.send(batch=rows(1, (0, {"a": 1, "b": 2})))
        stream.wait_for(1)
        assert len(client.series("p/run")) == 1


def test_a_wrong_config_changes_nothing_and_a_new_retention_is_applied(configured):
    with Wire(configured.address) as wire, outfeed.Client(configured.address) as client:
        wire.call("Write", hello={"writer": {"id": "w", "run": "p/old"}}, batches=[rows(1, (0, {"a": 1}))], end={})
        wrong = {"limits": {"max_streams": 7}, "models": [{"name": "m", "vocabulary_file": "absent.txt"}]}
        assert re.search("the present one stays.*absent.txt", hang_up(configured, wrong))
        assert "outfeed_open_streams_limit 32768\n" in configured.scrape()
        hang_up(configured, {"retention": {"max_bytes": 1, "min_age_days": 0, "start_delay_seconds": 0}})
        wait_until(lambda: not client.runs(), "the run to be deleted")


def test_a_server_with_no_config_says_so_and_lives(own_server):
    assert "no --config" in hang_up(own_server, {})
    assert "outfeed_open_streams 0" in own_server.scrape()
