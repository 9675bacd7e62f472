"""Logging values that live on a GPU."""

import importlib.util
import threading

import numpy as np
import pytest
import torch

import outfeed
from outfeed._base import cuda as _cuda
from tests.support.harness import wait_until
from tests.support.jobs import run_job, warnings_of

SECOND = 2 * 10**9  # In a GPU's cycles, roughly.


def log_all_kinds(run, x, step):
    rows = (x[:, 0] < 12).sum()
    run.log({"loss": x.mean(), "half": x.half().max()}, step, count=rows)
    run.log_tensor("x", x.T.bfloat16().T, step, valid_rows=rows, loss_scale=x[0, 1], step_skipped=rows < 0)
    run.log_tensor("transposed", x.T, step, mask=x[0] > 0)
    run.log_predictions("auc", x[:, 0], x[:, 0] > 5, step)


def test_logging_waits_for_nothing(client, run, forbid_waiting):
    x = torch.arange(16.0, device="cuda").view(4, 4)
    log_all_kinds(run, x, 0)  # Loading a kernel for the first time may wait.
    assert run.flush(60)
    forbid_waiting()
    torch.cuda._sleep(2 * SECOND)
    log_all_kinds(run, x, 1)
    x.zero_()
    assert not torch.cuda.current_stream().query()
    assert run.flush(60)
    loss, stats = client.history(run, "loss"), client.tensor_stats(run, step=1)
    assert (loss.values.tolist(), loss.counts.tolist()) == ([7.5, 7.5], [3, 3])
    assert (stats["x"].dtype, stats["x"].count, stats["x"].max) == ("bfloat16", 12, 11)
    assert (stats["transposed"].count, stats["transposed"].min, stats["transposed"].mean) == (12, 1, 8)


def test_reads_use_one_stream_that_the_job_is_never_given(run):
    for step in range(40):
        run.log({"loss": torch.ones((), device="cuda")}, step)
    assert run.flush(60)
    pool = {torch.cuda.Stream(priority=priority).cuda_stream for priority in (0, -1) for _ in range(32)}
    assert _cuda._own_stream(torch.cuda.current_device()).cuda_stream not in pool


def test_a_value_arrives_while_the_device_is_busy_with_later_work(client, run):
    torch.cuda._sleep(1)
    run.log({"loss": torch.ones((), device="cuda")}, 0)
    assert run.flush(60)
    run.log({"loss": torch.full((), 2.0, device="cuda")}, 1)
    torch.cuda._sleep(2 * SECOND)
    assert run.flush(60)
    assert not torch.cuda.current_stream().query()
    assert client.history(run, "loss").values.tolist() == [1, 2]
    torch.cuda.synchronize()


def test_snapshots_hold_across_streams_changes_and_reused_memory(client, run):
    streams = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream(priority=-1)]
    for step in range(60):
        with torch.cuda.stream(streams[step % 3]):
            x = torch.full([1 << 18], -1.0, device="cuda")
            torch.cuda._sleep(SECOND // 500 * (1 + step % 3))
            run.log_tensor("x", x.fill_(step), step)
            run.log({"first": x[0]}, step)
            x.fill_(-2)
    assert run.flush(60)
    assert client.history(run, "first").values.tolist() == list(range(60))
    found = [client.tensor_stats(run, step=step)["x"] for step in range(60)]
    assert [(stats.min, stats.max) for stats in found] == [(step, step) for step in range(60)]


def test_a_value_inside_a_graph_is_refused_and_the_graph_is_whole(client, run, caplog):
    x, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    run.log({"x": x.add_(1)}, 0)
    assert run.flush(60)
    with torch.cuda.graph(graph):
        x.add_(1)
        run.log({"inside": x}, 0)
    graph.replay()
    run.log({"x": x}, 1)
    assert run.flush(60)
    assert client.history(run, "x").values.tolist() == [1, 2]
    [warning] = warnings_of(caplog)
    assert "'inside'" in warning and "after each replay" in warning
    caplog.clear()


def test_values_are_read_during_a_capture_and_the_graph_is_whole(client, run, monkeypatch):
    x, graph, capturing = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph(), threading.Event()

    def only_then(read):
        return lambda transfer: capturing.wait(60) and read(transfer)

    for name in ("ready", "fetch"):
        monkeypatch.setattr(_cuda.Transfer, name, only_then(getattr(_cuda.Transfer, name)))
    run.log({"x": x.add_(1)}, 0)
    run.log_tensor("large", torch.ones(1 << 20, device="cuda"), 0)
    with torch.cuda.graph(graph):
        x.add_(1)
        capturing.set()
        assert run.flush(60)
        x.add_(1)
    graph.replay()
    run.log({"x": x}, 1)
    assert run.flush(60)
    assert client.history(run, "x").values.tolist() == [1, 3]
    assert client.tensor_stats(run)["large"].mean == 1


def test_a_sparse_tensor(client, run):
    run.log_tensor("sparse", torch.eye(3, device="cuda").to_sparse())
    assert run.flush(60)
    assert client.tensor_stats(run)["sparse"].zero_count == 6


def test_the_system_series_follow_the_gpu(server, client, run_name):
    def largest(measure):
        names = [s.name for s in client.series(run_name) if s.name.startswith("system/gpu/") and measure in s.name]
        return max((client.history(run_name, name).values.max() for name in names), default=0)

    done, ballast = threading.Event(), torch.zeros(1 << 30, dtype=torch.uint8, device="cuda")

    def keep_busy():
        while not done.is_set():
            ballast.add_(1).max().item()

    with outfeed.Run(run_name, server.address, system_interval=0.1) as run:
        assert run.flush(60)
        (worker := threading.Thread(target=keep_busy)).start()
        try:
            wait_until(lambda: largest("utilization_percent") > 50, "a busy GPU")
        finally:
            done.set()
            worker.join()
    assert ballast.nbytes < largest("memory_bytes") <= torch.cuda.mem_get_info()[1]


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax_values_are_not_waited_for_and_survive_donation(server, client, run_name):
    source = """
        import jax, jax.numpy as jnp
        assert jax.default_backend() == "gpu"

        @jax.jit(donate_argnums=0)
        def slow_increment(x):
            ones = jnp.ones((8192, 8192)) / 8192 + 0 * x[0]
            for _ in range(200):
                ones = ones @ ones
            return x + jnp.round(ones[0, 0] * 8192), x.mean() + jnp.round(ones[1, 1] * 8192)

        x = jnp.arange(4.0)
        with outfeed.Run(NAME) as run:
            for step in range(3):
                x, mean = slow_increment(x)
                with jax.transfer_guard_device_to_host("disallow"):
                    run.log({"mean": mean}, step)
                    run.log_tensor("x", x, step)
                    run.log_tensor("bfloat16", x.astype(jnp.bfloat16), step)
                assert step == 0 or not x.is_ready()
                x.block_until_ready()
    """
    assert "outfeed:" not in run_job(source, server.address, run_name, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    np.testing.assert_array_equal(client.history(run_name, "mean").values, [2.5, 3.5, 4.5])
    for name in ("x", "bfloat16"):
        assert [client.tensor_stats(run_name, step=step)[name].max for step in range(3)] == [4, 5, 6]
