"""The watchdog, with no configuration, on real trainings: it must find each planted fault, and no other."""

import contextlib
import json
import time
from dataclasses import replace

import pytest

import outfeed
from tests.support import faults, healthy
from tests.support.harness import cli
from tests.support.jobs import SOAK, Job
from tests.support.trainings import train_adversaries
from tests.support.verdicts import assert_found_and_stopped, assert_healthy, assert_origin, assert_raised

SEEDS = range(5 if SOAK else 1)

TWO_RANKS = """
import json, torch
from dataclasses import replace
from tests.support import faults, healthy

torch.set_num_threads(1)
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=2)
cases = faults.NON_FINITE_ON_TWO_RANKS | faults.FINITE_ON_TWO_RANKS
trainings = {case: fault.training for case, fault in cases.items()} | healthy.HEALTHY_ON_TWO_RANKS
steps = {}
for case, training in trainings.items():
    endless = case in faults.NON_FINITE_ON_TWO_RANKS  # Only the watchdog's stop ends these.
    with outfeed.Run(f"{NAME}/{case}", attempt_id="first") as run:
        steps[case] = len(replace(training, steps=10**9 if endless else training.steps).train(run))
print(json.dumps(steps))
torch.distributed.destroy_process_group()
"""

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", faults.NON_FINITE)
def test_why_names_the_tensor_and_the_step(server, client, run_name, case, seed):
    assert_found_and_stopped(client, server.address, run_name, faults.NON_FINITE[case], seed)
    assert faults.NON_FINITE[case].name in cli(server, "why", run_name).stdout


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", faults.FINITE)
def test_a_finite_fault_raises_its_rule_and_stops_nothing(server, client, run_name, case, seed):
    fault = faults.FINITE[case]
    with outfeed.Run(run_name, server.address) as run:
        assert len(fault.training.train(run, seed)) == fault.training.steps
    assert_raised(client, run_name, fault)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", healthy.HEALTHY)
def test_a_healthy_run_gives_no_alert(server, client, run_name, case, seed):
    with outfeed.Run(run_name, server.address) as run:
        healthy.HEALTHY[case].train(run, seed)
    assert_healthy(client, run_name, healthy.HEALTHY[case])


def test_why_tells_the_two_updates_of_adversaries_apart(server, client, run_name):
    with outfeed.Run(run_name, server.address) as run:
        train_adversaries(run, 20, blank_at=13)
    why = client.why(run_name)
    assert (why.name, why.step, why.rank) == ("judge.fc.weight/local_grad", 13, 0), why.message


def test_healthy_adversaries_give_no_alert(server, client, run_name):
    with outfeed.Run(run_name, server.address) as run:
        train_adversaries(run, 300)
    assert len(client.history(run_name, "g_loss").values) == 300
    assert (client.alerts(run_name), client.why(run_name)) == ([], None)


@pytest.mark.parametrize("rule", ["stalled_run", "silent_rank"])
def test_a_data_loader_that_hangs(server, client, run_name, rule):
    """These two rules wait for minutes by default, so here they are told to wait for a second."""
    alone = rule == "stalled_run"

    def hang(moment):
        deadline, step = time.monotonic() + 60, moment.step
        while not (found := [alert for alert in client.alerts(run_name) if alert.rule == rule]):
            assert time.monotonic() < deadline
            if not alone:
                other.log({"loss": 1 / step}, step := step + 1)
            time.sleep(0.05)
        assert alone or found[0].rank == 1

    with contextlib.ExitStack() as stack:
        place = {"world_size": 1 if alone else 2, "attempt_id": "first"}
        ranks = [outfeed.Run(run_name, server.address, rank=rank, **place) for rank in range(place["world_size"])]
        other, run = stack.enter_context(ranks[0]), stack.enter_context(ranks[-1])
        run.set_rules([{"rule": rule, "seconds": 1}])
        training = replace(faults.MLP, steps=25, plant=faults.at(20, hang, rank=run.rank))
        assert len(training.train(run)) == 25


@pytest.fixture(scope="module")
def steps_of_two_ranks(server, tmp_path_factory):
    """Trains every case under DistributedDataParallel. For each rank, how many steps it made of each."""
    folder = tmp_path_factory.mktemp("ranks")
    variables = {"MEETING": folder / "meeting", "GLOO_SOCKET_IFNAME": "lo", "OUTFEED_SPOOL_DIR": folder / "spool"}
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(Job(TWO_RANKS, server.address, "ranks", RANK=rank, WORLD_SIZE=2, **variables))
            for rank in range(2)
        ]
        return [json.loads(job.line()) for job in jobs]


@pytest.mark.parametrize("case", faults.NON_FINITE_ON_TWO_RANKS)
@pytest.mark.xdist_group("two ranks")
def test_why_names_the_rank_and_both_stop_at_one_step(client, steps_of_two_ranks, case):
    fault, (first, second) = faults.NON_FINITE_ON_TWO_RANKS[case], steps_of_two_ranks
    assert_origin(client, f"ranks/{case}", fault, fault.step)
    assert first[case] == second[case] > fault.step
    assert client.run(f"ranks/{case}").state == "stopped"


@pytest.mark.parametrize("case", faults.FINITE_ON_TWO_RANKS)
@pytest.mark.xdist_group("two ranks")
def test_a_finite_fault_of_one_rank_raises_its_rule(client, steps_of_two_ranks, case):
    assert_raised(client, f"ranks/{case}", faults.FINITE_ON_TWO_RANKS[case])


@pytest.mark.parametrize("case", healthy.HEALTHY_ON_TWO_RANKS)
@pytest.mark.xdist_group("two ranks")
def test_healthy_ranks_give_no_alert(client, steps_of_two_ranks, case):
    assert_healthy(client, f"ranks/{case}", healthy.HEALTHY_ON_TWO_RANKS[case])
