"""Which steps `watch` samples by default, and how soon the watchdog's rules on tensors then speak."""

import contextlib
import math
from dataclasses import replace

import pytest
import torch

import outfeed
from tests.support import faults
from tests.support.faults import MLP, Finite, at, during
from tests.support.jobs import Job
from tests.support.trainings import Apply, Training, layers, mlp, sgd
from tests.support.verdicts import assert_healthy, assert_raised

START = [0, 4, 14, 24]

pytestmark = pytest.mark.usefixtures("one_thread")


def read_during(steps, training):
    """These steps take a millisecond, so they wait for the run's threads to read the probes of the one before."""

    def plant(moment):
        assert moment.step not in steps or moment.run.flush(60)
        training.plant(moment)

    return replace(training, plant=plant)


def sampled(client, name):
    return client.history(name, "watch/grad_norm").steps.tolist()


def switch_off(moment):
    moment.model.fc2.bias.data.fill_(-100)


def scale_loss(factor):
    return lambda moment: setattr(moment, "loss_factor", factor)


def in_float16():
    """`gain` gives up to 10,000."""
    return layers(gain=Apply(lambda x: x.half() * 10_000), norm=Apply(lambda x: x.float() / 10_000), rest=mlp())


FROM_THE_START = {
    "dead_activations": (replace(MLP, plant=at(0, switch_off)), "act2/output"),
    "vanishing_gradients": (replace(MLP, model=faults.deep_sigmoids, optimizer=sgd(0.1)), "*/grad"),
    "unchanging_weights": (replace(MLP, optimizer=faults.without_fc2), "fc2.*"),
}


@pytest.mark.parametrize("rule", FROM_THE_START)
def test_a_fault_from_the_start_is_alerted_within_25_steps(client, run, rule):
    training, name = FROM_THE_START[rule]
    replace(training, steps=25).train(run)
    assert run.close(60)
    assert_raised(client, run.name, Finite(training, rule, name, range(25)))


# The training, the step at which its fault begins, and the series at fault.
LATE = {
    "dead_activations": (replace(MLP, plant=at(503, switch_off)), 503, "act2/output"),
    "vanishing_gradients": (replace(MLP, plant=during(range(103, 200), scale_loss(1e-9))), 103, "*grad*"),
    "unchanging_weights": (replace(MLP, optimizer=sgd(0.1), plant=at(57, faults.setting(lr=0))), 57, "*"),
    "exploding_gradients": (replace(MLP, plant=during(range(103, 106), scale_loss(1e5))), 103, "*grad*"),
    "near_overflow": (
        replace(MLP, model=in_float16, plant=during(range(103, 106), lambda moment: moment.inputs.mul_(4))),
        103,
        "gain/output",
    ),
}


@pytest.mark.parametrize("rule", LATE)
def test_a_fault_between_two_samples_is_alerted_within_25_steps(client, run, rule):
    training, first, name = LATE[rule]
    # A burst for an earlier suspicion sets the pace of the next, so that must not begin by chance either.
    read_during(range(first - 40, first + 5), replace(training, steps=first + 25)).train(run)
    assert run.close(60)
    assert_raised(client, run.name, Finite(training, rule, name, range(first, first + 25)))


@pytest.mark.parametrize(("every", "expected"), [(None, [*START, 50, 64, 74, 84]), (50, [0, 50])])
@pytest.mark.parametrize("loss", [1e4, math.nan])
def test_an_odd_loss_brings_a_burst_unless_every_is_given(client, run, loss, every, expected):
    run.set_rules([{"rule": "*", "action": "off"}])

    def plant(moment):
        if moment.step:
            run.log({"other_loss": loss if moment.step == 64 else 1 + moment.step / 100}, moment.step - 1)
        assert moment.step != 64 or run.flush(60)

    replace(MLP, steps=99, watch={"every": every}, plant=plant).train(run)
    assert run.close(60)
    assert sampled(client, run.name) == expected


@pytest.mark.parametrize(
    "training",
    [
        Training(mlp, steps=200),
        Training(mlp, steps=200, precision=torch.bfloat16),
        replace(faults.TRANSFORMER, steps=110, precision=torch.float16, scaler={"init_scale": 2.0**8}),
    ],
    ids=["float32", "bfloat16", "float16 with masks"],
)
def test_a_healthy_run_keeps_to_the_schedule(client, run, training):
    read_during(range(0, 200, 10), training).train(run)
    assert run.close(60)
    assert_healthy(client, run.name, training)
    assert sampled(client, run.name) == [*START, *range(50, training.steps, 50)]


@pytest.mark.parametrize(
    ("width", "every", "expected"),
    [(2100, None, [*START, 50, 250]), (2100, 50, [*range(0, 251, 50)]), (2000, None, [*START, *range(50, 251, 50)])],
)
def test_summaries_of_many_elements_come_less_often_on_the_cpu(server, client, run_name, width, every, expected):
    torch.manual_seed(0)
    model, batch = torch.nn.Linear(width, width, bias=False), torch.randn(1, width)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with outfeed.Run(run_name, server.address) as run:
        outfeed.torch.watch(model, run, every)
        for step in range(251):
            optimizer.zero_grad()
            (loss := model(batch).square().mean() / 100).backward()
            optimizer.step()
            run.log({"loss": loss}, step)
        assert run.close(60)
    assert sampled(client, run.name) == expected
    assert client.history(run.name, "system/time/forward_seconds").steps.tolist() == list(range(251))


@pytest.mark.parametrize("others", [0, 1], ids=["alone", "beside another model's"])
def test_a_loss_scale_that_grows_until_it_overflows_is_no_cause_for_suspicion(client, run, others):
    scalers = [torch.amp.GradScaler("cpu") for _ in range(others)]
    for scaler in scalers:
        scaler.scale(torch.ones(()))
    training = Training(mlp, steps=150, precision=torch.float16, scaler={"init_scale": 2.0**10, "growth_interval": 5})
    read_during(range(0, 150, 10), training).train(run)
    assert run.close(60)
    assert client.tensor_stats(run.name)["output"].records == len([*START, 50, 100])


def test_a_resumed_job_is_sampled_densely_again(server, client, run_name):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with outfeed.Run(run_name, server.address, resume_step=700) as run, outfeed.torch.watch(model, run):
        for step in range(700, 730):
            optimizer.zero_grad()
            (loss := model(torch.randn(8, 64)).logsumexp(1).mean()).backward()
            optimizer.step()
            run.log({"loss": loss}, step)
    assert sampled(client, run_name) == [700 + index for index in START]


# At steps 33 and 34 the gradients of rank 1 explode, which the reduction passes on.
TWO_RANKS = """
import torch, outfeed.torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from tests.support.trainings import mlp

torch.set_num_threads(1)
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=2)
shard = lambda model: fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
for kind, wrap in {"replicated": torch.nn.parallel.DistributedDataParallel, "sharded": shard}.items():
    torch.manual_seed(0)
    model = wrap(mlp(torch.nn.Tanh))
    optimizer = torch.optim.Adam(model.parameters())
    with outfeed.Run(f"{NAME}/{kind}", attempt_id="one") as run, outfeed.torch.watch(model, run):
        for step in range(60):
            loss = torch.nn.functional.cross_entropy(model(torch.randn(8, 64)), torch.arange(8))
            optimizer.zero_grad()
            (loss * (1e6 if rank == 1 and step in (33, 34) else 1)).backward()
            optimizer.step()
            run.log({"loss": loss}, step)
            assert step != 33 or run.flush(60)
torch.distributed.destroy_process_group()
"""


def test_a_rank_samples_alone_only_what_it_has_whole(server, client, run_name, tmp_path):
    variables = {"MEETING": tmp_path / "meeting", "GLOO_SOCKET_IFNAME": "lo", "OUTFEED_SPOOL_DIR": tmp_path / "spool"}
    with contextlib.ExitStack() as stack:
        ranks = (Job(TWO_RANKS, server.address, run_name, RANK=rank, WORLD_SIZE=2, **variables) for rank in range(2))
        for job in list(map(stack.enter_context, ranks)):
            job.wait()
            assert "outfeed:" not in job.stderr
    replicated, sharded = f"{run_name}/replicated", f"{run_name}/sharded"
    assert sampled(client, replicated) == [*START, 34, 44, 50, 54]
    assert ("exploding_gradients", 34) in [(alert.rule, alert.step) for alert in client.alerts(replicated)]
    assert sampled(client, sharded) == [*START, 50]
    for name, samples in ((replicated, 8), (sharded, 5)):
        stats = client.tensor_stats(name)
        assert (stats["fc1.weight/grad"].count, stats["fc1/output"].count) == (samples * 64 * 32, 5 * 2 * 8 * 32)
