import gzip
import io
import json
import math

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.dashboard import job
from tests.support.harness import wait_until

TOKENS = "_ abcdt"
# With the blank last: "a" has 0.16 + 2 * 0.24, and nothing has 0.36.
TWO_FRAMES = [[0.4, 0.6], [0.4, 0.6]]
_DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.querySelector("main").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def spelled(frames):
    """Probabilities in which each of these characters is all but certain."""
    return np.where(np.eye(len(TOKENS))[[TOKENS.index(token) for token in frames]], 0.94, 0.01)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def drop(page, name, content):
    expect(page.get_by_role("heading", name="Decoder")).to_be_visible()
    page.evaluate(_DROP, [name, list(content)])


def test_the_worst_examples_have_their_edits_marked(dashboard, server, run_name):
    with job(server, run_name) as run:
        for step, frames in ((1, ["bat_ cab", "ad______"]), (2, ["cat_ cab", "bad_____"])):
            batch = np.stack([spelled(each) for each in frames])
            run.log_ctc("eval", batch, ["cat ab", "bad"], step=step, kind="probs", blank=0, vocabulary=list(TOKENS))
    page = dashboard.open(server, "decoding", run=run_name)
    examples = page.locator(".examples > li")
    expect(examples).to_have_count(1)
    expect(examples.locator(".insertion ins")).to_have_text("c")

    rates = dashboard.plot("Character error rate")
    rates.expect_points(2)
    rates.click(0.01)
    expect(examples.locator(".score strong")).to_have_text(["2 edits", "1 edit"])
    expect(examples.locator(".substitution > *")).to_have_text(["c", "b"])
    expect(examples.locator(".deletion del")).to_have_text("b")
    page.get_by_role("radio", name="Words").check()
    expect(examples.locator("del, ins")).to_have_text(["cat ab", "bat cab", "bad", "ad"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("probs.npy", npy(np.array(TWO_FRAMES))),
        ("half.npy.gz", gzip.compress(npy(np.log(TWO_FRAMES).astype(np.float16)))),
        ("spreadsheet.csv", "a;blank\r\n0,4;0,6\r\n0,4;0,6\r\n".encode("utf-16")),
        ("logits.json", json.dumps({"emissions": (np.log(TWO_FRAMES) + 5).tolist()}).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dropped_file_gives_the_best_hypotheses(dashboard, server, name, content):
    drop(dashboard.open(server, "decode", characters="a"), name, content)
    expect(dashboard.column("Hypotheses", "Text")).to_have_text(["a", "empty"])
    expect(dashboard.column("Hypotheses", "Probability")).to_have_text(["0.64", "0.36"])


def test_the_alignment_lies_over_the_emissions(dashboard, server):
    page = dashboard.open(server, "decode", row=1)
    batch = npy(np.stack([spelled("_" * 10), spelled("__cc_a__t_")]))
    page.get_by_label("Choose a file").set_input_files({"name": "batch.npy", "mimeType": "", "buffer": batch})
    page.get_by_role("textbox", name="Row").fill("1")
    texts = dashboard.column("Hypotheses", "Text")
    expect(texts.first).to_have_text("4 2 6")
    vocabulary = json.dumps({token: label for label, token in enumerate(TOKENS)}).encode()
    page.get_by_label("From a file").set_input_files({"name": "vocab.json", "mimeType": "", "buffer": vocabulary})
    expect(texts.first).to_have_text("cat")

    emissions = dashboard.plot("Alignment over the emissions")

    def underlined_frames():
        return {math.floor(10 * x) for x, y in emissions.pixels("line-1", 255) if y > 1.02 and 0.1 < 10 * x % 1 < 0.9}

    wait_until(lambda: underlined_frames() == {2, 3, 5, 8}, "the frames of c, a and t")
    emissions.point(0.55)
    expect(emissions.tooltip).to_contain_text("Frame 5a94%")
    page.get_by_role("textbox", name="Transcript to align").fill("at")
    expect(texts.first).to_have_text("at")
    wait_until(lambda: underlined_frames() >= {5, 8}, "the frames of a and t")


def test_a_bad_file_or_option_is_explained_and_the_page_goes_on(dashboard, server):
    page = dashboard.open(server, "decode")
    drop(page, "typo.csv", b"0.5,0.5\n0.5,O.5\n")
    expect(page.get_by_role("alert")).to_contain_text('typo.csv:2: column 2 is "O.5"')
    drop(page, "flat.npy", npy(np.ones(3)))
    expect(page.get_by_role("alert")).to_contain_text("flat.npy: its shape is [3]")
    page.get_by_role("button", name="Try an example").click()
    expect(dashboard.column("Hypotheses", "Text").first).to_have_text("flight recorder")
    page.get_by_role("textbox", name="Blank").fill("99")
    expect(page.get_by_role("alert")).to_contain_text("99")
    dashboard.excuse("status of 400")
