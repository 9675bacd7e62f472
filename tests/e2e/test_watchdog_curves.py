"""The default rules on whole curves: small ones that show one thing each, and public ones."""

from pathlib import Path

import pytest

from tests.support.curves import FORMS, PUBLIC_CURVES, is_fair, judge, read_curve, read_labels
from tests.support.harness import cli

SMALL = Path(__file__).with_name("testdata")
FIRST_ALERTS = {
    "validation_inf_once": {("non_finite_loss", "val/loss"): 2},
    "one_inf_batch": {("non_finite_loss", "loss"): 7},
    "zero_loss_nan_grad_norm": {("zero_loss", "loss"): 60, ("non_finite_series", "grad_norm"): 40},
    "language_model_diverges": {("loss_spike", "loss"): 59, ("divergence", "loss"): 78},
    "bounces": {("loss_spike", "loss"): 35},
    "never_learns": {("plateau", "loss"): 750},
    "policy_loss_rises": {},
}


@pytest.mark.parametrize("form", ["as logged", "times 1,000", "over 1,000"])
@pytest.mark.parametrize("curve", FIRST_ALERTS)
def test_a_small_curve_raises_its_alerts_and_is_not_stopped(server, run_name, curve, form):
    verdict = judge(server, run_name, FORMS[form](read_curve(SMALL / f"{curve}.csv")))
    assert {(alert.rule, alert.name): alert.step for alert in reversed(verdict.alerts)} == FIRST_ALERTS[curve]
    assert not verdict.stopped


def test_a_policys_loss_may_rise_without_its_reward_beside_it(server, run_name):
    points = [point for point in read_curve(SMALL / "policy_loss_rises.csv") if point[1] == "loss"]
    assert judge(server, run_name, points).alerts == []


def test_why_names_a_gradient_norm_that_stays_nan(server, client, run_name):
    judge(server, run_name, read_curve(SMALL / "zero_loss_nan_grad_norm.csv"))
    assert (client.why(run_name).name, client.why(run_name).step) == ("grad_norm", 40)
    assert cli(server, "why", run_name).stdout.startswith("grad_norm became NaN at step 40 on rank 0.\n")


@pytest.mark.skipif(not PUBLIC_CURVES.name, reason="OUTFEED_TEST_CURVES is not set")
@pytest.mark.parametrize(
    "label", read_labels(PUBLIC_CURVES) if PUBLIC_CURVES.name else [{}], ids=lambda x: x.get("curve")
)
def test_a_public_curve_alerts_if_it_is_sick_in_every_form(server, run_name, label):
    logged = read_curve(PUBLIC_CURVES / f"{label['curve']}.csv.gz")
    for number, (form, change) in enumerate(FORMS.items()):
        verdict = judge(server, f"{run_name}-{number}", points := change(logged))
        if label["label"] == "sick":
            assert verdict.alerts, form
        else:
            assert not verdict.stopped, form
            assert [alert.message for alert in verdict.alerts if not is_fair(alert, label, points)] == [], form
