"""Each rule on data made for it, and on look-alikes that it must leave alone."""

import json
import math
import subprocess

import numpy as np
import pytest

import outfeed
from tests.support.harness import BIN, cli, wait_until
from tests.support.watchdog import alerts_of, configured_server, log_losses, open_run
from tests.support.wire import Wire, rows


@pytest.fixture
def run(server, run_name):
    with open_run(server, run_name) as opened:
        yield opened


def falling(steps, seed=0):
    return (0.2 + 2 * np.exp(-np.arange(steps) / 100)) * np.random.default_rng(seed).lognormal(0, 0.05, steps)


def noise(scale, seed=0):
    return (np.random.default_rng(seed).normal(size=(8, 8)) * scale).astype(np.float32)


def test_the_names_that_count_as_a_loss(server):
    losses = ["loss", "train/loss", "val_loss", "Loss/train", "MSELoss", "ctcLoss", "losses/policy", "loss3"]
    others = ["loss_scale", "amp/loss_scale", "kl_loss_weight", "best_loss", "loss/std", "lossless", "gloss", "auc"]
    losses += ["min_snr_loss", "loss/time_domain", "loss/count_head", "weighted_loss", "loss_epoch"]
    others += ["losses/explained_variance", "loss/val_best", "val_loss_ema_best", "loss/train_std", "min_val_loss"]
    others += ["loss/train/grad_norm", "loss/perplexity", "loss_scale/train"]
    with Wire(server.address) as wire:
        for number, name in enumerate(losses + others):
            hello = {"writer": {"id": "writer", "run": f"tests/loss-name-{number}"}}
            state = wire.call("Write", hello=hello, batches=[rows(1, (0, {name: math.nan}))]).state
            assert state.HasField("stop") == (name in losses), name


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


@pytest.mark.parametrize(
    ("losses", "rules"),
    [
        (np.r_[falling(300), 0.3 * 1.02 ** np.arange(200)], ["divergence"]),
        ([2.3, 90, 800, 3000, 500, 40, 2.4], ["divergence"]),
        (np.r_[falling(300), np.full(100, 2.3)], ["loss_spike", "divergence"]),
        (np.random.default_rng(0).normal(2.3, 0.02, 3000), ["plateau"]),
        (np.r_[falling(800), np.full(3000, 0.2)], ["plateau"]),
    ],
    ids=["slow rise", "blow-up at once", "collapse to chance", "never learns", "learns and then stands"],
)
def test_a_loss_that_goes_wrong(run, client, losses, rules):
    log_losses(run, losses)
    assert [alert.rule for alert in client.alerts(run)] == rules


def healthy_curves():
    chance, steps = np.random.default_rng(1), np.arange(1500)
    decay = 2.3 * np.exp(-steps / 300)
    yield "single samples", (0.2 + decay) * chance.exponential(size=1500)
    yield "warm restarts", 0.01 + decay + 0.2 * np.exp(-(steps % 400) / 40)
    yield "through zero", 3 - np.log1p(steps) + chance.normal(0, 0.2, 1500)
    yield "down to zero", np.maximum(0, 1 - steps / 100)
    yield "zero at first", np.r_[np.zeros(100), falling(1400)]
    yield "a power law", 2 + 9 / (1 + np.arange(30_000)) ** 0.3 + chance.normal(0, 0.05, 30_000)


@pytest.mark.parametrize("curve", dict(healthy_curves()))
def test_a_healthy_loss(run, client, curve):
    log_losses(run, dict(healthy_curves())[curve])
    assert client.alerts(run) == []


def test_losses_that_may_rightly_rise_are_left_alone(run, client):
    for name in ("val/loss", "kl_loss", "d_loss", "policy_loss"):
        log_losses(run, 0.1 * 1.05 ** np.arange(100), name)
    assert client.alerts(run) == []


def test_a_part_may_rise_while_the_total_falls(run, client):
    for step, total in enumerate(falling(700)):
        run.log({"sparsity_loss": 0.001 + step / 1e4, "loss": total}, step=step)
    assert run.flush(60)
    assert client.alerts(run) == []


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
        log_losses(run, [math.nan])
        assert not run.should_stop


def test_a_resumed_run_is_judged_by_where_the_loss_first_began(own_server, run_name):
    with open_run(own_server, run_name) as run:
        log_losses(run, falling(100))
    own_server.restart()
    with open_run(own_server, run_name, resume_step=5000) as run:
        log_losses(run, np.r_[np.full(50, 0.01), np.full(50, 0.1)], first_step=5000)  # A warm restart.
        assert alerts_of(own_server, run) == []
        log_losses(run, np.full(50, 2.3), first_step=5100)
    assert "divergence" in [rule for rule, *_ in alerts_of(own_server, run)]


def test_gradients_that_explode_make_one_alert_for_all_tensors(run, client):
    for step in range(60):
        for layer in range(20):
            run.log_tensor(f"fc{layer}.weight/grad", noise(0.01 * 1.5 ** max(0, step - 30)), step, role="gradient")
    assert run.flush(60)
    [alert] = client.alerts(run)
    assert (alert.rule, alert.name, alert.tensor) == ("exploding_gradients", "fc0.weight/grad", True)
    assert 42 <= alert.step <= 44


def test_a_gradient_norm_explodes_but_a_scaler_overflow_does_not(server, run):
    log_losses(run, [1, 0.9, math.inf, 1.1, math.nan, 0.8, 900], "train/grad_norm")
    assert alerts_of(server, run) == [("exploding_gradients", "train/grad_norm", 6, 0)]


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


def test_a_growing_loss_scale_is_no_explosion(server, run):
    for step in range(14):
        scaled = (noise(1) * 2.0**step).astype(np.float16)
        run.log_tensor("fc.weight/grad", scaled * np.float16(2), step, role="gradient", loss_scale=2.0**step)
    assert run.flush(60)
    assert alerts_of(server, run) == []


def test_vanishing_gradients_and_dead_activations(server, run):
    for step in range(0, 300, 50):
        run.log_tensor("conv.bias/grad", noise(1e-10), step, role="gradient")
        run.log_tensor("unused.weight/grad", noise(0), step, role="gradient")
        run.log_tensor("fc1.weight/grad", noise(1e-10), step, role="gradient")
        run.log_tensor("adapter/output", noise(step), step, role="activation")
        run.log_tensor("sparse/output", np.maximum(noise(1) - 1.5, 0), step, role="activation")
        run.log_tensor("relu/output", noise(step < 100), step, role="activation")
    assert run.flush(60)
    assert alerts_of(server, run) == [
        ("vanishing_gradients", "fc1.weight/grad", 100, 0),
        ("dead_activations", "relu/output", 200, 0),
    ]


def test_a_weight_that_ignores_its_gradient_but_not_a_frozen_one(server, run):
    for step in range(0, 300, 50):
        for name in ("stuck", "moving"):
            run.log_tensor(f"{name}/grad", noise(0.01, step), step, role="gradient")
        for name in ("frozen", "stuck", "moving"):
            run.log_tensor(name, noise(1, step if name == "moving" else 0), step, role="weight")
    assert run.flush(60)
    assert alerts_of(server, run) == [("unchanging_weights", "stuck", 100, 0)]


def test_weights_that_all_stand_still(server, run):
    for step in range(0, 300, 50):
        run.log_tensor("fc.weight", noise(1), step, role="weight")
    assert run.flush(60)
    assert alerts_of(server, run) == [("unchanging_weights", "fc.weight", 100, 0)]


def test_nearness_to_overflow_goes_by_the_dtype(run, client):
    run.log_tensor("scores", np.float16([-65504, 3]), 0)
    run.log_tensor("wide", np.float32([4e4]), 0)
    run.log_tensor("counts", np.uint8([255]), 0)
    run.log_tensor("narrow", np.float16([4e4]), 1)
    assert run.flush(60)
    [alert] = client.alerts(run)
    assert alert.message == "narrow reached 4e4 at step 1 on rank 0, near overflow: float16 ends at 65,504."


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
    for step in range(3):
        run.log({f"task{number}/loss": math.nan for number in range(10_000)}, step=step)
    assert run.flush(60)
    assert run.should_stop
    assert len(client.alerts(run)) == 8


def test_a_rule_that_has_used_up_its_alerts_can_still_stop(run, client):
    threshold = {"rule": "threshold", "names": "x", "above": 1}
    run.set_rules(threshold)
    log_losses(run, ([2] + [0] * 15) * 70, "x")
    assert len(client.alerts(run)) == 50
    run.set_rules({**threshold, "action": "stop"})
    log_losses(run, [3], "x", first_step=2000)
    assert run.should_stop
    assert [alert.step for alert in client.alerts(run) if alert.stopped] == [2000]


def test_a_runs_rules_lie_over_the_servers(tmp_path, run_name):
    rules = [{"rule": "*", "action": "off"}, {"rule": "loss_spike", "action": "stop", "limit": 9}]
    with (
        configured_server(tmp_path, rules=rules, loss_names=["objective"]) as server,
        open_run(server, run_name) as run,
    ):
        log_losses(run, [math.nan], "objective")
        assert alerts_of(server, run) == []

        cli(server, "rules", run_name, "non_finite_loss", "--action", "stop")
        listed = json.loads(cli(server, "--json", "rules", run_name, "loss_spike", "--action", "alert").stdout)
        assert listed["loss_names"] == ["objective"]
        assert [rule for rule in listed["rules"] if rule["action"] != "off"] == [
            {"rule": "non_finite_loss", "action": "stop"},
            {"rule": "loss_spike", "action": "alert", "limit": 9},
        ]
        run.log({"loss": math.nan, "objective": math.inf}, step=1)
        assert run.flush(60)
        assert run.stop_reason == "objective became Inf at step 1 on rank 0."

        assert cli(server, "rules", run_name, "--reset").stdout == cli(server, "rules").stdout


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"rule": "spike"}, "there is no rule .*choose from non_finite_loss"),
        ({"rule": "plateau", "action": "kill"}, "choose from alert, stop, off"),
        ({"rule": "plateau", "seconds": 5}, "no setting `seconds`"),
        ({"rule": "divergence", "limit": 0.5}, "must be above 1"),
        ({"rule": "threshold", "above": 1}, "give `names`"),
        ({"rule": "threshold", "names": "x"}, "give `above`, `below` or both"),
        ({"rule": "threshold", "names": "x", "above": 1, "statistic": "median"}, "choose from mean"),
        ({"rule": "plateau", "patients": 5}, "patients"),
    ],
)
def test_a_wrong_rule_is_refused_by_name(run, client, rule, complaint):
    run.set_rules(rule)
    run.log({"loss": 1})
    assert not run.flush(60)
    assert client.history(run, "loss").values.tolist() == [1]
    [gap] = client.run(run).gaps
    assert "rule" in gap.reason
    with pytest.raises(outfeed.InvalidArgumentError, match=complaint):
        client.set_rules(run, rule)
    assert client.rules(run) == client.rules()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"rules": [{"rule": "plateau", "limit": 7}]}, "watchdog.rules[0]"),
        ({"webhooks": [{"url": "ftp://127.0.0.1/secret"}]}, "webhooks[0]: its URL must begin with http"),
        ({"webhooks": [{"url": "http://127.0.0.1/secret", "format": "teams"}]}, "choose json or slack"),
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
