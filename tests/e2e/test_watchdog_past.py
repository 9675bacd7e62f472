"""The rules go on from what is stored: after a restart of the server, and after a resume of the job."""

import math

import numpy as np
import pytest

import outfeed
from tests.support.harness import wait_until
from tests.support.watchdog import alerts_of, log_losses, open_run
from tests.support.wire import Wire

RULES = [{"rule": "threshold", "names": "heat", "above": 80, "patience": 60}]


def troubled_step(run, step, random):
    """Each series goes wrong in a way that only its past shows, at or soon after step 300."""
    late = max(step - 290, 0)
    loss = (0.5 + 3 * math.exp(-step / 60)) * random.lognormal(0, 0.02) * 1.03**late
    values = {"loss": 9 if step == 302 else loss, "grad_norm": 1.1 ** max(step - 255, 0), "heat": 90 * (step > 250)}
    run.log(
        values | {"mse": math.nan if step > 297 else 1 / (1 + step), "aux_loss": math.nan if step == 295 else 1}, step
    )
    if step % 10 == 0:
        values = random.normal(size=32).astype(np.float32)
        run.log_tensor("act/output", values * (step < 290), step)
        run.log_tensor("fc.weight/grad", values * (5 if step > 300 else 0.01), step)
    if step == 399:
        log_losses(run, [math.nan] * 12, first_step=400)


def summary(server, name):
    with outfeed.Client(server.address) as client:
        alerts = [(alert.rule, alert.message, bool(alert.resolved), alert.stopped) for alert in client.alerts(name)]
        return sorted(alerts), client.run(name).stop_reason


def train(run, interrupt):
    random = np.random.default_rng(0)
    for step in range(400):
        troubled_step(run, step, random)
        if step in (100, 300, 399):
            assert run.flush(60)
            interrupt(step)
    log_losses(run, [math.nan] * 8, first_step=412)


def test_a_restart_or_a_kill_changes_no_alert(server, own_server, run_name):
    def interrupt(step):
        (own_server.stop if step == 100 else own_server.kill)()
        own_server.start()

    with open_run(server, run_name, rules=RULES) as run:
        train(run, lambda step: None)
    with open_run(own_server, run_name, rules=RULES) as run:
        train(run, interrupt)
    alerts, stop_reason = summary(server, run_name)
    rules = {"loss_spike", "divergence", "exploding_gradients", "dead_activations", "threshold", "non_finite_series"}
    assert {rule for rule, *_ in alerts} == rules | {"non_finite_loss"}
    assert stop_reason == "loss became NaN at step 400 on rank 0, and has stayed so for 20 points."
    assert summary(own_server, run_name) == (alerts, stop_reason)


def test_a_long_curve_is_sampled_and_still_judged_by_its_start(own_server, run_name):
    steps = np.arange(150_000)
    with open_run(own_server, run_name) as run:
        log_losses(run, 2 + 9 / (1 + steps / 1000) ** 0.5)
        own_server.restart()
        log_losses(run, [4.5] * 50, first_step=150_000)  # Far above its best, but not half of the way back.
        assert alerts_of(own_server, run) == []
        log_losses(run, [9] * 50, first_step=150_050)
    assert alerts_of(own_server, run_name) == [("loss_spike", "loss", 150_050, 0), ("divergence", "loss", 150_069, 0)]


@pytest.mark.parametrize("options", [{"resume_step": 200}, {}], ids=["said", "unsaid"])
def test_a_resume_goes_on_from_the_curve_before_its_checkpoint(server, run_name, options):
    falling = 0.2 + 2 * np.exp(-np.arange(200) / 40)
    with open_run(server, run_name) as run:
        log_losses(run, [*falling, *[math.nan] * 19])
    with open_run(server, run_name, **options) as run:
        log_losses(run, [2.2, math.nan], first_step=200)  # Its weights were not loaded.
        assert not run.should_stop
    assert [alert[0::2] for alert in alerts_of(server, run_name)] == [
        ("non_finite_loss", 200),
        ("loss_spike", 200),
        ("non_finite_loss", 201),
    ]


def test_a_rerun_owes_nothing_to_the_run_before(server, run_name):
    for scale in (1, 100):
        with open_run(server, run_name) as run:
            log_losses(run, scale * (0.2 + 2 * np.exp(-np.arange(200) / 40)), first_step=1)
        assert alerts_of(server, run_name) == []


def test_a_gradient_norm_that_comes_in_shares_keeps_its_usual_size(own_server, run_name):
    def write(number, sizes, **more):
        with Wire(own_server.address) as wire:
            shares = [{"step": step, "norm": {"share_count": 1, "sum_of_squares": size**2}} for step, size in sizes]
            batch = {"number": number, "names": ["watch/grad_norm"], "evaluations": shares}
            wire.call("Write", hello={"writer": {"id": "w", "run": run_name}}, batches=[batch], **more)

    write(1, enumerate([1, 0.9, 1.1]))
    own_server.restart()
    write(2, [(3, 900)], end={})
    alerts = wait_until(lambda: alerts_of(own_server, run_name), "the alert")
    assert alerts == [("exploding_gradients", "watch/grad_norm", 3, 0)]
