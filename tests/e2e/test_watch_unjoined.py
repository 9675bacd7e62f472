"""Ranks that no wrapper joins, against one process that trains the whole model on the whole batch."""

import contextlib

import pytest

from outfeed.torch._model import layouts
from tests.support.jobs import Job

pytestmark = [pytest.mark.xdist_group("watch unjoined"), pytest.mark.timeout(600)]

STEPS = [7, 8, 9]
JOB = """
import torch, outfeed.torch
from torch import distributed, nn

torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

def new_model():
    torch.manual_seed(0)
    # Taken alone, the stages have some names in common, and others not.
    return nn.Sequential(nn.Sequential(nn.Linear(4, 6), nn.Tanh()), nn.Sequential(nn.Linear(6, 2)))

def whole(model, batch):
    model(batch).square().mean().backward()

def replica(model, batch):
    whole(model, batch.chunk(ranks)[rank])
    for weight in model.parameters():
        distributed.all_reduce(weight.grad)
        weight.grad /= ranks

def stage(model, batch):
    replicas = ranks // 2
    rows, other = batch.chunk(replicas)[rank % replicas], (rank + replicas) % ranks
    passed = torch.empty(len(rows), 6)
    if rank < replicas:
        distributed.send((hidden := model(rows)).detach(), other)
        distributed.recv(passed, other)
        hidden.backward(passed)
    else:
        distributed.recv(passed, other)
        whole(model, passed.requires_grad_())
        distributed.send(passed.grad, other)

def train(name, model, backward, *, logs=True, fault=False):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    batches = torch.randn(3, 8, 4, generator=torch.Generator().manual_seed(1))
    if fault:
        batches[2, -1] = torch.nan
    with outfeed.Run(f"{NAME}/{name}", attempt_id="one") as run, outfeed.torch.watch(model, run, every=1):
        for step, batch in enumerate(batches, 7):
            optimizer.zero_grad()
            backward(model, batch)
            optimizer.step()
            if logs:
                run.log({"rate": 0.1}, step)
        if distributed.is_initialized():
            distributed.barrier()

if ranks == 1:
    train("whole", new_model(), whole)
    sys.exit()
if ranks == 2:
    train("no-group", new_model(), whole)
distributed.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=ranks)
if ranks == 2:
    train("replicas", new_model(), replica)
    train("stages", new_model()[rank], stage, logs=rank == 1)
    train("fault", new_model(), replica, fault=True)
    outfeed.torch._groups._MAX_SERIES = 1
    train("crowded", new_model(), replica, fault=True)
else:
    group = [distributed.new_group(pair) for pair in ([0, 1], [2, 3])][rank // 2]
    model = nn.parallel.DistributedDataParallel(new_model()[rank // 2], process_group=group)
    train("replicated-stages", model, stage, logs=rank == 3)
distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def warnings(server, tmp_path_factory):
    """Trains them all. By the number of ranks: each rank's warnings."""
    folder, found = tmp_path_factory.mktemp("unjoined"), {}
    for ranks in (1, 2, 4):
        variables = {"WORLD_SIZE": ranks, "MEETING": folder / f"meeting{ranks}", "OUTFEED_SPOOL_DIR": folder / "spool"}
        with contextlib.ExitStack() as stack:
            jobs = [
                stack.enter_context(
                    Job(JOB, server.address, "unjoined", RANK=rank, GLOO_SOCKET_IFNAME="lo", **variables)
                )
                for rank in range(ranks)
            ]
            for job in jobs:
                job.wait()
            found[ranks] = [[line for line in job.stderr.splitlines() if "outfeed:" in line] for job in jobs]
    return found


def numbers(stats):
    return [stats.count, stats.mean, stats.std, stats.min, stats.max]


def norms(client, name):
    names = [series.name for series in client.series(f"unjoined/{name}") if series.name.startswith("watch/")]
    histories = {each.removeprefix("watch/"): client.history(f"unjoined/{name}", each) for each in names}
    assert all(history.steps.tolist() == STEPS for history in histories.values())
    return {each: history.values for each, history in histories.items()}


@pytest.mark.parametrize("name", ["replicas", "no-group"])
def test_each_replica_has_the_weights_and_norms_of_the_whole_model(client, warnings, name):
    for step in STEPS:
        whole, found = (client.tensor_stats(f"unjoined/{each}", step=step) for each in ("whole", name))
        assert found.keys() == {f"rank{rank}/{tensor}" for rank in (0, 1) for tensor in whole}
        for tensor, stats in found.items():
            expected = whole[tensor.partition("/")[2]]
            if name == "replicas" and expected.role in ("input", "activation"):
                assert stats.count == expected.count / 2, tensor
            else:
                assert numbers(stats) == pytest.approx(numbers(expected)), tensor
    whole = {norm: values for norm, values in norms(client, "whole").items() if "unclipped" not in norm}
    expected = {f"rank{rank}/{norm}": pytest.approx(values) for rank in (0, 1) for norm, values in whole.items()}
    assert norms(client, name) == expected


@pytest.mark.parametrize(("name", "last"), [("stages", "rank1"), ("replicated-stages", "rank2")])
def test_each_stage_has_its_part_of_the_whole_model_at_the_steps_that_the_last_logs(client, warnings, name, last):
    own = ["output", "0/output", "0.weight", "0.bias", "0.weight/grad", "0.bias/grad"]
    in_whole = {"rank0/input": "input", "rank0/1/output": "0.1/output", f"{last}/input": "0/output"}
    for index, stage in enumerate(["rank0", last]):
        in_whole |= {f"{stage}/{tensor}": f"{index}{'/' if tensor == 'output' else '.'}{tensor}" for tensor in own}
    for step in STEPS:
        whole, found = (client.tensor_stats(f"unjoined/{each}", step=step) for each in ("whole", name))
        assert found.keys() == in_whole.keys()
        for tensor, stats in found.items():
            assert numbers(stats) == pytest.approx(numbers(whole[in_whole[tensor]])), tensor
    whole, found = norms(client, "whole"), norms(client, name)
    assert {norm.partition("/")[0] for norm in found} == {"rank0", last}
    assert found["rank0/grad_norm"] ** 2 + found[f"{last}/grad_norm"] ** 2 == pytest.approx(whole["grad_norm"] ** 2)
    assert found[f"{last}/update_ratio/0.weight"] == pytest.approx(whole["update_ratio/1.0.weight"])


def test_why_names_the_rank(client, warnings):
    why = client.why("unjoined/fault")
    assert (why.name, why.step, why.rank) == ("rank1/input", 9, 1)


def test_a_rank_with_no_room_for_its_series_reports_only_its_fault(client, warnings):
    why = client.why("unjoined/crowded")
    assert (why.name, why.step, why.rank) == ("input", 9, 1)
    assert {norm.partition("/")[0] for norm in norms(client, "crowded")} == {"rank0"}
    found = client.tensor_stats("unjoined/crowded", rank=1)
    assert {name: stats.records for name, stats in found.items() if not name.endswith("/probe")} == {"input": 1}


def test_each_rank_says_so_once_for_each_run(warnings):
    assert warnings[1] == [[]]
    assert [["apart, under 'rank1/'" in line for line in lines] for lines in warnings[2]] == [
        [False] * 5,
        [True] * 4 + [False],
    ]
    assert "only this part's faults" in warnings[2][1][-1]
    assert [[line.rpartition(" ")[2] for line in lines] for lines in warnings[4]] == [["'rank0/'"]] * 2 + [
        ["'rank2/'"]
    ] * 2


@pytest.mark.parametrize("rank", [4, 5, 6, 7])
def test_all_ranks_of_a_stage_that_is_sharded_and_replicated_find_the_same_group(monkeypatch, rank):
    monkeypatch.setattr(layouts, "own_rank", lambda: rank)
    monkeypatch.setattr(layouts, "world_size", lambda: 8)
    sharers, replicas = (4, 5) if rank < 6 else (6, 7), (5, 7) if rank % 2 else (4, 6)
    assert layouts.sharded(sharers, replicas).holders == (4, 5, 6, 7)
