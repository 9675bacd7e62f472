import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.dashboard import job
from tests.support.harness import wait_until

RUN = "tensors/explosion"
STEPS = 20
_COLOUR_AT = """(frame, [x, y]) => {
  const canvas = frame.querySelector("canvas");
  const [whole, area] = [canvas, frame.querySelector(".overlay")].map((each) => each.getBoundingClientRect());
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  const [left, top] = [area.left + x * area.width - whole.left, area.bottom - y * area.height - whole.top];
  copy.drawImage(canvas, -Math.round(left), -Math.round(top));
  return [...copy.getImageData(0, 0, 1, 1).data];
}"""


def values(layer, step):
    """The second layer grows tenfold a step from step 15, and holds a NaN in the last."""
    tensor = np.random.default_rng(step).uniform(1, 2, 500) * (1e-4, 1, 1e4)[layer]
    if layer == 1:
        tensor *= 10 ** max(step - 14, 0)
        tensor[0] = np.nan if step == STEPS - 1 else tensor[0]
    return tensor


@pytest.fixture(scope="module")
def explosion(server):
    with job(server, RUN) as run:
        for step in range(STEPS):
            for layer, role in enumerate(("activation", "activation", "gradient")):
                run.log_tensor(f"layer{layer}", values(layer, step), step=step, epoch=step // 10, role=role)


def at(step):
    return (step + 0.5) / STEPS


def test_the_table_summarises_any_epoch_or_step(dashboard, server, explosion):
    def expect_means(steps):
        means = [np.nanmean([values(layer, step) for step in steps]) for layer in range(3)]
        cells = dashboard.column("Tensor summaries", "Mean")
        wait_until(
            lambda: [float(text.replace(",", "")) for text in cells.all_inner_texts()] == pytest.approx(means, 1e-3),
            "the means",
        )

    page = dashboard.open(server, "tensors", run=RUN)
    expect_means(range(STEPS))
    expect(dashboard.column("Tensor summaries", "NaN")).to_have_text(["0", "1", "0"])
    page.get_by_role("radio", name="Epoch").check()
    expect_means(range(10, 20))
    page.get_by_role("textbox", name="Which epoch").fill("0")
    expect_means(range(10))
    page.get_by_role("radio", name="Step", exact=True).check()
    page.get_by_role("textbox", name="Which step").fill("16")
    expect_means([16])
    page.get_by_role("radio", name="Gradients").check()
    expect(dashboard.column("Tensor summaries", "Tensor")).to_have_text(["layer2"])


def test_the_map_shows_an_explosion_among_layers_of_any_size(dashboard, server, explosion):
    dashboard.open(server, "tensors", run=RUN)
    layers = dashboard.plot("Layers by step")

    def warmth(layer, step):
        red, _, blue, _ = layers.frame.evaluate(_COLOUR_AT, [at(step), 1 - (layer + 0.5) / 3])
        return red - blue

    assert warmth(1, 17) > 100
    assert all(abs(warmth(layer, step)) < 20 for layer, step in [(0, 17), (2, 17), (1, 5)])
    assert {(int(x * STEPS), int(3 * y)) for x, y in layers.pixels("fault", 255)} == {(19, 1)}
    layers.point(at(19))
    expect(layers.tooltip).to_contain_text(re.compile("layer1Step 19.*NaN1 of 500"))

    layers.drag(at(15), at(17))
    expect(dashboard.column("Tensor summaries", "Values")).to_have_text(["1,500"] * 3)
    expect(dashboard.panel("Layers by step")).to_have_attribute("aria-busy", "false")
    assert warmth(1, 10) > 100, "the middle of the steps in sight, which have all exploded"


def test_a_row_of_the_map_opens_its_histograms(dashboard, server, explosion):
    page = dashboard.open(server, "tensors", run=RUN)
    dashboard.plot("Layers by step").click(at(3))
    histograms = dashboard.plot("Histograms over time")
    expect(histograms.frame).to_have_accessible_name("Histograms of layer1 by step")
    expect(page.get_by_role("radio", name="Signed log")).to_be_checked()

    def heights(step):
        return [y for y in np.arange(0.04, 1, 0.04) if histograms.frame.evaluate(_COLOUR_AT, [at(step), y])[3] == 255]

    assert any(y < 0.1 for y in heights(3))
    assert any(y > 0.9 for y in heights(19))
    histograms.point(at(16))
    expect(page.locator(".at-cursor")).to_contain_text(re.compile(f"Step 16.*Max{values(1, 16).max():.4g}"))
