"""A quick part of the suite that `./run bench diagnosis` scores. No case here depends on the clock."""

import pytest

import outfeed
from tests.diagnosis import runner
from tests.support.harness import Server

QUICK = (
    "nan/attention_scores_outgrow_float16",
    "nan/left_padding_under_a_causal_mask",
    "nan/corrupt_pixel",
    "nan/nothing_masked_on_one_rank",
    "nan/logarithm_of_a_softmax",
    "nan/transcript_longer_than_its_sound",
    "nan/distance_between_equal_images",
    "nan/adam_in_float16",
    "silent/no_zero_grad",
    "silent/optimizer_has_only_the_encoder",
    "silent/detach_between_layers",
    "silent/loaded_model_is_never_put_in_training_mode",
    "silent/clipping_scaled_gradients",
    "silent/fine_tuning_in_pure_bfloat16",
    "silent/workers_read_the_same_stream",
    "silent/resume_loads_only_the_weights",
    "silent/forward_pass_bypasses_the_wrapper",
    "silent/spike_when_a_schedule_jumps",
    "silent/token_beyond_the_vocabulary",
    "healthy/lora",
    "healthy/frozen_batch_norm",
    "healthy/loss_scaler_that_skips_steps",
    "healthy/full_batch_training",
    "healthy/accumulation_under_no_sync",
    "healthy/trainer_with_evaluations_and_checkpoints",
)

# The first test waits for all the jobs.
pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("diagnosis")]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder, chosen = tmp_path_factory.mktemp("diagnosis"), [runner.cases()[name] for name in QUICK]
    assert not any(case.timed for case in chosen)
    with Server(folder / "server") as server, outfeed.Client(server.address) as client:
        return {verdict.case.name: verdict for verdict in runner.examine(chosen, client, server.address, folder)}


@pytest.mark.parametrize("name", QUICK)
def test_a_fault_gets_its_cause_as_one_answer_and_a_healthy_run_no_alert(verdicts, name):
    verdict = verdicts[name]
    assert not verdict.mistake, f"{verdict.mistake}\n{verdict.output}"
    assert verdict.groups <= 1, [alert.message for alert in verdict.alerts]
