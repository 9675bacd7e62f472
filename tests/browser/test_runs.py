import contextlib
import math
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import outfeed
from tests.browser.dashboard import job


@pytest.fixture(scope="module")
def sweep(server):
    """Three runs that differ in their learning rate; the last fails."""
    for lr, last in ((0.01, 10.0), (0.1, 9.0), (1.0, math.nan)):
        config = {"optimizer": {"lr": lr, "name": "adam"}, "seed": 2**63 + (lr == 0.1)}
        with contextlib.suppress(RuntimeError), job(server, f"sweep/lr{lr}", config=config, tags=f"t{lr}") as run:
            for step, loss in enumerate([12.0, 12.0 + lr, last]):
                run.log({"loss": loss}, step=step, epoch=step // 2)
            if math.isnan(last):
                raise RuntimeError("out of luck")


def test_an_empty_server_shows_lines_that_log_a_first_run(own_server, dashboard):
    page = dashboard.open(own_server)
    lines = page.locator("pre", has_text="import outfeed").inner_text()
    assert f'server="{own_server.address}"' in lines
    subprocess.run([sys.executable, "-c", lines], check=True)
    page.get_by_role("link", name="hello/first").click()
    dashboard.chart("loss").expect_points(1000)


def test_runs_are_listed_searched_and_sorted(dashboard, server, sweep):
    page = dashboard.open(server, q="sweep/")
    names = page.locator(".run-cell a")
    expect(names).to_have_text(["sweep/lr1.0", "sweep/lr0.1", "sweep/lr0.01"])
    expect(dashboard.column("Runs", "State")).to_have_text(["Failed", "Finished", "Finished"])
    expect(dashboard.column("Runs", "Health")).to_have_text(["Non-finite loss +1", "Healthy", "Healthy"])
    expect(dashboard.column("Runs", "Progress")).to_have_text(["Step 2 · epoch 1"] * 3)
    expect(dashboard.column("Runs", "optimizer.lr")).to_have_text(["1", "0.1", "0.01"])

    page.get_by_role("button", name="loss").click()
    expect(dashboard.column("Runs", "loss")).to_have_text(["9", "10", "NaN"])
    page.get_by_role("button", name="loss").click()
    page.get_by_role("button", name="Columns").click()
    page.get_by_role("checkbox", name="optimizer.name").check()
    page.reload()
    expect(dashboard.column("Runs", "loss")).to_have_text(["10", "9", "NaN"])
    expect(dashboard.column("Runs", "optimizer.name")).to_have_text(["adam"] * 3)

    for query, found in (("lr=1e-02", ["0.01"]), ("lr=0.0", []), ("lr=0.*1 -t0.01", ["0.1"])):
        page.get_by_role("searchbox").fill(f"sweep/ {query}")
        expect(names).to_have_text([f"sweep/lr{lr}" for lr in found])
    page.get_by_role("combobox", name="State").select_option("failed")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_selected_runs_are_overlaid_with_their_configs_differences(dashboard, server, sweep):
    page = dashboard.open(server, q="sweep/")
    for name in ("sweep/lr0.01", "sweep/lr0.1"):
        page.get_by_role("checkbox", name=f"Select {name}").check()
    page.get_by_role("link", name="Compare 2 runs").click()
    expect(dashboard.column("Compared runs", "optimizer.lr")).to_have_text(["0.01", "0.1"])
    expect(dashboard.column("Compared runs", "seed")).to_have_text([str(2**63), str(2**63 + 1)])
    expect(page.get_by_role("columnheader", name="optimizer.name")).to_have_count(0)
    chart = dashboard.chart("loss")
    chart.expect_points(6)
    chart.point(1)
    expect(chart.tooltip.locator(".name, strong")).to_have_text(["sweep/lr0.01", "10", "sweep/lr0.1", "9"])
    page.get_by_role("button", name="sweep/lr0.01").click()
    chart.expect_points(3)
    assert chart.pixels("line-1", 255)
    assert not chart.pixels("line-0", 255)


def test_details_give_the_config_and_why_a_rank_failed(dashboard, server, sweep):
    dashboard.open(server, "details", run="sweep/lr1.0")
    expect(dashboard.column("Config", "Key")).to_have_text(["optimizer.lr", "optimizer.name", "seed"])
    expect(dashboard.column("Attempts", "State")).to_have_text("Failed")
    expect(dashboard.column("Ranks", "Message")).to_have_text(re.compile("out of luck"))


def test_a_link_to_a_run_waits_for_it_and_notices_its_deletion(dashboard, server, run_name):
    page = dashboard.open(server, "charts", run=run_name)
    expect(page.get_by_text("There is no such run")).to_be_visible()
    with job(server, run_name) as run:
        run.log({"loss": 1})
        dashboard.chart("loss").expect_points(1)
        with outfeed.Client(server.address) as client:
            client.delete(run_name)
        expect(page.get_by_text("There is no such run")).to_be_visible()
    dashboard.excuse("status of 404")
