"""A silent fault, a hang and a crash each give one answer, to the command, to Python and to a webhook."""

import contextlib
import json

import pytest
import torch

import outfeed.torch
from tests.support.harness import cli, wait_until
from tests.support.jobs import Job
from tests.support.watchdog import configured_server, receiver
from tests.support.watching import mlp, train


def test_a_fault_with_symptoms_calls_the_webhook_once(tmp_path, run_name):
    torch.manual_seed(0)
    with receiver() as (url, posts), configured_server(tmp_path, webhooks=[{"url": url}]) as server:
        with outfeed.Run(run_name, server.address) as run, outfeed.torch.watch(model := mlp(), run):
            optimizer = torch.optim.SGD(model[0].parameters(), 0.01)
            train(model, torch.randn(30, 8, 4), run, optimizer=optimizer)
        notice = posts.get(timeout=60)[2]
        # Notices go in order, so one for the symptom would come before this one.
        with pytest.raises(KeyError), outfeed.Run(run_name, server.address, resume_step=30) as run:
            run.log({"accuracy": 1.0}, 30)
            raise KeyError("last")
        assert posts.get(timeout=60)[2]["alert"]["rule"] == "crash"
        with outfeed.Client(server.address) as client:
            # Those that one batch raises are numbered in no fixed order.
            cause, symptom = sorted(client.alerts(run_name)[:-1], key=lambda alert: alert.symptom_of or 0)
        printed = cli(server, "why", run_name, "--attempt", cause.attempt).stdout
        answer = json.loads(cli(server, "why", run_name, "--attempt", cause.attempt, "--json").stdout)
    assert (cause.rule, symptom.rule, symptom.symptom_of) == ("untrained_weights", "unchanging_weights", cause.number)
    assert cause.cause.summary == "The optimizer lacks 2.weight and 1 other weight."
    assert notice["cause"]["kind"] == answer["cause"]["kind"] == cause.cause.kind == "missing_from_optimizer"
    assert answer["cause"]["source"]["text"] == "optimizer.step()" and answer["phase"] == "unknown"
    assert all(text.startswith(f"Cause: {cause.cause.summary}\n") for text in (printed, notice["why"]))
    assert "Symptoms:\n  unchanging_weights: " in printed


TWO_RANKS = """
import torch, outfeed.torch
from tests.support.watching import mlp

torch.set_num_threads(1)
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=2)
model, metrics = mlp(), torch.distributed.new_group()
if os.environ["FAULT"] == "collective":  # The wrapper broadcasts it before each pass.
    model.register_buffer("table", torch.ones(1))
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.01)

def read_batch(step):
    if (rank, step) == (1, 12):
        if os.environ["FAULT"] == "collective":
            torch.distributed.all_reduce(torch.ones(1), group=metrics)
        if os.environ["FAULT"] == "crash":
            raise OSError("the shard is gone")
        print("stuck", flush=True)
        sys.stdin.readline()
    return torch.randn(8, 4, generator=torch.Generator().manual_seed(2 * step + rank))

with outfeed.Run(NAME, attempt_id="one") as run, outfeed.torch.watch(model, run):
    for step in range(20):
        optimizer.zero_grad()
        (loss := model(read_batch(step)).square().mean()).backward()
        optimizer.step()
        run.log({"loss": loss}, step)
    torch.distributed.barrier()
"""


@contextlib.contextmanager
def two_ranks(server, name, folder, fault):
    variables = {"MEETING": folder / "meeting", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": 2, "FAULT": fault}
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Job(TWO_RANKS, server.address, name, RANK=rank, **variables)) for rank in range(2)]


def test_the_rank_that_hangs_is_named_with_its_stack_until_it_goes_on(server, client, run_name, tmp_path):
    with two_ranks(server, run_name, tmp_path, "hang") as ranks:
        assert ranks[1].line() == "stuck"
        wait_until(lambda: client.runs(pattern=run_name), "the run")
        client.set_rules(run_name, [{"rule": "hung_rank", "seconds": 1}])
        wait_until(lambda: client.cause(run_name), "the hang to be named")
        cause = client.cause(run_name)
        ranks[1].resume()
        for rank in ranks:
            rank.wait()
    assert (cause.kind, cause.source.text) == ("hung_rank", "sys.stdin.readline()")
    assert [frame.function for frame in cause.stack] == ["read_batch", "<module>"]
    assert cause.summary.startswith("Rank 1 hangs after step 11") and "Rank 0 waits for it" in cause.evidence[1]
    wait_until(lambda: all(alert.resolved for alert in client.alerts(run_name)), "the alert to be over")
    assert [(alert.rule, alert.rank) for alert in client.alerts(run_name)] == [("hung_rank", 1)]


def test_a_rank_that_waits_in_a_collective_of_its_own_is_named(server, client, run_name, tmp_path):
    with two_ranks(server, run_name, tmp_path, "collective"):
        wait_until(lambda: client.runs(pattern=run_name), "the run")
        wait_until(lambda: client.series(run_name, pattern="loss"), "the training")
        wait_until(lambda: 11 in client.history(run_name, "loss").steps, "the last step")
        client.set_rules(run_name, [{"rule": "hung_rank", "seconds": 1}])
        wait_until(lambda: client.cause(run_name), "the hang to be named")
        cause = client.cause(run_name)
    assert cause.summary.startswith("Rank 1 hangs after step 11") and "all_reduce" in cause.source.text
    assert cause.evidence[1].startswith("Rank 0 waits for it in the forward pass after step 11")


def test_the_rank_that_crashed_first_is_named_with_its_line(server, client, run_name, tmp_path):
    with two_ranks(server, run_name, tmp_path, "crash") as ranks:
        ranks[1].wait(1)
        ranks[0].process.wait(120)
    cause = client.cause(run_name)
    assert cause.summary == "Rank 1 failed first: OSError: the shard is gone"
    assert (cause.source.function, client.why(run_name)) == ("read_batch", None)
