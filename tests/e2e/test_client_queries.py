"""The Python client's Run and Client, against the real server."""

import math
import os
import threading
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import outfeed
from outfeed import _run
from tests.support.harness import wait_until
from tests.support.jobs import no_server, spool_folders, warnings_of


@pytest.fixture
def run(server, run_name):
    with outfeed.Run(run_name, server.address) as opened:
        yield opened


def test_a_run_reads_back_as_it_was_logged_and_leaves_no_spool(server, client, run_name, caplog):
    began = datetime.now(timezone.utc) - timedelta(seconds=1)
    with outfeed.Run(run_name, server.address, config={"lr": 0.1, "net": {"depth": 3}}, tags="base") as run:
        run.log({"loss": 4, "step_time": 1, "image": 9}, step=0, epoch=0, count=1)
        run.log({"loss": 2, "step_time": 3}, count=3)
        run.update_config({"lr": 0.2})
        assert run.flush()
        assert client.run(run).state == "running"
    assert list(Path(os.environ["OUTFEED_SPOOL_DIR"]).iterdir()) == []
    assert warnings_of(caplog) == []

    [info] = client.runs("tests", pattern=run_name, state="finished", tags="base", config={"net.depth": 3})
    assert (info.name, info.config, info.tags) == (run_name, {"lr": 0.2, "net": {"depth": 3}}, ["base"])
    assert client.runs(pattern=run_name, config={"lr": 0.1}) == []
    assert [(series.name, series.count) for series in client.series(info)] == [
        ("loss", 2),
        ("step_time", 2),
        ("image", 1),
    ]
    [attempt] = client.attempts(info)
    assert (attempt.world_size, attempt.ranks[0].pid) == (1, os.getpid())
    assert began < attempt.started < datetime.now(timezone.utc) + timedelta(seconds=1)

    history = client.history(run_name, "loss")
    columns = (history.steps, history.values, history.counts, history.ranks, history.epochs, history.attempts)
    assert [column.tolist() for column in columns] == [[0, 1], [4, 2], [1, 3], [0, 0], [0, -1], [attempt.id] * 2]
    assert began.timestamp() * 1000 < history.times[0] <= time.time() * 1000
    [bucket] = client.chart(run_name, "loss", buckets=1)
    assert [bucket.first_time_ms, bucket.last_time_ms] == history.times.tolist()
    assert [point.time_ms for point in client.tail(run_name, "loss")] == history.times.tolist()

    averages = client.average(run_name)
    assert averages == {"loss": 2.5, "step_time": 3}
    assert (averages.last_value_names, averages.skipped_names) == (["step_time"], ["image"])
    assert client.average(run_name, last=1, rules={"image": "mean", "step_time": "skip"}) == {"loss": 2, "image": 9}
    client.clear_average(run_name)
    assert (client.average(run_name), client.average(run_name, include_cleared=True)) == ({}, averages)


def test_extreme_values_read_back_bit_for_bit(client, run):
    payload_nan = np.array([0xFFF8_0000_0000_1234], np.uint64).view(np.float64).item()
    values = [math.inf, -math.inf, math.nan, 1e300, -0.0, 5e-324, payload_nan]
    for value in values:
        run.log({"x": value})
    assert run.flush()
    assert client.history(run, "x").values.tobytes() == np.array(values).tobytes()


def test_every_query_works_on_a_series_that_is_all_nan(client, run):
    for _ in range(3):
        run.log({"x": math.nan})
    run.log_tensor("t", np.full(4, math.nan))
    assert run.flush()
    assert math.isnan(client.average(run)["x"])
    [bucket] = client.chart(run, "x", buckets=1)
    assert (bucket.count, bucket.nan_count) == (3, 3)
    assert np.isnan(
        [bucket.min, bucket.max, bucket.mean, *(point.value for point in client.tail(run, follow=False))]
    ).all()
    stats = client.tensor_stats(run)["t"]
    assert stats.nan_count == 4
    assert np.isnan([stats.mean, stats.std, stats.quantile(0.5)]).all()


def test_steps_may_go_backwards(client, run):
    run.log({"train/loss": 1}, step=400)
    run.log({"eval/loss": 2}, step=100)
    assert run.flush()
    assert [client.history(run, name).steps.tolist() for name in ("train/loss", "eval/loss")] == [[400], [100]]


def test_a_long_history_comes_whole_and_its_chart_hides_no_spike(client, run):
    values = np.random.default_rng(0).random(120_000)
    spikes = np.arange(20) * 5_987 + 11
    values[spikes] = 100 + np.arange(20)
    for value in values.tolist():
        run.log({"loss": value})
    assert run.flush(60)
    assert np.array_equal(client.history(run, "loss").values, values)
    chart = client.chart(run, "loss")
    assert [bucket.max for bucket in chart if bucket.max > 1] == values[spikes].tolist()
    assert sum(bucket.count for bucket in chart) == len(values)
    assert client.history(run, "loss", first_step=5, last_step=7).steps.tolist() == [5, 6, 7]
    assert client.chart(run, "loss", first_step=-9, last_step=-1) == []


def test_tensor_statistics_describe_the_finite_values_of_the_real_rows(client, run):
    values = np.random.default_rng(0).normal(1, 2, (3, 100, 50))
    for step, tensor in enumerate(values):
        run.log_tensor("x", tensor, step, epoch=step // 2, valid_rows=90, role="activation")
    run.log_tensor("odd", [1, 2, math.nan, math.inf], 0)
    assert run.flush()
    odd = client.tensor_stats(run, step=0)["odd"]
    assert (odd.count, odd.mean, odd.nan_count, odd.inf_count) == (4, 1.5, 1, 1)

    stats, real = client.tensor_stats(run, epoch=0)["x"], values[:2, :90]
    assert (stats.shape, stats.dtype, stats.role, stats.count, stats.records) == (
        (100, 50),
        "float64",
        "activation",
        9000,
        2,
    )
    assert (stats.mean, stats.std, stats.min, stats.max) == pytest.approx(
        (real.mean(), real.std(), real.min(), real.max())
    )
    for q in (0, 0.01, 0.3, 0.5, 0.99, 1):
        assert stats.quantile(q) == pytest.approx(np.quantile(real, q, method="lower"), rel=0.02)
    assert [bucket.max for bucket in client.tensor_charts(run, "x")["x"]] == values[:, :90].max(axis=(1, 2)).tolist()
    assert [series.name for series in client.series(run, kind="tensor")] == ["x", "odd"]


def test_a_tensor_larger_than_a_message_arrives(client, run, caplog):
    tensor = np.zeros(70 << 20, np.uint8)
    tensor[-1] = 255
    run.log_tensor("large", tensor)
    assert run.flush(120)
    stats = client.tensor_stats(run)["large"]
    assert (stats.count, stats.zero_count, stats.max) == (tensor.size, tensor.size - 1, 255)
    assert warnings_of(caplog) == []


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/Los_Angeles"])
def test_a_time_without_a_zone_is_utc(client, run, monkeypatch, zone):
    noon = datetime(2026, 1, 31, 12, tzinfo=timezone.utc)
    with monkeypatch.context() as patch:
        for hour in range(-12, 12):
            patch.setattr(_run, "time_ns", lambda hour=hour: (int(noon.timestamp()) + 3600 * hour) * 10**9)
            run.log({"hour": hour})
    assert run.flush()
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            for since in (noon, noon.replace(tzinfo=None), "2026-01-31T12:00:00", "2026-01-31T13:00:00+01:00"):
                assert client.history(run, "hour", since=since, until="2026-01-31T13:00:00Z").values.tolist() == [0, 1]
    finally:
        time.tzset()


def test_tail_follows_a_run_to_its_end(client, run):
    for _ in range(5):
        run.log({"x": 0})
    assert run.flush()
    points = client.tail(run, last=2)
    assert [next(points).step, next(points).step] == [3, 4]
    ending = threading.Thread(target=lambda: (run.log({"x": 1, "y": 2}), run.close()))
    ending.start()
    assert sorted((point.name, point.step, point.value) for point in points) == [("x", 5, 1), ("y", 5, 2)]
    ending.join()
    assert [point.step for point in client.tail(run, "x", last=None)] == list(range(6))


def test_a_stop_reaches_an_idle_job_and_can_be_withdrawn(client, run):
    assert run.flush()
    wait_until(lambda: client.runs(pattern=run.name) and client.attempts(run), "the job to join its run")
    assert not run.should_stop
    client.stop(run)
    wait_until(lambda: run.should_stop, "the stop")
    client.clear_stop(run)
    wait_until(lambda: not run.should_stop, "the stop to be withdrawn")
    client.stop(run, "diverged")
    assert wait_until(lambda: run.stop_reason, "the stop") == "diverged"
    assert run.close()
    assert (client.run(run).state, client.run(run).stop_reason) == ("stopped", "diverged")


def test_a_job_follows_its_renamed_run_and_cannot_bring_back_a_purged_one(client, run, run_name, caplog):
    run.log({"x": 1})
    assert run.flush()
    client.rename(run, renamed := f"{run_name}-renamed")
    run.log({"x": 2})
    assert run.flush()
    assert client.history(renamed, "x").values.tolist() == [1, 2]
    client.delete(renamed, purge=True)
    for _ in range(2):
        run.log({"x": 3})
        assert not run.flush(None)
    assert not run.close(None)
    [warning] = warnings_of(caplog)
    assert "deleted" in warning
    assert client.runs(pattern=f"{run_name}*") == []
    assert spool_folders() == []


def test_a_rejected_record_is_reported_once_and_blocks_nothing(client, run, caplog):
    for step in range(3):
        run.log_ctc("eval", np.zeros((1, 2, 3)), [[1]], step, kind="logits", blank=7 + step)
        run.log({"x": step}, step)
        assert not run.flush(None)
    assert run.flush(None)
    assert client.history(run, "x").values.tolist() == [0, 1, 2]
    [warning] = warnings_of(caplog)
    assert "rejected" in warning
    assert "blank" in warning
    assert client.run(run).gap_count == 3


def test_system_series_are_logged_and_left_out_of_averages(server, client, run_name):
    with outfeed.Run(run_name, server.address, system_interval=0.02) as run:
        run.log({"loss": 1}, step=7)
        assert run.flush()
        wait_until(lambda: any(s.last_step == 7 for s in client.series(run, pattern="system/*")), "a sample")
    assert client.average(run) == {"loss": 1}
    everything = client.average(run, include_system=True)
    assert everything["system/cpu_percent"] > 0
    assert 10e6 < everything["system/memory_bytes"] < 100e9


def test_errors_name_their_cause(client, run):
    run.log({"x": 1})
    assert run.flush()
    for query in (client.run, client.series, client.average, client.tensor_stats, client.stop, client.delete):
        with pytest.raises(outfeed.NotFoundError, match="no/such"):
            query("no/such")
    for query in (client.history, client.chart):
        with pytest.raises(outfeed.NotFoundError, match="missing"):
            query(run, "missing")
    with pytest.raises(outfeed.InvalidArgumentError, match="last is -1"):
        client.average(run, last=-1)
    with pytest.raises(outfeed.InvalidArgumentError, match="choose from 'running'"):
        client.runs(state="done")
    with pytest.raises(outfeed.InvalidArgumentError, match="since is 'noon'"):
        client.history(run, "x", since="noon")
    with pytest.raises(outfeed.InvalidArgumentError, match="GetHistory"):
        client.history(run, "x", rank=-1)
    with pytest.raises(TypeError, match="from_step"):
        client.history(run, "x", from_step=1)
    with no_server() as address, pytest.raises(outfeed.UnavailableError, match=address):
        outfeed.Client(address).runs()


def test_loopback_bypasses_a_proxy(server, monkeypatch):
    with no_server() as proxy:
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("grpc_proxy", f"http://{proxy}")
        assert outfeed.Client(server.address).runs(project="none") == []


def test_attempts_give_their_own_run_config_and_changes_and_a_rerun_is_announced_once(server, client, run_name, caplog):
    first, resumed = {"lr": 0.1, "model": {"depth": 2}}, {"lr": 0.1, "model": {"depth": 3}}
    for config, steps in ((first, range(4)), (first, range(2, 6)), (resumed, range(4, 8)), ({"lr": 5}, range(4))):
        with outfeed.Run(run_name, server.address, config=config) as run:
            for step in steps:
                run.log({"loss": 1}, step)
                assert run.flush(60)
    attempts = client.attempts(run_name)
    earlier = f"{run_name}~3"
    assert [(each.run, each.config) for each in attempts] == [
        (earlier, first),
        (earlier, first),
        (earlier, resumed),
        (run_name, {"lr": 5}),
    ]
    change = outfeed.ConfigChange(key="model.depth", before=2, after=3)
    assert [each.config_changes for each in attempts] == [[], [], [change], []]
    assert {(each.failed_rank, each.failure) for each in attempts} == {(None, None)}
    assert caplog.text.count(earlier) == 1
