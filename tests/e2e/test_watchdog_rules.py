"""The rules in a running server. Each rule's own cases lie beside it, in server/watchdog/rules."""

import json
import math
import subprocess

import numpy as np
import pytest

import outfeed
from tests.support.harness import BIN, Server, cli, wait_until
from tests.support.watchdog import DEAD, alerts_of, configured_server, log_losses, open_run
from tests.support.wire import Wire


@pytest.fixture
def run(server, run_name):
    with open_run(server, run_name) as opened:
        yield opened


def falling(steps, seed=0):
    return (0.2 + 2 * np.exp(-np.arange(steps) / 100)) * np.random.default_rng(seed).lognormal(0, 0.05, steps)


def noise(scale, seed=0):
    return (np.random.default_rng(seed).normal(size=(8, 8)) * scale).astype(np.float32)


def test_a_nan_that_stands_for_no_samples_is_no_fault(run, client):
    run.log({"loss": math.nan}, count=0)
    assert run.flush(60)
    assert (run.should_stop, client.alerts(run), client.why(run)) == (False, [], None)


def test_each_spike_gets_one_alert_with_its_evidence(run, client):
    losses = falling(900)
    losses[[400, 401, 700]] = 5, 7, 5
    log_losses(run, losses)
    first, second = client.alerts(run)
    assert [(alert.rule, alert.step) for alert in (first, second)] == [("loss_spike", 400), ("loss_spike", 700)]
    assert first.evidence.lead_up == list(enumerate(losses))[369:401]
    assert first.evidence.baseline == pytest.approx(losses[385:400].mean(), rel=0.1)
    assert first.evidence.baseline < first.evidence.limit < first.evidence.value == 5
    assert first.resolved
    assert not run.should_stop


def test_a_rank_that_stays_at_fault_is_not_hidden_by_one_that_recovers(server, run_name):
    rules = {"rule": "threshold", "names": "heat", "above": 80}
    with (
        open_run(server, run_name, rank=0, world_size=2, rules=rules) as brief,
        open_run(server, run_name, rank=1, world_size=2) as lasting,
    ):
        log_losses(brief, [90] + [70] * 39, "heat")
        log_losses(lasting, [90] * 40, "heat")
    with outfeed.Client(server.address) as client:
        assert [(alert.rank, bool(alert.resolved)) for alert in client.alerts(run_name)] == [(0, True), (1, False)]


def test_a_jobs_rules_end_with_its_attempt_and_lie_under_those_set_by_hand(server, client, run_name):
    with open_run(server, run_name, rules={"rule": "threshold", "names": "lr", "above": 0, "action": "stop"}) as run:
        log_losses(run, [1], "lr")
        assert run.should_stop
    client.set_rules(run_name, {"rule": "non_finite_loss", "action": "alert"}, merge=True)
    with open_run(server, run_name) as run:
        log_losses(run, [1], "lr")
        run.set_rules({"rule": "*", "action": "stop"})
        log_losses(run, DEAD)
        assert not run.should_stop


def test_a_series_that_there_is_no_room_to_store_is_still_guarded(tmp_path, run_name):
    (tmp_path / "config.json").write_text('{"limits": {"max_series_per_run": 1}}')
    with Server(tmp_path, "--config", tmp_path / "config.json") as server, open_run(server, run_name) as run:
        log_losses(run, [1], "lr")
        for step in range(20):
            run.log({"loss": math.nan}, step=step)
        assert not run.flush(60)
        assert wait_until(lambda: run.stop_reason, "the stop").startswith("loss became NaN at step 0")
        with outfeed.Client(server.address) as client:
            assert [series.name for series in client.series(run)] == ["lr"]


def test_a_gradient_norm_that_comes_in_shares_explodes_too(server, run_name):
    with Wire(server.address) as wire:
        for rank in (1, 0):
            shares = [
                {"step": step, "norm": {"share": rank, "share_count": 2, "sum_of_squares": size**2}}
                for step, size in enumerate([1, 0.9, 1.1, 0.8, 900 if rank else 1])
            ]
            hello = {"writer": {"id": f"rank{rank}", "run": run_name, "rank": rank, "world_size": 2}}
            batch = {"number": 1, "names": ["watch/grad_norm"], "evaluations": shares}
            wire.call("Write", hello=hello, batches=[batch], end={})
    alerts = wait_until(lambda: alerts_of(server, run_name), "the alert")
    assert [alert[:3] for alert in alerts] == [("exploding_gradients", "watch/grad_norm", 4)]


def test_a_weight_that_ignores_its_gradient_but_not_a_frozen_one(server, run):
    for step in range(0, 300, 50):
        for name in ("stuck", "moving"):
            run.log_tensor(f"{name}/grad", noise(0.01, step), step, role="gradient")
        for name in ("frozen", "stuck", "moving"):
            run.log_tensor(name, noise(1, step if name == "moving" else 0), step, role="weight")
    assert run.flush(60)
    assert alerts_of(server, run) == [("unchanging_weights", "stuck", 100, 0)]


def test_a_rank_that_stands_apart(server, run_name):
    runs = [open_run(server, run_name, rank=rank, world_size=4) for rank in range(4)]
    for rank, run in enumerate(runs):
        log_losses(run, falling(200, rank) * (3 if rank == 2 else 1))
    for run in runs:
        assert run.close(60)
    [(rule, name, _, rank)] = wait_until(lambda: alerts_of(server, run_name), "an alert")
    assert (rule, name, rank) == ("rank_outlier", "loss", 2)


def test_thresholds_on_scalars_and_tensors(server, run_name, client):
    rules = [
        {"rule": "threshold", "names": "gpu/*", "exclude": "gpu/fan", "above": 90, "patience": 3},
        {"rule": "threshold", "names": ["embedding"], "statistic": "std", "below": 0.01, "action": "stop"},
    ]
    with open_run(server, run_name, rules=rules) as run:
        for name in ("gpu/heat", "gpu/fan"):
            log_losses(run, [95, 95, 80, 95, math.nan, 95, 96, 97, 98], name)
        assert not run.should_stop
        run.log_tensor("embedding", np.float32([1, 1]), 9)
        assert run.flush(60)
        assert run.stop_reason == "The std of embedding is 0 at step 9 on rank 0, below the threshold of 0.01."
    assert client.alerts(run)[0].message == (
        "gpu/heat is 96 at step 6 on rank 0, above the threshold of 90 for 3 points."
    )
    assert len(client.alerts(run)) == 2


def test_a_threshold_on_a_derived_metric_waits_for_the_whole_step(server, run):
    run.set_rules({"rule": "threshold", "names": "eval/auc", "below": 0.6, "action": "stop"})
    run.log_predictions("eval/auc", [0.4, 0.5], [1, 0], step=1)
    assert run.flush(60)
    run.log_predictions("eval/auc", [0.9, 0.8, 0.1, 0.2], [1, 1, 0, 0], step=1)
    run.log_predictions("eval/auc", [0.1, 0.9], [1, 0], step=2)
    run.log({"lr": 1}, step=3)
    wait_until(lambda: run.should_stop, "the stop")
    assert alerts_of(server, run) == [("threshold", "eval/auc", 2, 0)]


def test_ten_thousand_bad_series_make_a_handful_of_alerts(run, client):
    for step in range(20):
        run.log({f"task{number}/loss": math.nan for number in range(10_000)}, step=step)
    assert run.flush(60)
    assert run.should_stop
    assert len(client.alerts(run)) == 8


def test_a_runs_rules_lie_over_the_servers(tmp_path, run_name):
    rules = [{"rule": "*", "action": "off"}, {"rule": "loss_spike", "action": "stop", "limit": 9}]
    with (
        configured_server(tmp_path, rules=rules, loss_names=["objective"]) as server,
        open_run(server, run_name) as run,
    ):
        log_losses(run, [math.nan], "objective")
        assert alerts_of(server, run) == []

        cli(server, "rules", run_name, "non_finite_loss", "--action", "stop", "--patience", "1")
        listed = json.loads(cli(server, "--json", "rules", run_name, "loss_spike", "--action", "alert").stdout)
        assert listed["loss_names"] == ["objective"]
        assert [rule for rule in listed["rules"] if rule["action"] != "off"] == [
            {"rule": "non_finite_loss", "action": "stop", "patience": 1},
            {"rule": "loss_spike", "action": "alert", "limit": 9},
        ]
        run.log({"loss": math.nan, "objective": math.inf}, step=1)
        assert run.flush(60)
        assert run.stop_reason == "objective became Inf at step 1 on rank 0."

        assert cli(server, "rules", run_name, "--reset").stdout == cli(server, "rules").stdout


def test_a_wrong_rule_is_refused_by_name(run, client):
    rule = {"rule": "plateau", "seconds": 5}
    run.set_rules(rule)
    run.log({"loss": 1})
    assert not run.flush(60)
    assert client.history(run, "loss").values.tolist() == [1]
    [gap] = client.run(run).gaps
    assert "rule" in gap.reason
    with pytest.raises(outfeed.InvalidArgumentError, match="no setting `seconds`"):
        client.set_rules(run, rule)
    assert client.rules(run) == client.rules()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"rules": [{"rule": "plateau", "limit": 7}]}, "watchdog.rules[0]"),
        ({"webhooks": [{"url": "ftp://127.0.0.1/secret"}]}, "webhooks[0]: its URL must begin with http"),
        ({"webhooks": [{"url_env": "OUTFEED_NO_SUCH_VARIABLE"}]}, "is not set"),
    ],
)
def test_a_wrong_config_keeps_the_server_from_starting(tmp_path, settings, complaint):
    server = configured_server(tmp_path, **settings)
    command = [BIN / "outfeed-server", "--data", server.data, "--grpc", server.address, "--http", server.http]
    result = subprocess.run([*command, *server.arguments], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "secret" not in result.stderr
