"""The line that tells a job's user of a stop."""

import json
import math
import re
import shlex

import numpy as np
import pytest

from tests.support.harness import cli, wait_until
from tests.support.watchdog import DEAD, log_losses, open_run

FALLING = 0.2 + 2 * np.exp(-np.arange(300) / 100)
FAULTS = {
    "non_finite_loss": lambda run: log_losses(run, [1, *DEAD]),
    "non_finite_tensor": lambda run: run.log_tensor("fc/output", np.float32([1, math.nan]), 0),
    "loss_spike": lambda run: log_losses(run, [*FALLING, 9]),
    "divergence": lambda run: log_losses(run, [2.3, 90, 800, 3000, 500]),
    "exploding_gradients": lambda run: log_losses(run, [1] * 50 + [1e6], "grad_norm"),
    "near_overflow": lambda run: run.log_tensor("narrow", np.float16([4e4]), 0),
}


def is_stopped(server, name, rule="non_finite_loss", **options):
    with open_run(server, name, **options) as run:
        FAULTS[rule](run)
        assert run.flush(60)
        return run.should_stop


@pytest.mark.parametrize("rule", FAULTS)
def test_a_rules_stop_is_announced_once_with_its_reason_and_name(server, client, run_name, capsys, rule):
    with open_run(server, run_name, rules=[{"rule": rule, "action": "stop"}]) as run:
        FAULTS[rule](run)
        assert run.flush(60)
        assert capsys.readouterr().err == ""  # A job that never looks does not stop.
        assert run.should_stop and run.should_stop
    [line], [alert] = capsys.readouterr().err.splitlines(), [a for a in client.alerts(run_name) if a.rule == rule]
    assert (
        line.startswith(f"Outfeed asks {run_name} to stop: {alert.message.rstrip('.')}") and f'"rule": "{rule}"' in line
    )


def test_both_ways_that_it_gives_turn_the_rule_off(server, run_name, capsys):
    name = f"{run_name} with spaces"
    assert is_stopped(server, name)
    rules, command = re.search(r"rules=(\[.*\]), or use `outfeed (.*)`", capsys.readouterr().err).groups()
    assert not is_stopped(server, name, rules=json.loads(rules))
    cli(server, *shlex.split(command))
    assert not is_stopped(server, name)


def test_a_stop_by_hand_takes_one_line_and_says_how_to_withdraw_it(server, client, run_name, capsys):
    with open_run(server, run_name) as run:
        log_losses(run, [1])
        client.stop(run, "the loss\nis flat")
        log_losses(run, [1], first_step=1)
        wait_until(lambda: run.should_stop, "the stop")
        [line] = capsys.readouterr().err.splitlines()
        assert r"to stop: the loss\nis flat. " in line
        cli(server, *shlex.split(re.search("`outfeed (.*?)`", line)[1]))
        wait_until(lambda: not run.should_stop, "the withdrawal")


def test_of_many_ranks_only_the_first_and_the_one_at_fault_speak(server, run_name, capsys):
    runs = [open_run(server, run_name, rank=rank, world_size=4, attempt_id="one") for rank in range(4)]
    for run in runs:
        log_losses(run, [1])
    log_losses(runs[2], DEAD, first_step=1)
    said = []
    for run in runs:
        wait_until(lambda run=run: run.should_stop, "the stop")
        said.append(capsys.readouterr().err.count("\n"))
    for run in runs:
        run.close(60)
    assert said == [1, 0, 1, 0]
