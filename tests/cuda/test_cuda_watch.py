"""outfeed.torch on a GPU."""

import copy
import math
from dataclasses import replace

import pytest
import torch
from torch import distributed

import outfeed.torch
from outfeed.torch._recording.summaries import take_summary
from tests.support import faults, healthy
from tests.support.adapters import ask_to_stop
from tests.support.jobs import warnings_of
from tests.support.verdicts import assert_found_and_stopped, assert_healthy, assert_raised
from tests.support.watching import assert_summaries_equal_the_servers, hard_tensors, mlp, train

SECOND = 2 * 10**9  # In a GPU's cycles, roughly.


@pytest.mark.parametrize("deterministic", [False, True])
def test_summaries_equal_the_servers(client, run, forbid_waiting, deterministic):
    tensors = {name: tensor.cuda() for name, tensor in hard_tensors()}
    tensors["several chunks"] = torch.randn(20_000_001, device="cuda").relu().bfloat16()
    forbid_waiting()
    torch.use_deterministic_algorithms(deterministic)
    try:
        assert_summaries_equal_the_servers(client, run, tensors, take_summary)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("mixed", [False, True])
def test_watching_waits_for_nothing_and_changes_nothing(client, run, forbid_waiting, mixed):
    watched, batches = mlp().cuda(), torch.randn(12, 8, 4, device="cuda")
    twin = copy.deepcopy(watched)

    def steps(model):
        # Without a fused optimizer, the scaler itself waits for the device.
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        scaler = torch.amp.GradScaler(init_scale=2.0**20, enabled=mixed)
        for batch in batches:
            with torch.autocast("cuda", torch.float16, enabled=mixed):
                loss = model(batch).float().square().mean()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            yield loss

    list(steps(twin))
    forbid_waiting()
    with outfeed.torch.watch(watched, run, every=8, output_gradients=True):
        for step, loss in enumerate(steps(watched)):
            run.log({"loss": loss}, step)
            if step == 9:
                torch.cuda._sleep(2 * SECOND)
    assert not torch.cuda.current_stream().query()
    assert run.flush(60)
    torch.cuda.set_sync_debug_mode("default")
    assert all(map(torch.equal, watched.parameters(), twin.parameters()))
    stats = client.tensor_stats(run, step=8)
    assert (stats["input"].min, stats["input"].max) == tuple(x.item() for x in batches[8].aminmax())
    assert {"0/output", "0/output/grad", "0.weight/grad", "0.weight"} <= stats.keys()
    norms = [client.history(run, f"watch/{name}").values[-1] for name in ("grad_norm", "unclipped_grad_norm")]
    assert math.isfinite(norms[0]) and norms[1] == pytest.approx(norms[0])
    assert not [name for name in client.tensor_stats(run) if name.endswith("/probe")]


@pytest.mark.parametrize("capture", [False, True])
def test_the_operation_is_found_if_the_device_has_kept_up_or_is_waited_for(client, run, capture):
    model, batches = mlp().cuda(), torch.randn(8, 8, 4, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    outfeed.torch.watch(model, run, capture=capture)
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        (loss := model(batch).square().mean() / float(step != 6)).backward()
        if not capture:
            torch.cuda.synchronize()
        optimizer.step()
        run.log({"loss": loss}, step)
    assert run.flush(60)
    assert client.cause(run).kind == "division_by_zero"
    assert client.history(run, "system/time/forward_seconds").values.min() > 0


def test_probes_taken_on_the_jobs_own_stream_are_read_after_it(client, run):
    model, batches, stream = mlp().cuda(), torch.randn(4, 8, 4, device="cuda"), torch.cuda.Stream()
    batches[3, 0, 0] = math.nan
    torch.cuda.synchronize()
    outfeed.torch.watch(model, run)
    with torch.cuda.stream(stream):
        train(model, batches[:3], run)
        torch.cuda._sleep(SECOND // 2)
        model(batches[3])
    assert run.flush(60)
    assert client.tensor_stats(run, step=3)["input/probe"].nan_count == 2


def test_a_step_that_is_captured_as_a_graph_is_left_alone(run, caplog):
    model, batch, graph = mlp().cuda(), torch.randn(8, 4, device="cuda"), torch.cuda.CUDAGraph()
    twin, stream = copy.deepcopy(model), torch.cuda.Stream()
    outfeed.torch.watch(model, run, every=1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        train(model, [batch] * 3, run)
    with torch.cuda.graph(graph, stream=stream):
        train(model, [batch])
    graph.replay()
    graph.replay()
    train(twin, [batch] * 5)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert run.flush(60)
    assert ["CUDA graph" in warning for warning in warnings_of(caplog)] == [True]
    caplog.clear()


def test_a_watched_model_can_be_made_into_a_graph(client, run, caplog):
    model, batches = mlp().cuda(), torch.randn(4, 8, 4, device="cuda")
    twin = copy.deepcopy(model)
    outfeed.torch.watch(model, run, every=1)
    run.log({"rate": torch.ones((), device="cuda")}, 0)
    train(torch.cuda.make_graphed_callables(model, (torch.zeros(8, 4, device="cuda"),)), batches, run)
    train(twin, batches)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert run.flush(60)
    assert [client.tensor_stats(run)[name].records for name in ("input", "output", "0.weight/grad")] == [4] * 3
    assert ["sees no output" in warning for warning in warnings_of(caplog)] == [True]
    caplog.clear()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_fault_in_compiled_code_is_found(client, run, mode):
    torch.compiler.reset()
    model, batches = mlp().cuda(), torch.randn(8, 8, 4, device="cuda")
    batches[6, 0, 0] = math.nan
    with outfeed.torch.watch(model, run):
        train(torch.compile(model, mode=mode, fullgraph=True), batches, run)
    assert run.flush(60)
    assert [client.tensor_stats(run, step=step)["0/output/probe"].nan_count for step in (5, 6)] == [0, 2]


def test_should_stop_in_a_group_that_has_only_nccl(server, run, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTFEED_SERVER", server.address)
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    distributed.init_process_group("nccl", f"file://{tmp_path}/meeting", rank=0, world_size=1)
    try:
        assert len(replace(faults.MLP, steps=5).train(run, device="cuda")) == 5
        ask_to_stop(run)
        assert outfeed.torch.should_stop(run)
    finally:
        distributed.destroy_process_group()


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize("case", faults.NON_FINITE)
def test_why_names_the_tensor_and_the_step(server, client, run_name, case, capture):
    fault = faults.NON_FINITE[case]
    training = replace(fault.training, watch={**fault.training.watch, "capture": capture})
    assert_found_and_stopped(client, server.address, run_name, replace(fault, training=training), device="cuda")


@pytest.mark.parametrize("case", faults.FINITE)
def test_a_finite_fault_raises_its_rule(client, run, case):
    faults.FINITE[case].training.train(run, device="cuda")
    assert run.close(60)
    assert_raised(client, run.name, faults.FINITE[case])


@pytest.mark.parametrize("case", healthy.HEALTHY)
def test_a_healthy_run_gives_no_alert(client, run, case):
    healthy.HEALTHY[case].train(run, device="cuda")
    assert run.close(60)
    assert_healthy(client, run.name, healthy.HEALTHY[case])
