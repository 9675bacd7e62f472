import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import outfeed
from outfeed._logging.entries import ReportEntry
from tests.browser.dashboard import job
from tests.support.harness import wait_until


def test_the_incident_names_the_origin_charts_its_lead_up_and_gives_the_tensor(dashboard, server, run_name):
    with job(server, run_name) as run, np.errstate(over="ignore"):
        for step in range(17):
            attention = (np.linspace(-1, 1, 12).reshape(3, 4) * 2.0**step).astype(np.float16)
            run.log_tensor("embed/output", np.ones(4, np.float16), step=step, role="activation")
            run.log_tensor("attention/output", attention, step=step, role="activation")
            run.log_tensor("head/output", attention * np.float16(0.5), step=step, role="activation")
            run.log({"loss": math.nan if step == 16 else 2.0}, step=step)
    page = dashboard.open(server, q=run_name)
    page.get_by_role("link", name="Non-finite").click()
    with outfeed.Client(server.address) as client:
        said, symptom = client.why(run_name).message.split("\nSymptoms:\n  near_overflow: ")
    verdict = dashboard.panel("What went wrong")
    expect(verdict.locator("h2, p")).to_have_text(said.splitlines())
    expect(page.locator(".symptom")).to_contain_text([symptom])
    expect(verdict.locator("dl")).to_contain_text("Originattention/outputPhaseForward passStep16Rank0")
    expect(dashboard.column("How it spread", "Tensor")).to_have_text(["attention/output", "head/output"])

    lead_up = dashboard.plot("attention/output")
    lead_up.point(10 / 16)
    expect(lead_up.tooltip).to_contain_text("Step 10Value1024")
    dashboard.plot("loss").expect_points(17)

    with page.expect_download() as download:
        page.get_by_role("button", name="Download the tensor").click()
    assert download.value.suggested_filename == "attention_output-step16-rank0.npy"
    np.testing.assert_array_equal(np.load(download.value.path()), attention, strict=True)

    page.get_by_role("button", name=re.compile("^Non-finite loss")).click()
    expect(page.locator(".evidence")).to_contain_text("NaN")
    page.get_by_role("link", name="See all layers then").click()
    expect(dashboard.plot("Histograms over time").frame).to_have_accessible_name(re.compile("attention/output"))


def test_the_stop_button_reaches_the_job_and_can_be_withdrawn(dashboard, server, run_name):
    with job(server, run_name) as run:
        run.log({"loss": 1.0})
        assert run.flush(60)
        page = dashboard.open(server, "incident", run=run_name)
        expect(page.get_by_text("Nothing has gone wrong")).to_be_visible()
        page.get_by_role("button", name="Stop", exact=True).click()
        page.get_by_role("textbox", name="Reason").fill("wrong data set")
        assert not run.should_stop
        page.keyboard.press("Enter")
        expect(page.get_by_text("Asked to stop: wrong data set")).to_be_visible()
        assert wait_until(lambda: run.stop_reason, "the stop") == "wrong data set"

        page.get_by_role("button", name="Withdraw stop").click()
        page.get_by_role("button", name="Withdraw", exact=True).click()
        expect(page.get_by_role("button", name="Stop", exact=True)).to_be_visible()
        wait_until(lambda: not run.should_stop, "the stop to be withdrawn")


def test_a_failed_attempt_can_be_charted_after_a_restart_has_logged_its_steps_again(dashboard, server, run_name):
    for attempt, steps in (("failed", range(11)), ("resumed", range(5, 21))):
        with job(server, run_name, attempt_id=attempt) as run:
            for step in steps:
                run.log({"loss": math.nan if (attempt, step) == ("failed", 10) else 1.0}, step=step)
    page = dashboard.open(server, "charts", run=run_name, log=1)
    chart = dashboard.chart("loss")
    chart.expect_points(21)
    assert chart.pixels("danger") == chart.pixels("warning-mark") == []

    page.get_by_role("link", name="Incident").click()
    expect(page.get_by_text("Nothing has gone wrong")).to_be_visible()
    expect(page.get_by_role("link", name="Charts", exact=True)).to_have_attribute("href", re.compile("log=1"))
    page.get_by_role("combobox", name="Attempt").select_option("failed")
    dashboard.panel("What went wrong").get_by_role("link", name="See the charts then").click()
    chart.expect_points(11)
    expect(dashboard.card("loss").locator(".badge")).to_have_text("1 NaN")


@pytest.mark.parametrize(("action", "badge"), [("alert", "Crash"), ("off", "Crashed")])
def test_a_crash_is_not_called_healthy_even_without_an_alert(dashboard, server, run_name, action, badge):
    with pytest.raises(MemoryError), job(server, run_name, rules=[{"rule": "crash", "action": action}]) as run:
        run.log({"loss": 1.0})
        raise MemoryError("out of memory")
    dashboard.open(server, q=run_name).get_by_role("link", name=badge, exact=True).click()
    expect(dashboard.panel("What went wrong")).to_contain_text(re.compile("The job failed on rank 0.*out of memory"))


def test_the_first_failure_is_the_cause_and_an_earlier_run_is_a_link_away(dashboard, server, run_name):
    for lr, steps in ((1, [0, 1]), (2, [0, 1, 2])):
        with job(server, run_name, config={"lr": lr}) as run:
            for step in steps:
                run.log({"loss": 1.0}, step=step)
    ranks = [job(server, run_name, config={"lr": 3}, rank=rank, world_size=2, resume_step=2) for rank in (0, 1)]
    ranks[1].close(60, error="out of memory")
    ranks[0].close(60, error="the connection was reset")
    page = dashboard.open(server, "incident", run=run_name)
    expect(dashboard.panel("What went wrong")).to_contain_text(re.compile("failed first on rank 1.*out of memory"))
    page.get_by_role("link", name="Details").click()
    expect(dashboard.panel("Attempts")).to_contain_text("lr: 2 → 3")
    page.get_by_role("link", name=f"{run_name}~1").click()
    dashboard.chart("loss").expect_points(2)


def test_a_cause_leads_with_its_line_and_its_symptoms_are_under_it(dashboard, server, run_name):
    source = {"file": "train.py", "line": 41, "function": "step", "text": "loss.backward()  # <b>"}
    with job(server, run_name) as run:
        for step in range(40):
            run.log({"loss": 1.0 if step < 39 else 50.0}, step=step)
        for step in (40, 50, 60):
            run._writer.put(ReportEntry(step=step, audit={"stale": {"count": 1, "name": "fc"}, "backward_at": source}))
    page = dashboard.open(server, "incident", run=run_name)
    panel = dashboard.panel("What went wrong")
    expect(panel.get_by_role("heading")).to_contain_text("Gradients are not cleared between updates")
    expect(panel).to_contain_text(re.compile(r"train.py:41 in step\s+loss.backward\(\)  # <b>.*Fix: Call", re.DOTALL))
    expect(page.locator(".alerts > li .badge")).to_have_text(["Stale gradients", "Loss spike"])
    expect(page.locator(".alerts > .symptom")).to_have_count(1)
