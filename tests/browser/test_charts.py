import math
import re

import numpy as np
from playwright.sync_api import expect

from tests.browser.dashboard import job
from tests.support.harness import wait_until


def columns_of(pixels):
    """Where along the x axis there are some, in hundredths."""
    return {round(100 * x) for x, _ in pixels}


def test_charts_are_grouped_by_prefix_and_can_be_filtered_pinned_and_enlarged(dashboard, server, run_name):
    with job(server, run_name) as run:
        run.log({"system/load": 1, "train/loss": 0.5, "eval/loss": 0.75, "lr": 3e-4, "train/acc": 0.25})
    page = dashboard.open(server, "charts", run=run_name)
    page.set_viewport_size({"width": 1280, "height": 1800})
    groups, cards = page.locator(".group-heading .name"), page.locator("figure h3")
    expect(groups).to_have_text(["Metrics", "train", "eval", "system"])
    expect(page.locator("figure .value")).to_have_text(["3e-4", "0.5", "0.25", "0.75", "1"])

    dashboard.card("eval/loss").get_by_role("button", name="Pin").click()
    page.get_by_role("button", name="train 2").click()
    expect(cards).to_have_text(["eval/loss", "lr", "system/load"])
    page.get_by_role("button", name="train 2").click()
    page.keyboard.press("/")
    page.keyboard.type("LOSS")
    expect(cards).to_have_text(["eval/loss", "train/loss"])
    page.reload()
    expect(groups).to_have_text(["Pinned", "train"])
    dashboard.card("train/loss").get_by_role("button", name="Enlarge").click()
    expect(cards).to_have_text(["train/loss"])


def test_a_live_run_updates_by_itself(dashboard, server, run_name):
    with job(server, run_name, config={"warmup": {"steps": 4}, "max_steps": 8}) as run:
        run.log({"loss": 4.0}, step=1)
        assert run.flush(60)
        page = dashboard.open(server, "charts", run=run_name)
        expect(page.locator(".state")).to_have_text("Running")
        dashboard.chart("loss").expect_points(1)
        run.log({"loss": 2.5, "late": 7.0}, step=2)
        dashboard.chart("loss").expect_points(2)
        expect(page.locator("figure .value")).to_have_text(["2.5", "7"])
        expect(page.locator("progress")).to_have_js_property("value", 0.25)
    expect(page.locator(".state")).to_have_text("Finished")


def test_a_one_step_spike_shows_and_dragging_zooms_down_to_it(dashboard, server, run_name):
    steps, spike = 30_000, 18_345
    with job(server, run_name) as run:
        for step in range(steps):
            run.log({"signal": 50.125 if step == spike else 1.0}, step=step)
    page = dashboard.open(server, "charts", run=run_name)
    chart = dashboard.chart("signal")
    chart.expect_points(steps)
    assert columns_of(pixel for pixel in chart.pixels("line-0") if pixel[1] > 0.8) == {61}

    low, high = 0, steps - 1
    while high - low > 40:
        at = (spike - low) / (high - low)
        chart.drag(at - 0.02, at + 0.03)
        before, (low, high) = high - low, (int(dashboard.parameters[end][0]) for end in ("from", "to"))
        assert low < spike < high
        assert high - low < 0.06 * before + 2
        chart.expect_points(high - low + 1)
    chart.point((spike - low) / (high - low))
    expect(chart.tooltip).to_contain_text("Step 18,345Value50.125")

    page.reload()
    chart.expect_points(high - low + 1)
    chart.frame.dblclick()
    chart.expect_points(steps)
    page.go_back()
    chart.expect_points(high - low + 1)


def test_the_cursor_is_shared_and_the_keys_move_and_zoom_it(dashboard, server, run_name):
    with job(server, run_name) as run:
        for step in range(101):
            run.log({"double": 2 * step, "square": step * step}, step=step)
    page = dashboard.open(server, "charts", run=run_name)
    chart, other = dashboard.chart("double"), dashboard.card("square")
    chart.point(0.3)
    expect(chart.tooltip).to_contain_text("Step 30Value60")
    expect(other.locator(".value")).to_have_text("900")
    expect(other.locator(".crosshair")).to_be_attached()
    page.mouse.move(0, 0)
    expect(other.locator(".value")).to_have_text("10,000")

    for key in ("ArrowLeft", "ArrowLeft", "ArrowLeft", "ArrowRight"):
        chart.frame.press(key)
    expect(chart.tooltip).to_contain_text("Step 99Value198")
    chart.frame.press("+")
    dashboard.chart("square").expect_points(52)
    chart.frame.press("0")
    chart.expect_points(101)


def test_steps_beyond_two_to_the_53_stay_exact(dashboard, server, run_name):
    first = 2**63 - 11
    with job(server, run_name) as run:
        for i in range(11):
            run.log({"x": i}, step=first + i)
    dashboard.open(server, "charts", run=run_name)
    chart = dashboard.chart("x")
    chart.point(0.3)
    expect(chart.tooltip).to_contain_text(f"Step {first + 3:,}Value3")
    chart.drag(0.25, 0.55)
    assert (dashboard.parameters["from"], dashboard.parameters["to"]) == ([str(first + 2)], [str(first + 6)])
    chart.expect_points(5)
    for _ in range(3):
        chart.frame.press("-")
    chart.expect_points(11)


def test_nan_inf_alerts_and_restarts_are_marked_where_they_happened(dashboard, server, run_name):
    with job(server, run_name) as run:
        for step in range(90):
            run.log({"norm": {20: math.nan, 40: -math.inf}.get(step, 1.0), "loss": 1.0}, step=step)
    with job(server, run_name, resume_step=70) as run:
        for step in range(70, 101):
            run.log({"norm": 1.0, "loss": math.nan if step == 90 else 1.0}, step=step)
    dashboard.open(server, "charts", run=run_name)
    norm, loss = dashboard.chart("norm"), dashboard.chart("loss")
    expect(dashboard.card("norm").locator(".badge")).to_have_text(["1 NaN", "1 Inf"])
    assert columns_of(pixel for pixel in norm.pixels("danger") if pixel[1] < 0.8) == {20, 40}
    norm.point(0.7)
    expect(norm.tooltip).to_contain_text("after a restart: step 70")
    loss.point(0.9)
    expect(loss.tooltip.locator(".event")).to_contain_text(re.compile("loss.*NaN"))
    assert 90 in columns_of(loss.pixels("warning-mark"))


def test_series_without_a_finite_value_and_at_the_ends_of_the_doubles_are_drawn(dashboard, server, run_name):
    rows = {"nan": [math.nan] * 3, "huge": [-1.7e308, 1e300, 1.7e308], "tiny": [5e-324, 1e-323, 0], "flat": [-2] * 3}
    with job(server, run_name) as run:
        for step in range(3):
            run.log({name: values[step] for name, values in rows.items()}, step=step)
    page = dashboard.open(server, "charts", run=run_name, smooth=0.5)
    expect(dashboard.card("nan")).to_contain_text("3 NaNNaNEvery value is NaN")
    dashboard.chart("nan").point(0.5)
    expect(dashboard.chart("nan").tooltip).to_contain_text("Step 1ValueNaN")
    for name in ("huge", "tiny", "flat"):
        assert columns_of(dashboard.chart(name).pixels("line-0")) >= {0, 50, 100}
    page.get_by_role("button", name="Log scale").click()
    expect(dashboard.card("flat")).to_contain_text("No value is above zero")
    dashboard.open(server, q=run_name)
    expect(dashboard.column("Runs", "nan")).to_have_text("NaN")


def test_log_scale_and_smoothing_move_the_line(dashboard, server, run_name):
    with job(server, run_name) as run:
        for step in range(5):
            run.log({"x": 10.0**step}, step=step)
    page = dashboard.open(server, "charts", run=run_name)
    chart = dashboard.chart("x")

    def middle_height():
        heights = [y for x, y in chart.pixels("line-0", 250) if abs(x - 0.5) < 0.003]
        return sum(heights) / len(heights)

    chart.expect_points(5)
    assert middle_height() < 0.08
    page.get_by_role("button", name="Log scale").click()
    wait_until(lambda: abs(middle_height() - 0.5) < 0.02, "100 to lie halfway between 1 and 10,000")
    page.get_by_role("slider").fill("0.5")
    chart.point(0.5)
    expect(chart.tooltip).to_contain_text(
        f"Value100Smoothed{np.average(10.0 ** np.arange(5), weights=[1, 2, 4, 2, 1])}"
    )


def test_the_x_axis_may_be_epochs_or_time(dashboard, server, run_name, wire):
    # Epoch 0 has 10 steps and epoch 1 has 90. The last ten steps take nine tenths of the time.
    for step in range(100):
        time_ms = 1_700_000_000_000 + (step * 100 if step < 90 else (step - 89) * 10_000)
        wire.call("Log", run=run_name, step=step, epoch=int(step >= 10), time_ms=time_ms, values={"x": step})
    page = dashboard.open(server, "charts", run=run_name)
    chart = dashboard.chart("x")
    page.get_by_role("radio", name="Epoch").check()
    chart.point(0.251)
    expect(chart.tooltip).to_contain_text("Step 5 · epoch 0")
    page.get_by_role("radio", name="Time").check()
    chart.point(0.5)
    expect(chart.tooltip).to_contain_text("Step 94 · epoch 1")
    chart.drag(0.25, 0.75)
    chart.expect_points(5)
    dashboard.open(server, "charts", run=run_name, x="epoch", **{"from": 0, "to": 500_000_000})
    chart.expect_points(7)


def test_ranks_are_merged_by_count_or_split(dashboard, server, run_name):
    for rank, (value, count) in enumerate([(2, 1), (4, 3)]):
        with job(server, run_name, rank=rank, world_size=2, attempt_id="launch") as run:
            for step in range(3):
                run.log({"x": value}, step=step, count=count)
    page = dashboard.open(server, "charts", run=run_name)
    chart = dashboard.chart("x")
    expect(dashboard.card("x").locator(".value")).to_have_text("3.5")
    page.get_by_role("button", name="Split by rank").click()
    expect(dashboard.card("x").locator(".value")).to_have_count(0)
    chart.point(0.5)
    expect(chart.tooltip.locator(".name, strong")).to_have_text(["rank 1", "4", "rank 0", "2"])
    assert max(y for _, y in chart.pixels("line-0")) < 0.2 < 0.8 < min(y for _, y in chart.pixels("line-1"))


def test_of_ten_thousand_series_only_those_near_the_window_are_made_and_fetched(dashboard, server, run_name):
    with job(server, run_name) as run:
        run.log({f"layer{n // 100}/s{n}": n for n in range(10_000)})
    asked = set()
    dashboard.page.on("request", lambda r: r.url.endswith("GetCharts") and asked.update(r.post_data_json["names"]))
    page = dashboard.open(server, "charts", run=run_name)
    expect(dashboard.card("layer0/s1").locator(".value")).to_have_text("1")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(dashboard.card("layer99/s9999").locator(".value")).to_have_text("9999")
    assert page.locator("figure").count() < 30
    assert len(asked) < 100
