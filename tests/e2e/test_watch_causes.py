"""How `watch` finds the operation that made a NaN, and that doing so leaves the job as it was."""

import copy
import itertools
import math
import random
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

import outfeed.torch
from tests.support.jobs import offline_run, spooled_batches, tensors_of, warnings_of
from tests.support.trainings import Apply
from tests.support.watching import mlp, train

pytestmark = pytest.mark.usefixtures("one_thread")

BAD = 7
FEATURES = {}


@pytest.fixture(autouse=True)
def _nothing_compiled(monkeypatch):
    """The watcher listens less in a process that has compiled something."""
    torch.compiler.reset()
    monkeypatch.setattr("outfeed.torch._model.listening.Listening.has_met_compiler", False)


class Magnitude(nn.Module):
    def forward(self, x):
        return x.square().sum(-1, keepdim=True).sqrt()


class Ratio(nn.Module):
    def forward(self, x):
        return x / x.sum(-1, keepdim=True)


class Busy(nn.Module):
    """It uses every kind of state that a second pass could disturb."""

    def __init__(self, last):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4), last
        self.lstm, self.calls, self.seen = nn.LSTM(4, 4), 0, {"draws": []}
        self.helper = types.SimpleNamespace(calls=0, counts=np.zeros(2))

    def forward(self, x):
        self.calls += 1
        self.helper.calls += 1
        self.helper.counts += 1
        self.seen["draws"].append(random.random() + np.random.rand())
        aside = self.lstm(F.dropout(self.norm(x), 0.5))[0]
        return self.last(self.first(x)) + aside * self.seen["draws"][-1]


def with_a_blank_row(count=12, step=BAD, width=4):
    batches = torch.rand(count, 8, width, generator=torch.Generator().manual_seed(0)) + 1
    batches[step, 2] = 0
    return batches


def cause_of(client, run):
    assert run.flush(60)
    return client.cause(run)


@pytest.mark.parametrize(("last", "kind"), [(Ratio, "division_by_zero"), (Magnitude, "root_of_zero")])
def test_a_job_that_skips_its_bad_step_goes_on_bit_for_bit(client, run, last, kind):
    def job(is_watched):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        model = Busy(last())
        if is_watched:
            outfeed.torch.watch(model, run)
        optimizer, gradients = torch.optim.Adam(model.parameters()), []
        model.first.weight.register_hook(gradients.append)
        extras = []
        model.lstm.register_forward_hook(lambda _, __, output: extras.append(output[0].mean()))
        model.norm.register_forward_hook(lambda _, __, output: FEATURES.update(norm=output))
        for step, batch in enumerate(with_a_blank_row()):
            optimizer.zero_grad()
            loss = model(batch).square().mean() + sum(extras) + FEATURES["norm"].std()
            extras.clear()
            loss.backward()
            if model.first.weight.grad.isfinite().all():
                optimizer.step()
            if is_watched:
                run.log({"loss": loss}, step)
        draws = random.random(), np.random.rand(), torch.rand(())
        return model.state_dict(), model.calls, model.seen, vars(model.helper), gradients, draws

    torch.testing.assert_close(job(False), job(True), rtol=0, atol=0, equal_nan=True)
    cause = cause_of(client, run)
    assert (cause.kind, cause.source.function, cause.source.file) == (kind, "forward", __file__)
    assert client.why(run).step == BAD


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, np.random.Generator.random),
        (random.Random, random.Random.random),
        (lambda seed: torch.Generator().manual_seed(seed), lambda stream: torch.rand((), generator=stream).item()),
    ],
)
def test_a_pass_with_a_generator_of_its_own_keeps_its_stream_and_is_given_no_cause(client, run, make, draw):
    stream, twin = make(1), make(1)
    outfeed.torch.watch(model := nn.Sequential(Counting(lambda: draw(stream)), Ratio(), mlp()), run)
    train(model, with_a_blank_row(), run)
    assert draw(stream) == [draw(twin) for _ in range(13)][-1]
    assert cause_of(client, run) is None and "a random generator of its own" in client.why(run).message


def test_a_model_that_holds_an_iterator_is_not_run_again(client, run):
    counting = Counting(lambda: next(counting.schedule))
    counting.schedule = iter(range(99))
    outfeed.torch.watch(model := nn.Sequential(counting, Ratio(), mlp()), run)
    train(model, with_a_blank_row(), run)
    assert (next(counting.schedule), cause_of(client, run)) == (12, None)


def test_statistics_that_the_bad_pass_has_spoilt_are_not_blamed(client, run):
    outfeed.torch.watch(model := nn.Sequential(Apply(torch.log), nn.BatchNorm1d(4), mlp()), run)
    train(model, with_a_blank_row(), run)
    assert cause_of(client, run).kind == "log_of_zero"


@pytest.mark.parametrize("when", ["before the model", "in the loss"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_another_transformer_keeps_its_path_for_inference(run, when):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    x, padding, results = torch.randn(2, 3, 4), torch.tensor([[0, 0, 1], [0, 0, 0]]).bool(), []
    infer = torch.no_grad()(lambda: results.append(encoder(x, src_key_padding_mask=padding)))
    infer()
    with outfeed.torch.watch(model := mlp(), run):
        if when == "in the loss":
            train(model, torch.randn(6, 8, 4), run, loss_of=lambda output, _: infer() or output.mean())
        else:
            train(model, (infer() or batch for batch in torch.randn(6, 8, 4)), run)
    assert [result.equal(results[0]) for result in results] == [True] * 7
    assert "__call__" not in vars(nn.TransformerEncoder)


def test_weights_are_swapped_while_their_gradients_are_kept(run, monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    outfeed.torch.watch(model := mlp(), run)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in torch.randn(3, 8, 4):
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        assert model.double()[0].weight.grad.dtype is torch.float64
        model.float()


@pytest.mark.parametrize(("reloads", "rules"), [(True, []), (False, ["lost_optimizer_state"])])
def test_a_new_optimizer_is_a_fault_unless_the_weights_begin_anew_too(client, run, reloads, rules):
    outfeed.torch.watch(model := mlp(), run, step=itertools.count().__next__)
    for _ in range(3):
        if reloads:
            model.load_state_dict(mlp().state_dict())
        train(model, torch.randn(12, 8, 4), optimizer=torch.optim.Adam(model.parameters()))
    assert run.flush(60)
    assert [alert.rule for alert in client.alerts(run)] == rules


def test_gradients_that_pass_through_to_another_optimizer_are_not_lost(client, run):
    maker, judge = nn.Linear(4, 4), mlp()
    optimizers = [torch.optim.SGD(part.parameters(), 1e-3) for part in (maker, judge)]
    outfeed.torch.watch(judge, run)
    for step, (noise, real) in enumerate(torch.randn(30, 2, 8, 4)):
        for optimizer, make in zip(optimizers, (lambda: maker(noise), lambda: real), strict=True):  # noqa: B023
            loss = judge(make()).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        run.log({"d_loss": loss}, step)
    assert run.flush(60)
    assert client.alerts(run) == []


def test_a_loss_that_is_made_anew_from_its_value(client, run):
    outfeed.torch.watch(model := mlp(), run)
    train(model, torch.randn(30, 8, 4), run, loss_of=lambda y, _: torch.tensor(y.sum().item(), requires_grad=True))
    assert cause_of(client, run).kind == "no_backward"


class Counting(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def forward(self, x):
        self.count()
        return x


@pytest.mark.parametrize("effect", ["a tensor", "a log", "replay=False"])
def test_what_a_pass_changes_outside_the_model_is_changed_once(client, run, effect):
    total, calls = torch.zeros(()), []
    count = {
        "a tensor": lambda: total.add_(1),
        "a log": lambda: (run.log({"inner": len(calls)}, len(calls)), calls.append(1)),
        "replay=False": lambda: calls.append(1),
    }[effect]
    model = nn.Sequential(Counting(count), Ratio(), mlp())
    outfeed.torch.watch(model, run, replay=effect != "replay=False")
    train(model, with_a_blank_row(), run)
    assert total + len(calls) == 12
    assert cause_of(client, run) is None
    why = client.why(run)
    assert why.name == "1/output" and "The operation that made it is not known: " in why.message


def test_a_backward_pass_that_reaches_a_tensor_of_the_jobs_leaves_its_gradient_alone(client, run):
    def job(watch):
        torch.manual_seed(0)
        gain = torch.ones(4, requires_grad=True)
        model = nn.Sequential(nn.Linear(4, 4, bias=False), Magnitude())
        model.register_forward_hook(lambda _, __, output: output * gain)
        watch(model)
        train(model, with_a_blank_row(BAD + 1), None if watch is id else run)
        return gain.grad

    assert job(id).equal(job(lambda model: outfeed.torch.watch(model, run)))
    assert cause_of(client, run).kind == "root_of_zero"


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(self[1], self[0](x), use_reentrant=self.is_reentrant)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_gradient_inside_a_checkpoint(client, run, is_reentrant):
    model = Checkpointed(nn.Linear(4, 4, bias=False), Magnitude())
    model.is_reentrant = is_reentrant
    outfeed.torch.watch(model, run)
    train(model, with_a_blank_row(), run)
    assert cause_of(client, run).source.text == "return x.square().sum(-1, keepdim=True).sqrt()"


def test_a_job_that_calls_the_parts_of_what_it_watches(client, run):
    parts = nn.ModuleDict({"encoder": nn.Sequential(nn.Linear(4, 4, bias=False), Ratio()), "head": mlp()})
    outfeed.torch.watch(parts, run)
    optimizer = torch.optim.SGD(parts.parameters(), 1e-6)
    for step, batch in enumerate(with_a_blank_row()):
        (loss := parts.head(parts.encoder(batch)).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        run.log({"loss": loss}, step)
    assert cause_of(client, run).summary == "`div` in encoder.1 divided by 0."


def test_a_compiled_model_is_run_again_uncompiled(client, run):
    model = torch.compile(nn.Sequential(Ratio(), mlp()), backend="aot_eager", fullgraph=True)
    outfeed.torch.watch(model, run)
    train(model, with_a_blank_row(), run)
    assert cause_of(client, run).summary == "`div` in 0 divided by 0."


def test_an_input_is_followed_back_to_how_the_job_prepared_it(client, run):
    outfeed.torch.watch(model := mlp(), run)
    train(model, (batch / batch.amax(1, keepdim=True) for batch in with_a_blank_row()), run)
    cause = cause_of(client, run)
    assert (cause.kind, client.why(run).name) == ("division_by_zero", "input") and "batch.amax" in cause.source.text


@pytest.mark.parametrize("place", ["input", "loss"])
def test_noise_from_a_generator_of_the_jobs_is_kept_and_not_drawn_again(client, run, place):
    used, spare = torch.Generator().manual_seed(0), torch.Generator().manual_seed(0)

    def spoiled(tensor, step):
        noise = torch.rand(8, 1, generator=used) * (step != BAD)
        return tensor * (noise / noise.sum())

    outfeed.torch.watch(model := mlp(), run)
    batches = (spoiled(torch.randn(8, 4), step) if place == "input" else torch.randn(8, 4) for step in range(BAD + 1))
    train(model, batches, run, loss_of=lambda y, step: (spoiled(y, step) if place == "loss" else y).square().mean())
    cause = cause_of(client, run)
    assert cause.kind == "division_by_zero" and "noise.sum()" in cause.source.text
    for _ in range(BAD + 1):
        torch.rand(8, 1, generator=spare)
    assert torch.equal(used.get_state(), spare.get_state())


def test_what_the_job_does_to_its_gradients(client, run):
    model = nn.Linear(4, 2, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    outfeed.torch.watch(model, run)
    for step, batch in enumerate(with_a_blank_row()):
        optimizer.zero_grad()
        (loss := model(batch[2]).sum()).backward()
        model.weight.grad.div_(model.weight.grad.norm())
        optimizer.step()
        run.log({"loss": loss}, step)
    cause = cause_of(client, run)
    assert (cause.kind, cause.source.text) == ("division_by_zero", "model.weight.grad.div_(model.weight.grad.norm())")


def test_a_gradient_that_no_loss_scale_makes_finite(client, run):
    model, scaler = nn.Sequential(nn.Linear(4, 4, bias=False), Magnitude()), torch.amp.GradScaler("cpu")
    outfeed.torch.watch(model, run, scaler=scaler)
    train(model, with_a_blank_row(32, slice(None)), run, autocast=torch.float16, scaler=scaler)
    cause = cause_of(client, run)
    assert cause.kind == "root_of_zero" and "skipped 21 steps in a row" in cause.evidence[-1]


def test_the_jobs_own_modes_end_in_their_order_and_none_is_left(run):
    class Own(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **kwargs or {})

    with outfeed.torch.watch(model := mlp(), run):
        for around in (Own(), torch.device("cpu")) * 6:
            with around:
                loss = model(torch.ones(8, 4)).sum()
            with around:
                loss.backward()
            train(model, torch.ones(1, 8, 4), run)
            assert {type(mode).__name__ for mode in torch.overrides._get_current_function_mode_stack()} <= {"Listening"}
    assert torch._C._len_torch_function_stack() == 0


def test_a_loss_that_is_compiled_as_one_graph_is_compiled_once(run, caplog):
    graphs, batches = [], torch.randn(30, 8, 4)

    @torch.compile(backend=lambda graph, _: graphs.append(1) or graph, fullgraph=True)
    def loss(output):
        return output.square().mean()

    twin = copy.deepcopy(model := mlp())
    outfeed.torch.watch(model, run)
    train(model, batches, run, loss_of=lambda output, _: loss(output))
    train(twin, batches)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert len(graphs) == 1 and warnings_of(caplog) == []


def large(last):
    """Too large to be probed at every step."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1500, 1500, bias=False), nn.Sequential(last), nn.Linear(1, 2))


class Share(nn.Module):
    def forward(self, x):
        return x[:, :1] / x.abs().sum(-1, keepdim=True)


LIGHT = {
    "forward": (Share(), None, "1.0/output", "division_by_zero"),
    "backward": (Magnitude(), None, "0.weight/local_grad", "root_of_zero"),
    "loss": (nn.AdaptiveAvgPool1d(1), lambda y, step: y.mean() / float(step != BAD), "loss", "division_by_zero"),
}


@pytest.mark.parametrize("phase", LIGHT)
def test_a_light_step_that_goes_wrong_gets_its_probes_after_all(client, run, phase):
    last, loss_of, name, kind = LIGHT[phase]
    outfeed.torch.watch(model := large(last), run, every=50)
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)
    train(model, with_a_blank_row(BAD + 2, width=1500), run, optimizer=optimizer, loss_of=loss_of)
    assert cause_of(client, run).kind == kind
    assert (client.why(run).name, client.why(run).step, client.why(run).phase) == (name, BAD, phase)
    probed = [step for step in range(BAD + 2) if "0/output/probe" in client.tensor_stats(run, step=step)]
    assert probed == [0, 4, BAD, BAD + 1]


def test_a_light_step_whose_update_goes_wrong(client, run):
    model = large(nn.AdaptiveAvgPool1d(1))
    optimizer = torch.optim.Adam(model.parameters(), 1e-6)

    def batches():
        for step, batch in enumerate(with_a_blank_row(BAD + 2, width=1500)):
            optimizer.param_groups[0]["eps"] = 1e-8 * (step < BAD)
            yield batch.index_fill(1, torch.arange(700), 0)

    outfeed.torch.watch(model, run, every=50)
    train(model, batches(), run, optimizer=optimizer)
    assert (cause_of(client, run).operation, client.why(run).name, client.why(run).step) == ("addcdiv", "0.weight", BAD)


def test_a_batch_is_reported_by_a_fingerprint_that_tells_it_from_others():
    model, batches = mlp(), torch.randn(6, 8, 4).repeat(2, 1, 1)
    with offline_run() as run, outfeed.torch.watch(model, run, activations=False, gradients=False, weights=False):
        train(model, batches, run)
    reports = [report for batch in spooled_batches() for report in batch.reports]
    hashes = [report.of_step.batches[0] for report in reports if report.HasField("of_step")]
    assert len(set(hashes)) == 6 and hashes[:6] == hashes[6:] and tensors_of(spooled_batches()) == []
    sent = b"".join(report.SerializeToString() for report in reports)
    assert not any(value.tobytes() in sent for value in batches.numpy().ravel())


def test_each_step_is_split_into_its_phases(server, client, run_name, monkeypatch):
    spent = []
    clock = types.SimpleNamespace(perf_counter=lambda: sum(spent))
    monkeypatch.setattr("outfeed.torch._diagnosis.step_report.time", clock)
    model = nn.Sequential(mlp(), Counting(lambda: spent.append(2)))
    model[0][2].weight.register_hook(lambda _: spent.append(4))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    optimizer.register_step_pre_hook(lambda *_: spent.append(8))
    with outfeed.Run(run_name, server.address) as run, outfeed.torch.watch(model, run):
        batches = (spent.append(1) or batch for batch in torch.randn(6, 8, 4))
        train(model, batches, run, optimizer=optimizer, accumulate=2)
    for phase, seconds in {"data": 2, "forward": 4, "backward": 8, "update": 8}.items():
        history = client.history(run_name, f"system/time/{phase}_seconds")
        assert (history.steps.tolist(), history.values[1:].tolist()) == ([0, 1, 2], [seconds] * 2)


def test_a_fault_that_lasts_is_run_again_once(run):
    calls = itertools.count()  # Unlike a list, it cannot be put back.
    model = nn.Sequential(Counting(calls.__next__), mlp())
    outfeed.torch.watch(model, run)
    train(model, torch.full((20, 8, 4), math.nan), run)
    assert next(calls) == 21


def test_a_frozen_weight_that_is_changed_through_its_data_is_summarised_anew(client, run):
    model = nn.Sequential(nn.Linear(4, 8192).requires_grad_(False), nn.Linear(8192, 2))
    outfeed.torch.watch(model, run, every=1)
    weight, means = model[0].weight.data, []
    for step in range(3):
        weight[weight.abs() < 0.1 * (step // 2)] = 0
        means.append(weight.double().mean().item())
        train(model, torch.randn(1, 8, 4))
        run.log({"loss": 1.0}, step)
    assert run.flush(60)
    assert [client.tensor_stats(run, step=step)["0.weight"].mean for step in range(3)] == pytest.approx(means, rel=1e-9)
