"""What outfeed.torch.watch puts on record when a tensor or a loss turns non-finite between sampled steps."""

import collections
import math
import threading

import numpy as np
import pytest
import torch
from torch import nn

import outfeed.torch
from outfeed._base.api import PHASE, ROLE
from outfeed._base.arrays import DeviceArray, snapshot
from outfeed.torch._model.callers import instances_of
from tests.support.jobs import offline_run, spooled_batches, tensors_of, warnings_of
from tests.support.watching import mlp, train


class Apply(nn.Module):
    """Applies a function on its call number `when`, counted from 0."""

    def __init__(self, function, when):
        super().__init__()
        self.function, self.calls_left = function, when

    def forward(self, x):
        self.calls_left -= 1
        return self.function(x) if self.calls_left == -1 else x + 0


def records(model, batches, watch=None, **options):
    """Each (name, TensorRecord) that is sent, in the order of the training."""
    with offline_run() as run:
        watcher = outfeed.torch.watch(model, run, **(watch or {}))
        train(model, batches, run, **options)
        watcher.remove()
    return sorted(tensors_of(spooled_batches()), key=lambda item: (item[1].step, item[1].order))


def values_of(record):
    return np.frombuffer(record.tensor.data, {1: "f8", 2: "f4", 3: "f2"}[record.tensor.dtype])


def bad_probes(found):
    return [(name, r) for name, r in found if name.endswith("/probe") and not np.isfinite(values_of(r)).all()]


def test_records_say_what_they_are_of_whatever_the_modules_are_called():
    model = nn.Sequential(collections.OrderedDict(output=nn.Linear(4, 4, bias=False), probe=nn.Identity()))
    model.output.scale = nn.Parameter(torch.ones(()))
    model.output.register_forward_hook(lambda module, _, output: output * module.scale)
    batches = torch.stack([torch.ones(8, 4), torch.full((8, 4), math.nan)])
    found = records(model, batches, {"output_gradients": True})
    assert all(record.probe == name.endswith("/probe") for name, record in found)
    said = {(name.removesuffix("/probe"), ROLE.name(r.role), PHASE.name(r.phase), r.of_output) for name, r in found}
    outputs, weights = ("output/output", "probe/output", "output"), ("output.weight", "output.scale")
    assert said == {
        ("input", "input", "forward", False),
        *((name, "activation", "forward", False) for name in outputs),
        *((f"{name}/grad", "gradient", "backward", True) for name in outputs),
        *((f"{name}/local_grad", "gradient", "backward", False) for name in weights),
        *((f"{name}/grad", "gradient", "reduced", False) for name in weights),
        *((name, "weight", "update", False) for name in weights),
    }


def test_the_first_bad_tensor_is_kept_as_it_was_with_the_probes_before_it():
    torch.manual_seed(0)
    poison = Apply(lambda x: x.index_fill(0, torch.tensor([2]), math.nan), 12)
    model = nn.Sequential(nn.Linear(4, 4), poison, nn.ReLU(inplace=True), mlp())
    batches = torch.randn(30, 8, 4)
    found = records(model, batches, {"history": 5})
    name, first = bad_probes(found)[0]
    assert (name, first.step, ROLE.name(first.role)) == ("1/output/probe", 12, "activation")
    [kept] = [record for name, record in found if name == "1/output" and record.step == 12]
    assert (kept.order, np.isnan(values_of(kept)).sum(), (values_of(kept) < 0).any()) == (first.order, 4, True)

    inputs = [record for name, record in found if name == "input/probe"]
    assert [record.step for record in inputs] == list(range(8, 15))  # The fault spreads until 14, and then only lasts.
    assert [values_of(r).tolist() for r in inputs] == [[x.min().item(), x.max().item()] for x in batches[8:15]]
    probes = [(name, record) for name, record in found if name.endswith("/probe") and record.step == 12]
    roles = [ROLE.name(record.role) for _, record in probes]
    assert roles == sorted(roles, key=["input", "activation", "gradient", "weight"].index)
    assert len({record.order for _, record in probes}) == len(probes)


@pytest.mark.parametrize(("outputs", "origin"), [(True, "0/output/grad"), (False, "0.bias/local_grad")])
def test_a_nan_of_the_backward_pass_alone(outputs, origin):
    model = nn.Sequential(nn.Linear(4, 4), Apply(lambda x: (x * 0).abs().sqrt(), 3), mlp())
    name, first = bad_probes(records(model, torch.randn(5, 8, 4), {"output_gradients": outputs}))[0]
    assert (name, first.step, ROLE.name(first.role)) == (f"{origin}/probe", 3, "gradient")


@pytest.mark.parametrize(
    "change", [torch.Tensor.double, torch.Tensor.half, torch.Tensor.to_sparse, lambda x: x.T, lambda x: x[:0]]
)
def test_a_tensor_that_changes_its_kind_between_steps_is_still_probed_rightly(change, caplog):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.aside, self.poison, self.rest = Apply(change, 3), Apply(lambda x: x * math.nan, 5), mlp()

        def forward(self, x):
            self.aside(x)
            return self.rest(self.poison(x))

    batches = torch.randn(6, 8, 4)
    found = records(Model(), batches, {"every": 50})
    probes = {r.step: values_of(r).tolist() for name, r in found if name == "aside/output/probe"}
    shown = {step: (change(x) if step == 3 else x).to_dense() for step, x in enumerate(batches)}
    assert probes == {step: [x.min().item(), x.max().item()] for step, x in shown.items() if x.numel()}
    assert warnings_of(caplog) == []


def test_the_microbatch_is_on_record():
    batches = torch.randn(9, 8, 4)
    batches[5, 0, 0] = math.inf
    name, first = bad_probes(records(mlp(), batches, accumulate=3))[0]
    assert (name, first.step, first.microbatch) == ("input/probe", 1, 2)


def test_why_names_the_microbatch(client, run):
    batches = torch.randn(12, 8, 4)
    batches[6, 0, 0] = math.nan
    outfeed.torch.watch(model := mlp(), run)
    train(model, batches, run, accumulate=4)
    assert run.flush(60)
    why = client.why(run)
    assert (why.name, why.step, why.microbatch) == ("input", 1, 2)
    assert "microbatch 3 of 4" in why.message


@pytest.mark.parametrize("numbering", ["each step", "in fours", "by samples", "a function"])
@pytest.mark.parametrize("skip", ["silently", "after logging", "after backward", "and zero later"])
@pytest.mark.parametrize("passes", [1, 2])
def test_batches_that_the_job_skips_keep_their_own_steps(passes, skip, numbering):
    model, batches, stride = mlp(), torch.randn(24, passes, 8, 4), 8 if numbering == "by samples" else 1
    optimizer, skipped = torch.optim.SGD(model.parameters(), 0.1), [19] if numbering == "in fours" else [19, 20]
    batches[skipped, -1, 0, 0] = math.nan
    with offline_run() as run:
        outfeed.torch.watch(model, run, every=1, step=(lambda: step) if numbering == "a function" else None)
        for step, batch in zip(range(0, 24 * stride, stride), batches, strict=True):
            loss = sum(model(rows).square().mean() for rows in batch)
            is_logged = numbering != "in fours" or step % 4 == 0
            if loss.isfinite() or skip in ("after backward", "and zero later"):
                optimizer.zero_grad()
                loss.backward()
            if loss.isfinite():
                optimizer.step()
            if skip != "and zero later":
                optimizer.zero_grad()
            if is_logged and (loss.isfinite() or skip == "after logging"):
                run.log({"loss": loss}, step)
        run.flush(0)
    inputs = sorted((r for name, r in tensors_of(spooled_batches()) if name == "input"), key=lambda r: r.order)
    expected = [step * stride for step in range(24) for _ in range(passes)]
    assert [(record.step, record.microbatch) for record in inputs] == [(step, 0) for step in expected]


def test_why_reports_a_skipped_batch_at_its_own_step(client, run):
    model, batches = mlp(), torch.randn(24, 8, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    batches[20, 0, 0] = math.nan
    outfeed.torch.watch(model, run)
    for step, batch in enumerate(batches):
        if (loss := model(batch).square().mean()).isfinite():
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            run.log({"loss": loss}, step)
    assert run.flush(60)
    assert (client.why(run).name, client.why(run).step) == ("input", 20)


def test_a_fault_in_compiled_code_is_found():
    class Logarithm(nn.Module):
        def forward(self, x):
            return x.log()

    torch.compiler.reset()
    model, batches = nn.Sequential(Logarithm(), mlp()), torch.rand(4, 8, 4) + 1
    batches[2, 0, 0] = 0
    found = records(torch.compile(model, backend="aot_eager", fullgraph=True), batches)
    name, first = bad_probes(found)[0]
    assert (name, first.step, values_of(first)[0]) == ("0/output/probe", 2, -math.inf)
    assert [np.isinf(values_of(r)).sum() for name, r in found if (name, r.step) == ("0/output", 2)] == [1]


def test_a_bad_loss_alone_sends_the_probes_at_once():
    model = mlp()
    with offline_run() as run:
        outfeed.torch.watch(model, run)
        train(model, torch.randn(4, 8, 4), run, loss_of=lambda y, step: y.mean() + (math.inf if step == 3 else 0))
    found = tensors_of(spooled_batches())
    assert [record.step for name, record in found if name == "output/probe"] == [0, 1, 2, 3]
    assert bad_probes(found) == []


def test_an_attention_mask_sends_no_probes():
    class Mask(nn.Module):
        def forward(self, x):
            return x.masked_fill(torch.eye(8, 4, dtype=torch.bool), -math.inf)

    found = records(nn.Sequential(nn.Linear(4, 4), Mask(), nn.Softmax(-1), mlp()), torch.randn(9, 8, 4))
    assert {record.step for _, record in found} == {0, 4}
    assert not any(record.probe for _, record in found)


@pytest.mark.parametrize("setup", ["given", "not given", "fused"])
def test_an_overflow_that_the_scaler_skips_is_marked_and_sends_no_probes(setup, monkeypatch):
    # The scalers of earlier tests would leave it open which is this one's.
    for other in filter(None, (found() for found in instances_of(torch.amp.GradScaler))):
        monkeypatch.setattr(other, "_enabled", False)
    torch.manual_seed(0)
    model, scaler = mlp(), torch.amp.GradScaler("cpu", init_scale=2.0**24)
    options = {"optimizer": torch.optim.Adam(model.parameters(), fused=setup == "fused"), "scaler": scaler}
    watch = {"every": 1, "output_gradients": True, "scaler": scaler if setup == "given" else None}
    found = records(model, torch.randn(12, 8, 4), watch, autocast=torch.float16, **options)
    skips = 24 - round(math.log2(scaler.get_scale()))
    gradients = [record for name, record in found if name == "2/output/grad"]
    assert 0 < skips < 12 and [record.step for record in gradients] == list(range(12))
    assert sum(record.step_skipped for record in gradients) == skips and gradients[0].step_skipped
    assert [name for name, _ in found if name.endswith("/probe")] == []
    assert [gradients[0].loss_scale, gradients[-1].loss_scale] == [2.0**24, scaler.get_scale()]


@pytest.mark.parametrize("cause", ["flush", "many microbatches"])
def test_an_overflow_that_is_sent_before_the_scaler_has_decided_is_marked(cause, monkeypatch):
    if cause == "many microbatches":
        monkeypatch.setattr("outfeed.torch._recording.recorder._MAX_HELD_OBSERVATIONS", 10)
    model, scaler = mlp(), torch.amp.GradScaler("cpu", init_scale=2.0**40)
    with offline_run() as run, outfeed.torch.watch(model, run, scaler=scaler, output_gradients=True):
        for _ in range(3):
            with torch.autocast("cpu", torch.float16):
                scaler.scale(model(torch.randn(8, 4)).float().square().mean()).backward()
            if cause == "flush":
                run.flush(0)
    found = tensors_of(spooled_batches())
    assert [record.step_skipped for name, record in found if name == "2/output/grad"] == [True] * 3
    assert [name for name, _ in found if name.endswith("/probe")] == []


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ({2: 2, 5: 5}, [(step, 0) for step in range(8)]),
        ({2: 203, 5: 206}, [(step, 0) for step in range(201, 209)]),
        ({1: 0, 3: 1, 5: 2, 7: 3}, [(step // 2, step % 2) for step in range(8)]),
        ({2: 0, 5: 1}, [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1)]),
        ({1: 0, 4: 3}, [(0, 0), (0, 1), (1, 0), (1, 1), (3, 0), (4, 0), (5, 0), (6, 0)]),
    ],
    ids=["now and then", "resumed", "two updates a step", "by the epoch", "after a trial step"],
)
def test_the_step_and_microbatch_of_updates_that_the_job_does_not_log(logged, expected):
    model = mlp()
    with offline_run() as run, outfeed.torch.watch(model, run, every=1):
        for update in range(8):
            train(model, torch.randn(1, 8, 4))
            if update in logged:
                run.log({"loss": 1.0}, logged[update])
    inputs = sorted((r for name, r in tensors_of(spooled_batches()) if name == "input"), key=lambda r: r.order)
    assert [(record.step, record.microbatch) for record in inputs] == expected


def test_the_job_never_reads_a_value_from_the_device(caplog):
    model, batches = mlp().to("meta"), torch.empty(4, 8, 4, device="meta")
    operators = []

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if any(getattr(argument, "is_meta", False) for argument in arguments):
                operators.append(operator.overloadpacket.__name__)
            return operator(*arguments, **(keywords or {}))

    with offline_run() as run, Spy():
        with outfeed.torch.watch(model, run, every=3, output_gradients=True):
            train(model, batches, run)
        assert run._writer.queue.mark().wait(60)
    # A step has an input, three outputs with their gradients, and four weights with theirs.
    assert operators.count("aminmax") == 4 * (1 + 2 * 3 + 2 * 4)
    assert "index_add_" in operators and "_local_scalar_dense" not in operators
    # Meta tensors have no values, so it is the run's own thread that fails, when it comes to read them.
    failures = [record for record in caplog.records if "meta" in record.getMessage().lower()]
    assert failures and threading.get_ident() not in {record.thread for record in failures}
    assert not [text for text in warnings_of(caplog) if "watch left out" in text]


def test_the_server_has_the_fault_after_the_job_raised(server, run_name):
    model, batches = mlp(), torch.randn(8, 8, 4)
    batches[6, 1] = math.nan
    with pytest.raises(FloatingPointError), outfeed.Run(run_name, server.address) as run:
        outfeed.torch.watch(model, run)
        train(model, batches[:6], run)
        if not model(batches[6]).isfinite().all():
            raise FloatingPointError
    with outfeed.Client(server.address) as client:
        stats = client.tensor_stats(run_name, step=6)
        assert (stats["input"].nan_count, stats["input"].count, stats["output/probe"].nan_count) == (4, 32, 2)
        assert client.tensor_stats(run_name)["0.weight/probe"].records == 6


def test_a_busy_device_delays_the_records_but_not_the_job(monkeypatch):
    """The probes are real, but are handed over as a device's are: not ready until the training is over."""
    finished, model, batches = threading.Event(), mlp(), torch.randn(6, 8, 4)
    batches[4, 0, 0] = math.nan

    def late_snapshot(tensor):
        array = snapshot(tensor)
        if array.shape[1:] != (2,):
            return array
        return DeviceArray(array.shape, array.nbytes, finished.is_set, lambda: finished.wait(60) and array)

    monkeypatch.setattr("outfeed.torch._recording.probes.snapshot", late_snapshot)
    with offline_run() as run, outfeed.torch.watch(model, run, every=50):
        train(model, batches, run)
        finished.set()
    found = sorted(tensors_of(spooled_batches()), key=lambda item: item[1].order)
    name, first = bad_probes(found)[0]
    assert (name, first.step) == ("input/probe", 4)
    assert [record.step for name, record in found if name == "input/probe"] == [0, 1, 2, 3, 4]
