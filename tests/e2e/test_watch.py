"""What outfeed.torch.watch logs of healthy training, through the real server."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import outfeed.torch
from outfeed.torch._recording.summaries import summarize_on_device, take_summary
from tests.support.harness import wait_until
from tests.support.watching import (
    Nested,
    assert_same_summary,
    assert_summaries_equal_the_servers,
    hard_tensors,
    mlp,
    train,
)


def stats_of(client, run, **selection):
    assert run.flush(60)
    return client.tensor_stats(run, **selection)


@pytest.mark.parametrize("summarize", [take_summary, summarize_on_device])
def test_summaries_equal_the_servers(client, run, summarize):
    assert_summaries_equal_the_servers(client, run, dict(hard_tensors()), summarize)


def test_a_step_is_recorded_as_the_server_would_summarise_it(server, client, run):
    model, x = mlp(), torch.randn(16, 4)
    twin = copy.deepcopy(model)
    before = twin[0].weight.detach().clone()
    hidden = twin[0](x)
    hidden.retain_grad()
    twin[2](hidden.relu()).square().mean().backward()
    gradient_norm = torch.cat([weight.grad.flatten() for weight in twin.parameters()]).norm().item()
    torch.optim.SGD(twin.parameters(), 0.1).step()
    expected = {"input": x, "0/output": hidden, "1/output": hidden.relu(), "0/output/grad": hidden.grad}
    expected |= {"0.weight/grad": twin[0].weight.grad, "0.weight": twin[0].weight}

    outfeed.torch.watch(model, run, output_gradients=True)
    train(model, [x], run)
    for name, tensor in expected.items():
        run.log_tensor(f"raw/{name}", tensor, 0)
    stats = stats_of(client, run)
    for name in expected:
        assert_same_summary(stats[name], stats[f"raw/{name}"])
    assert [stats[name].role for name in expected] == ["input", *["activation"] * 2, *["gradient"] * 2, "weight"]
    averages = client.average(run)
    assert averages["watch/grad_norm"] == pytest.approx(gradient_norm)
    ratio = ((twin[0].weight - before).norm() / before.norm()).item()
    assert averages["watch/update_ratio/0.weight"] == pytest.approx(ratio)


@pytest.mark.parametrize("first", [0, 1, 700])
def test_steps_and_epochs_follow_the_jobs_own(client, run, first):
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    outfeed.torch.watch(model, run, every=3)
    for index in range(7):
        run.log({"lr": 1e-3}, first + index, epoch=index // 4)
        train(model, [torch.randn(8, 4)], optimizer=optimizer)
        run.log({"loss": 1}, first + index, epoch=index // 4)
        with torch.no_grad():
            run.log({"eval/loss": model(torch.randn(100, 4)).mean()}, index // 4)
    assert stats_of(client, run, epoch=0)["output"].count == 2 * 8 * 2
    assert client.tensor_stats(run, step=first + 6, epoch=1)["0.weight"].records == 1
    assert client.history(run, "watch/grad_norm").steps.tolist() == [first, first + 3, first + 6]
    assert not [name for name in client.tensor_stats(run) if name.endswith("/probe")]


def start(server, name, steps, *, nan_at=None, **options):
    """It logs every tenth step, and has no resume_step."""
    run, model = outfeed.Run(name, server.address, {"lr": 0.1}, **options), mlp()
    outfeed.torch.watch(model, run, every=8)
    for step in steps:
        train(model, torch.randn(1, 8, 4) * (torch.nan if step == nan_at else 1))
        if step % 10 == 0:
            run.log({"loss": 1.0}, step)
    return run


def launch(server, name, steps, *, error=None, **options):
    assert start(server, name, steps, **options).close(60, error=error)


def assert_is_one_run(client, name, steps):
    assert [run.name for run in client.runs(pattern=f"{name}*")] == [name]
    assert client.history(name, "loss").steps.tolist() == steps


@pytest.mark.parametrize("error", [None, "preempted"])
def test_a_resume_sends_no_guessed_step_before_its_first_log(server, client, run_name, error):
    launch(server, run_name, range(1, 21))
    launch(server, run_name, range(21, 26), error=error)
    launch(server, run_name, range(21, 41))
    assert [run.name for run in client.runs(pattern=f"{run_name}*")] == [run_name]
    assert client.history(run_name, "loss").steps.tolist() == [10, 20, 30, 40]
    assert client.history(run_name, "watch/grad_norm").steps.tolist() == [1, 9, 17, 21, 29, 37]
    assert client.tensor_stats(run_name)["0.weight"].records == 6


@pytest.mark.parametrize("nan_at", [21, 23])
def test_a_nan_before_a_resumes_first_log_is_reported_at_its_own_step(server, client, run_name, monkeypatch, nan_at):
    monkeypatch.setattr("outfeed.torch._recording.unnumbered._FAULT_SECONDS", 3600)
    launch(server, run_name, range(1, 21))
    run, model = outfeed.Run(run_name, server.address, {"lr": 0.1}), mlp()
    outfeed.torch.watch(model, run)
    for step in range(21, 31):
        train(model, torch.randn(1, 8, 4) * (torch.nan if step == nan_at else 1))
        assert run._writer.flush(60)  # Unlike the run's own, it asks the watcher for nothing.
    run.log({"loss": torch.nan}, 30)
    assert run.close(60)
    assert_is_one_run(client, run_name, [10, 20, 30])
    assert (client.why(run_name).name, client.why(run_name).step) == ("input", nan_at)
    firsts = {series.name: series.first_step for series in client.series(run_name, kind="tensor")}
    assert (firsts["input"], firsts["input/probe"]) == (1, 21)
    assert not [name for name in firsts if name.startswith("system/")]


@pytest.mark.parametrize("attempt_id", [None, "second"])
@pytest.mark.parametrize("ending", ["crashes", "hangs", "finishes"])
def test_a_nan_of_a_resume_that_never_logs_is_reported(server, client, run_name, monkeypatch, ending, attempt_id):
    monkeypatch.setattr("outfeed.torch._recording.unnumbered._FAULT_SECONDS", 0.1 if ending == "hangs" else 3600)
    launch(server, run_name, range(1, 21))
    run = start(server, run_name, range(21, 26), nan_at=23, attempt_id=attempt_id)
    if ending == "hangs":
        wait_until(lambda: run.should_stop, "the weights to stop the job")
    else:
        assert run.close(60, error="crashed" if ending == "crashes" else None)
    [alert] = [alert for alert in client.alerts(run_name) if alert.rule == "non_finite_tensor"]
    # One that ends well with nothing logged is a reopening, and not the latest attempt.
    why = client.why(run_name, attempt=alert.attempt if ending == "finishes" else None)
    assert (why.name, why.step) == ("system/before_first_log/input", 2)
    assert run.close(60)
    assert_is_one_run(client, run_name, [10, 20])
    assert client.tensor_stats(run_name)["0.weight"].records == 3
    assert "input/probe" not in client.tensor_stats(run_name)


def test_a_flush_before_a_nan_does_not_cost_it_its_step(server, client, run_name, monkeypatch):
    monkeypatch.setattr("outfeed.torch._recording.unnumbered._FAULT_SECONDS", 3600)
    launch(server, run_name, range(1, 21))
    run, model = outfeed.Run(run_name, server.address, {"lr": 0.1}), mlp()
    outfeed.torch.watch(model, run)
    train(model, torch.randn(1, 8, 4))
    assert run.flush(60)
    train(model, torch.full((3, 8, 4), torch.nan))
    assert run._writer.flush(60)
    run.log({"loss": torch.nan}, 24)
    assert run.close(60)
    assert (client.why(run_name).name, client.why(run_name).step) == ("input", 22)


def test_a_job_that_never_logs_is_reported_each_time_even_if_it_fails(server, client, run_name):
    for _ in range(2):
        launch(server, run_name, range(1, 10), error="crashed")
        assert client.history(run_name, "watch/grad_norm", attempt=client.attempts(run_name)[-1].id).steps.tolist() == [
            0,
            8,
        ]


def test_a_job_that_never_logs_is_reported_while_it_runs(client, run, monkeypatch):
    monkeypatch.setattr("outfeed.torch._watcher._STEPS_TO_FIRST_LOG", 3)
    watcher = outfeed.torch.watch(model := mlp(), run)
    train(model, torch.randn(2, 8, 4))
    watcher._tracker._unnumbered._asking.join()
    train(model, torch.randn(2, 8, 4))
    assert run._writer.flush(60)  # Unlike the run's own, it asks the watcher for nothing.
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0]


def test_one_line_with_a_name_opens_the_run(server, client, run_name, monkeypatch):
    monkeypatch.setenv("OUTFEED_SERVER", server.address)
    model = mlp()
    watcher = outfeed.torch.watch(model, run_name, every=2)
    train(model, torch.randn(3, 8, 4))
    assert watcher.run.close()
    assert client.history(run_name, "watch/update_ratio").steps.tolist() == [0, 2]


def test_tuples_dicts_and_patterns(client, run):
    model = Nested()
    outfeed.torch.watch(model, run, include=["rnn", "head*"], exclude="head.skipped", gradients=False)
    train(model, [torch.randn(8, 5, 4)], run)
    outputs = {"rnn/output.0", "rnn/output.1.0", "rnn/output.1.1", "head/output.logits", "head.kept/output"}
    weights = {name for name, _ in model.named_parameters() if "skipped" not in name and "embed" not in name}
    assert set(stats_of(client, run)) == outputs | weights
    with pytest.raises(ValueError, match="include is 'decoder', which matches no module"):
        outfeed.torch.watch(model, run, include="decoder")
    with pytest.raises(ValueError, match="every is 0"):
        outfeed.torch.watch(model, run, every=0)


def test_accumulated_passes_make_one_step(client, run):
    model, batches = mlp(), torch.randn(6, 8, 4)
    outfeed.torch.watch(model, run, every=1)
    train(model, batches, run, accumulate=3)
    stats = stats_of(client, run, step=1)
    assert (stats["input"].records, stats["input"].max) == (3, batches[3:].max().item())
    assert (stats["0.weight/grad"].records, stats["0.weight"].records) == (1, 1)


class Checkpointed(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.first, self.rest, self.reentrant = nn.Linear(4, 4), mlp(), reentrant

    def forward(self, x):
        return checkpoint(self.rest, self.first(x), use_reentrant=self.reentrant)


SETUPS = {
    "plain": (mlp, {}),
    "autocast": (mlp, {"autocast": torch.bfloat16}),
    "accumulation": (mlp, {"accumulate": 2}),
    "dropout and batch norm": (lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), mlp()), {}),
    "checkpointing": (lambda: Checkpointed(False), {}),
    "reentrant checkpointing": (lambda: Checkpointed(True), {}),
    "lazy": (lambda: nn.Sequential(nn.LazyLinear(4), mlp()), {}),
    "compiled": (mlp, {"compiled": True}),
    "compiled with checkpointing": (lambda: Checkpointed(False), {"compiled": True}),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_it_changes_no_result_and_sees_each_tensor_once(client, run, setup):
    (make, options), results = SETUPS[setup], []
    options = dict(options)
    compiled = options.pop("compiled", False)
    for watched in (False, True):
        torch.manual_seed(0)
        torch.compiler.reset()
        model = torch.compile(make(), backend="aot_eager", fullgraph=True) if compiled else make()
        if watched:
            outfeed.torch.watch(model, run, every=2, output_gradients=True)
        train(model, torch.randn(6, 8, 4), run if watched else None, **options)
        results.append([*model.state_dict().values(), torch.rand(1)])
    assert all(map(torch.equal, *results))
    stats, passes = stats_of(client, run, step=2), options.get("accumulate", 1)
    [linear] = [name for name in stats if name.endswith("2.weight")]
    stem = linear.removesuffix(".weight")
    assert [stats[name].records for name in ("input", f"{stem}/output", f"{linear}/grad")] == [passes, passes, 1]
    assert stats[f"{stem}/output"].dtype == ("bfloat16" if setup == "autocast" else "float32")
    assert compiled or stats[f"{stem}/output/grad"].records == passes
    assert stats[f"{stem[:-1]}0/output"].min < 0  # It was read before the ReLU changed it in place.


def test_closures_sparse_gradients_and_unfreezing(client, run):
    model = nn.Sequential(nn.Embedding(10, 4, sparse=True), mlp().requires_grad_(False))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    outfeed.torch.watch(model, run, every=1)

    def closure():
        optimizer.zero_grad()
        model(torch.tensor([1, 1, 2])).sum().backward()

    optimizer.step(closure)
    model.requires_grad_(True)
    optimizer.step(closure=closure)
    first, second = stats_of(client, run, step=0), client.tensor_stats(run, step=1)
    assert (first["0.weight/grad"].count, first["0.weight/grad"].zero_count) == (40, 32)
    assert ("1.0.weight" in first, "1.0.weight/grad" in first, "1.0.weight/grad" in second) == (True, False, True)


def test_updates_without_an_optimizer_end_a_step(client, run):
    model = mlp()
    outfeed.torch.watch(model, run, every=2)
    for _ in range(4):
        model(torch.randn(8, 4)).sum().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
                weight.grad.zero_()
    stats = stats_of(client, run)["0.weight"]
    assert (stats.records, stats.last_step) == (2, 2)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_the_gradient_norm_neither_overflows_nor_vanishes(client, run, scale):
    model = nn.Linear(4, 1, bias=False)
    outfeed.torch.watch(model, run)
    train(model, torch.ones(1, 1, 4), run, loss_of=lambda output, _: output.sum() * scale)
    assert run.flush(60)
    assert client.average(run)["watch/grad_norm"] == pytest.approx(2 * scale, abs=0, rel=1e-6)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_the_norm_is_also_taken_before_clipping(client, run, clip, scaled):
    model, batches = mlp(), torch.randn(2, 8, 4)
    twin, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler("cpu", enabled=scaled)
    outfeed.torch.watch(model, run)
    for batch in batches:
        twin(batch).square().sum().backward()
        scaler.scale(model(batch).square().sum()).backward()
    scaler.unscale_(optimizer)
    clip(model.parameters(), 0.01)
    scaler.step(optimizer)
    assert run.flush(60)
    after, before = (float(torch.cat([w.grad.flatten() for w in m.parameters()]).norm()) for m in (model, twin))
    averages = client.average(run)
    assert [averages["watch/grad_norm"], averages["watch/unclipped_grad_norm"]] == pytest.approx([after, before])
    assert before > 10 * after


def test_a_step_of_many_modules_is_one_step_without_the_models_own_forward(client, run):
    model = nn.ModuleList([nn.Linear(4, 4), *(nn.Identity() for _ in range(600))])
    outfeed.torch.watch(model, run, weights=False, gradients=False)
    train(nn.Sequential(*model), torch.randn(2, 8, 4), run, accumulate=2)
    assert stats_of(client, run, step=0)["600/output"].records == 2


def test_function_transforms_pass_unseen(client, run):
    model = mlp()
    outfeed.torch.watch(model, run)
    torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(torch.randn(8, 4))
    train(model, torch.randn(1, 8, 4), run)
    assert stats_of(client, run)["input"].records == 1


def test_it_can_be_removed_and_does_not_follow_copies(client, run):
    model = mlp()
    outfeed.torch.watch(model, run, every=1)
    with outfeed.torch.watch(model, run, every=1):  # Replaces the first.
        train(model, torch.randn(2, 8, 4), run)
        torch.save(model, saved := io.BytesIO())
        assert b"outfeed" not in saved.getvalue()
        for other in (copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
            train(other, torch.randn(2, 8, 4))
            train(copy.deepcopy(other), torch.randn(2, 8, 4))
            torch.compile(other, backend="eager", fullgraph=True)(torch.randn(8, 4))
    train(model, torch.randn(2, 8, 4))
    assert {stats.records for stats in stats_of(client, run).values()} == {2}
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert not any(weight._post_accumulate_grad_hooks for weight in model.parameters())
