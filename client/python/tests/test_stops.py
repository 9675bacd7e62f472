"""A request to stop is acted on by its fields, whatever its reason says."""

import pytest

from outfeed._adapters.checkpoints import CheckpointGuard
from outfeed._base.api import messages
from outfeed._logging.stops import Stop
from tests.support.jobs import offline_run

LIKE_A_FAULT = "loss became NaN at step 4 on rank 2."


def told(capsys, rank, /, **stop):
    with offline_run(rank=rank, world_size=4) as run:
        run._writer.outbox.acknowledge(messages.IngestResponse(stop=stop))
        assert run.stop_reason == stop["reason"]
    return capsys.readouterr().err


def test_a_stop_by_hand_that_reads_like_a_rules_names_no_rule_and_no_rank(capsys):
    assert told(capsys, 0, reason=LIKE_A_FAULT).endswith(
        "`outfeed stop tests/offline --clear` withdraws the request.\n"
    )
    assert told(capsys, 2, reason=LIKE_A_FAULT) == ""


def test_the_rank_at_fault_names_the_rule_though_the_reason_names_neither(capsys):
    stop = {"reason": "enough", "rule": "plateau", "rank": 2}
    assert "`outfeed rules tests/offline plateau --action off`" in told(capsys, 2, **stop)
    assert told(capsys, 1, **stop) == ""


@pytest.mark.parametrize(
    ("stop", "saves"),
    [(None, True), (Stop(LIKE_A_FAULT), True), (Stop("flat", "plateau"), True), (Stop("enough", "divergence"), False)],
)
def test_only_a_rule_that_finds_the_training_broken_costs_the_last_checkpoint(stop, saves):
    assert CheckpointGuard(agree=lambda run, spoilt: (stop, spoilt)).allows_saving() == saves


def test_a_threshold_is_not_said_to_be_turned_off_by_its_name(capsys):
    line = told(capsys, 0, reason="enough", rule="threshold")
    assert "`outfeed rules tests/offline` lists the thresholds" in line and "--action off" not in line
