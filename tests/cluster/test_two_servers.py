"""What spans a run's ranks works when they are on different servers."""

import contextlib
import itertools
import json
import math
import time

import numpy as np
import pytest

import outfeed
from tests.e2e.test_watchdog_webhooks import receiver
from tests.support.harness import Server, wait_until
from tests.support.watchdog import DEAD, log_losses
from tests.support.wire import Wire, rows

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture
def ranks(pair, run_name):
    """Rank 0 on the first server, and rank 1 on the second."""
    options = {"world_size": 2, "attempt_id": "launch"}
    with (
        outfeed.Run(run_name, server=pair[0].address, rank=0, **options) as first,
        outfeed.Run(run_name, server=pair[1].address, rank=1, **options) as second,
    ):
        yield first, second


@pytest.fixture
def clients(pair):
    with outfeed.Client(pair[0].address) as first, outfeed.Client(pair[1].address) as second:
        yield first, second


def log(run, values, step, **options):
    run.log(values, step=step, **options)
    assert run.flush(timeout=120)


def test_each_server_answers_at_once_for_both_ranks(ranks, clients, run_name):
    log(ranks[0], {"loss": 2}, 0, count=1)
    tail = clients[0].tail(run_name, last=None)
    assert next(tail).value == 2
    log(ranks[1], {"loss": 4}, 0, count=3)
    assert [client.average(run_name)["loss"] for client in clients] == [3.5, 3.5]
    assert next(tail).value == 4


def test_a_stop_a_rename_and_a_deletion_reach_the_other_servers_rank(ranks, clients, run_name):
    for run in ranks:
        log(run, {"loss": 1}, 0)
    clients[0].stop(run_name)
    wait_until(lambda: ranks[1].should_stop, "the stop")
    clients[0].clear_stop(run_name)
    wait_until(lambda: not ranks[1].should_stop, "the stop to be withdrawn")

    clients[0].rename(run_name, renamed := f"{run_name}-renamed")
    log(ranks[1], {"loss": 1}, 1)
    assert len(clients[1].history(renamed, "loss")) == 3

    clients[0].delete(renamed)
    log(ranks[1], {"loss": 1}, 2)
    assert len(clients[0].history(clients[1].undelete(renamed), "loss")) == 4

    clients[0].delete(renamed, purge=True)
    wait_until(lambda: ranks[1].log({"loss": 1}) or not ranks[1].flush(timeout=0.2), "the rank to be refused")
    assert not [run for run in clients[1].runs() if run.name.startswith(run_name)]


def test_a_nan_on_one_servers_rank_stops_the_rank_on_the_other(ranks, clients, run_name):
    for run in ranks:
        log(run, {"loss": 1}, 0)
    assert not ranks[1].should_stop
    log_losses(ranks[0], DEAD, first_step=1)
    wait_until(lambda: ranks[1].should_stop, "the stop")
    log(ranks[1], {"loss": math.nan}, 2)
    for client in clients:
        [alert] = client.alerts(run_name)
        assert (alert.rank, alert.step) == (0, 1)
        assert (client.why(run_name).name, client.why(run_name).rank) == ("loss", 0)


def test_a_nan_on_both_servers_at_once_is_one_alert(ranks, clients, run_name):
    for run in ranks:
        log(run, {"loss": 1}, 0)
    for step, run in itertools.product(range(1, 21), ranks):
        run.log({"loss": math.nan}, step=step)
    for run in ranks:
        assert run.flush(timeout=120)
        wait_until(lambda run=run: run.should_stop, "the stop")
    assert [len(client.alerts(run_name)) for client in clients] == [1, 1]


def test_a_rank_that_moves_to_and_fro_is_judged_as_one_that_stays(pair, clients, run_name):
    losses = [*(0.2 + 2 * np.exp(-np.arange(200) / 40)), *[2.2] * 30, *DEAD]
    for name, servers in ((f"{run_name}-stays", pair[:1]), (run_name, pair)):
        for number, first in enumerate(range(0, len(losses), 10), 1):
            batch = rows(number, *((step, {"loss": losses[step]}) for step in range(first, first + 10)))
            with Wire(servers[number % len(servers)].address) as wire:
                wire.call("Write", hello={"writer": {"id": "w", "run": name}}, batches=[batch])
        assert [(alert.rule, alert.step, alert.stopped) for alert in clients[0].alerts(name)] == [
            ("loss_spike", 200, False),
            ("divergence", 219, False),
            ("non_finite_loss", 230, True),
        ], name


def test_a_rank_that_falls_silent_is_one_alert_and_one_notice(mongodb, tmp_path, run_name, empty_database):
    with receiver() as (url, posts):
        settings = {"webhooks": [{"url": url}], "rules": [{"rule": "silent_rank", "seconds": 2}]}
        (tmp_path / "config.json").write_text(json.dumps({"watchdog": settings}))
        flags = ["--store", mongodb.uri(empty_database), "--config", tmp_path / "config.json"]
        with Server(tmp_path / "a", *flags) as a, Server(tmp_path / "b", *flags) as b, contextlib.ExitStack() as stack:
            # Each server has a rank that goes on, so each can see that the last one does not.
            ranks = [
                stack.enter_context(outfeed.Run(run_name, server.address, rank=rank, world_size=3, attempt_id="launch"))
                for rank, server in enumerate((a, b, b))
            ]
            steps = itertools.count()

            def train(running):
                step = next(steps)
                for run in running:
                    run.log({"x": 1}, step=step)
                assert all(run.flush(timeout=120) for run in running)

            for _ in range(5):
                train(ranks)
            wait_until(lambda: train(ranks[:2]) or not posts.empty(), "the notice", timeout=120)
            # For several more rounds of both servers' rules.
            deadline = time.monotonic() + 2
            wait_until(lambda: train(ranks[:2]) or time.monotonic() > deadline, "time to pass")
            for server in (a, b):
                with outfeed.Client(server.address) as client:
                    assert [(alert.rule, alert.rank) for alert in client.alerts(run_name)] == [("silent_rank", 2)]
        assert posts.qsize() == 1


def test_a_rank_whose_loss_strays_from_those_on_the_other_server_is_one_alert(pair, clients, run_name):
    noise = np.random.default_rng(0)
    with contextlib.ExitStack() as stack:
        # The second server has only the outlier, and so nothing of its own to compare it with.
        ranks = [
            stack.enter_context(outfeed.Run(run_name, server.address, rank=rank, world_size=3, attempt_id="launch"))
            for rank, server in enumerate((pair[0], pair[0], pair[1]))
        ]
        for step in range(100):
            for rank, run in enumerate(ranks):
                run.log({"loss": (3 if rank == 2 else 1) + noise.normal(0, 0.01)}, step=step)
        assert all(run.flush(timeout=120) for run in ranks)
        wait_until(lambda: time.sleep(0.2) or clients[0].alerts(run_name), "the alert", timeout=120)
    for client in clients:
        assert [(alert.rule, alert.rank) for alert in client.alerts(run_name)] == [("rank_outlier", 2)]
