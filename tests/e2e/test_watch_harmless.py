"""Whatever runs unwatched runs watched, to the same result; and what the watcher cannot see, it says once."""

import copy
import functools
import gc
import io
import pickle
import weakref
from unittest import mock

import pytest
import torch
from torch import distributed, nn
from torch._dynamo import compiled_autograd
from torch._subclasses import FakeTensorMode
from torch.cuda import make_graphed_callables
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

import outfeed.torch
from tests.support.jobs import warnings_of
from tests.support.trainings import Apply
from tests.support.watching import mlp, train

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
compiled = functools.partial(torch.compile, backend="aot_eager", fullgraph=True)


def steps(model, count=3, **options):
    train(model, torch.randn(count, 8, 4), **options)
    return [weight.detach().clone() for weight in model.parameters()]


def twice(job, run, **options):
    """Runs `job(watch)` unwatched and watched, and requires the same results."""
    results = []
    for watch in (lambda model: model, lambda model: outfeed.torch.watch(model, run, every=1, **options) and model):
        torch.manual_seed(0)
        torch.compiler.reset()
        results.append(job(watch))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert run.flush(60)


def said(caplog):
    found = warnings_of(caplog)
    caplog.clear()
    return found


def reloaded(model):
    torch.save(model, saved := io.BytesIO())
    return torch.load(io.BytesIO(saved.getvalue()), weights_only=False)


USES = {
    "script": lambda model, x: torch.jit.script(model)(x),
    "script a parent": lambda model, x: torch.jit.script(nn.Sequential(model, nn.Tanh()))(x),
    "script a copy": lambda model, x: torch.jit.script(copy.deepcopy(model))(x),
    "script what was saved": lambda model, x: torch.jit.script(reloaded(model))(x),
    "trace": lambda model, x: torch.jit.trace(model, x)(x),
    "export": lambda model, x: torch.export.export(model, (x,)).module()(x),
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module()(x),
    "symbolic trace": lambda model, x: torch.fx.symbolic_trace(model)(x),
    "make_fx": lambda model, x: len(make_fx(model)(x).graph.nodes),
    "fake tensors": lambda model, x: faked(model, x),
    "jacobian": lambda model, x: torch.func.jacrev(model)(x),
    "functional call": lambda model, x: torch.func.functional_call(model, dict(mlp().named_parameters()), x),
    "compiled vmap": lambda model, x: compiled(torch.vmap(model))(x),
    "compiled grad": lambda model, x: compiled(torch.func.grad(lambda x: model(x).sum()))(x),
    "inference mode": lambda model, x: torch.inference_mode()(model)(x),
    "pickle": lambda model, x: pickle.loads(pickle.dumps(model))(x),
}


def faked(model, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return list(model(mode.from_tensor(x)).shape)


@pytest.mark.parametrize("use", USES)
def test_a_model_is_used_in_another_way_between_steps(client, run, use):
    def job(watch):
        model = watch(mlp())
        return steps(model, 1), USES[use](model, torch.randn(8, 4)), steps(model, 1)

    twice(job, run)
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0, 1]


def test_copies_have_no_trace_of_it_and_keep_the_jobs_own_hooks(run):
    model = mlp()
    handle = model[0].register_forward_hook(print)
    before = pickle.dumps([{**vars(module), "_parameters": None, "_modules": None} for module in model.modules()])
    with outfeed.torch.watch(model, run):
        after = pickle.dumps([{**vars(module), "_parameters": None, "_modules": None} for module in model.modules()])
        assert after == before
        handle.remove()
        assert model[0]._forward_hooks and handle.id not in model[0]._forward_hooks
    assert vars(model[0]._forward_hooks) == {}


def test_a_transformer_that_makes_nested_tensors_for_inference(run):
    model, x = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2), torch.randn(2, 3, 4)
    infer = torch.no_grad()(lambda: model.eval()(x, src_key_padding_mask=torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()))
    expected = infer()
    outfeed.torch.watch(model, run)
    torch.testing.assert_close(infer(), expected)


def jagged(x):
    return torch.nested.nested_tensor_from_jagged(x, torch.tensor([0, 3, 8]), min_seqlen=3, max_seqlen=5)


KINDS = {
    "jagged": (jagged, lambda x: x.values()),
    "nested": (lambda x: torch.nested.as_nested_tensor([x[:3], x[3:]]), lambda x: torch.cat(x.unbind())),
    "sparse": (torch.Tensor.to_sparse, torch.Tensor.to_dense),
    "compressed sparse": (torch.Tensor.to_sparse_csr, torch.Tensor.to_dense),
    "complex": (lambda x: torch.view_as_complex(x.view(8, 2, 2)), lambda x: torch.view_as_real(x).flatten(1)),
}


@pytest.mark.parametrize(("kind", "wrap"), [*((kind, None) for kind in KINDS), ("jagged", compiled)])
def test_outputs_of_unusual_kinds(client, run, kind, wrap):
    def job(watch):
        model = watch(nn.Sequential(nn.Linear(4, 4), *map(Apply, KINDS[kind]), nn.Linear(4, 2)))
        return steps(wrap(model) if wrap else model)

    twice(job, run, output_gradients=True)
    stats = client.tensor_stats(run, step=2)
    assert (stats["1/output"].count, stats["1/output"].mean) == (32, pytest.approx(stats["0/output"].mean))


def test_a_tensor_subclass_in_compiled_code_is_left_out(run, caplog):
    def job(watch):
        return compiled(watch(nn.Sequential(nn.Tanh(), nn.ReLU())))(TwoTensor(torch.randn(3), torch.randn(3))).a

    twice(job, run)
    assert ["TwoTensor" in text for text in said(caplog)] == [True]


@pytest.mark.parametrize("forward", [compiled, lambda model: model], ids=["compiled", "eager"])
def test_compiled_autograd_with_one_graph(client, run, forward):
    def job(watch):
        model = watch(mlp())
        with compiled_autograd._enable(compiled):
            return steps(forward(model), 2)

    twice(job, run, output_gradients=True)
    norms = [client.history(run, f"watch/{name}").values.tolist() for name in ("grad_norm", "unclipped_grad_norm")]
    assert len(norms[0]) == 2 and norms[0] == pytest.approx(norms[1])


def test_a_whole_step_is_compiled(client, run):
    def job(watch):
        model = watch(mlp())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)

        @torch.compile(backend="eager")
        def step(x):
            model(x).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

        for x in torch.randn(3, 8, 4):
            step(x)
        return list(model.parameters())

    twice(job, run)
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0, 1, 2]


class Descent(torch.optim.Optimizer):
    def __init__(self, weights):
        super().__init__(weights, {})

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight -= 0.1 * weight.grad


def test_an_optimizer_is_compiled_as_one_graph(client, run, caplog):
    def job(watch):
        model = watch(mlp())
        optimizer = Descent(model.parameters())
        optimizer.step = compiled(optimizer.step)
        return steps(model, optimizer=optimizer)

    twice(job, run)
    assert ["fullgraph" in text for text in said(caplog)] == [True]
    assert client.tensor_stats(run, step=2)["input"].records == 1


class Around(nn.Module):
    """Calls its second part through a function."""

    def __init__(self, call):
        super().__init__()
        self.first, self.rest, self.call = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh()), call

    def forward(self, x):
        return self.call(self.rest, self.first(x))


def test_modules_in_a_branch_of_a_graph_are_left_out(run, caplog):
    def branch(rest, x):
        return torch.cond(x.sum() > -1e9, lambda x: rest(x), lambda x: rest(-x), (x,))

    twice(lambda watch: steps(compiled(watch(Around(branch))), 1), run)
    assert ["inside cond" in text for text in said(caplog)] == [True]


@pytest.mark.parametrize("wrap", [compiled, lambda model: model], ids=["compiled", "eager"])
@pytest.mark.parametrize("policy", [CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_RECOMPUTE])
def test_selective_checkpointing(client, run, wrap, policy):
    contexts = functools.partial(create_selective_checkpoint_contexts, lambda *_, **__: policy)

    def selectively(rest, x):
        return checkpoint(lambda x: rest(x) * rest(x).sum(), x, use_reentrant=False, context_fn=contexts)

    twice(lambda watch: steps(wrap(watch(Around(selectively))), 2), run)
    assert client.tensor_stats(run, step=1)["rest.0/output"].records == 2


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_scripted_model_has_steps_and_gradients_but_no_outputs(client, run, caplog, order):
    def job(watch):
        model = torch.jit.script(watch(mlp())) if order == "before" else watch(torch.jit.script(mlp()))
        return steps(model, 6, accumulate=2)

    twice(job, run)
    assert ["sees no output" in text for text in said(caplog)] == [True]
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0, 1, 2]


def test_code_that_was_compiled_before_the_call_is_said_to_be_unseen(client, run, caplog):
    def job(watch):
        steps(model := compiled(Around(lambda rest, x: rest(x))), 1)
        return steps(watch(model))

    twice(job, run)
    assert ("first/output" in client.tensor_stats(run)) != (
        ["sees no output" in text for text in said(caplog)] == [True]
    )
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0, 1, 2]


def test_an_optimizer_that_holds_copies_is_said_to_be_unseen(run, caplog):
    model = mlp()
    outfeed.torch.watch(model, run, every=1)
    optimizer = torch.optim.SGD(copies := [weight.detach().clone() for weight in model.parameters()], 0.1)
    for x in torch.randn(3, 8, 4):
        model(x).sum().backward()
        for weight, master in zip(model.parameters(), copies, strict=True):
            master.grad, weight.grad = weight.grad, None
        optimizer.step()
    assert ["sees no optimizer" in text for text in said(caplog)] == [True]


def swapped(model):
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.double().float()
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)


def refilled(model):
    model.to("meta").to_empty(device="cpu").load_state_dict(mlp().state_dict())


def adapted(model):
    model[2] = nn.Sequential(model[2].requires_grad_(False), nn.Linear(2, 2))


CHANGES = {
    "to_empty": refilled,
    "assign": lambda model: model.load_state_dict(mlp().state_dict(), assign=True),
    "swap": swapped,
    "weight norm": lambda model: nn.utils.parametrizations.weight_norm(model[2]),
    "an adapter": adapted,
}


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("change", CHANGES)
def test_parameters_are_replaced_after_the_call(client, run, change, steps_before):
    model = mlp()
    outfeed.torch.watch(model, run, every=3)
    steps(model, steps_before)
    CHANGES[change](model)
    steps(model, 4 - steps_before)
    weights = dict(model.named_parameters())
    train(model, torch.randn(1, 8, 4), loss_of=lambda output, _: output.sum() * torch.nan)
    assert run.flush(60)
    assert client.history(run, "watch/grad_norm").steps.tolist() == [0, 3]
    stats, probed = client.tensor_stats(run, step=3), client.tensor_stats(run, step=2)
    for name, weight in weights.items():
        assert stats[name].count == weight.numel()
        assert (f"{name}/grad" in stats, f"{name}/local_grad/probe" in probed) == (weight.requires_grad,) * 2


def test_it_keeps_no_weight_and_no_model_alive(run):
    model = mlp()
    outfeed.torch.watch(model, run)
    steps(model, 1)
    gone = weakref.ref(model[0].weight)
    model.load_state_dict(mlp().state_dict(), assign=True)
    assert gone() is None
    steps(model, 1)
    gone = weakref.ref(model[0].weight)
    del model
    gc.collect()
    assert gone() is None
    steps(mlp())


def test_a_sharded_model_is_moved_between_steps(client, run, tmp_path, monkeypatch):
    from torch.distributed.fsdp import fully_shard

    def job(watch):
        model = fully_shard(watch(mlp()))
        steps(model)
        model(torch.randn(8, 4)).sum().backward()
        return [weight.to_local() for weight in steps(model.cpu())]

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{tmp_path}/meeting", rank=0, world_size=1)
    try:
        twice(job, run)
    finally:
        distributed.destroy_process_group()
    assert client.history(run, "watch/grad_norm").steps.tolist() == list(range(6))


@pytest.mark.parametrize("part", ["", "0"])
def test_a_watched_module_can_be_made_into_a_graph(client, run, monkeypatch, part):
    """CUDA's graphs and streams are stand-ins here; tests/cuda has the same on a GPU."""
    for name in ("CUDAGraph", "graph", "Stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    model = mlp()
    outfeed.torch.watch(model, run)
    make_graphed_callables(model.get_submodule(part), (torch.full((8, 4), torch.nan),), pool=(0, 0))
    del model.get_submodule(part).forward  # With no graph to replay.
    train(model, torch.randn(1, 8, 4), run)
    assert run.flush(60)
    stats = client.tensor_stats(run)
    assert [(stats[name].records, stats[name].nan_count) for name in ("input", "0/output", "0.weight")] == [(1, 0)] * 3
