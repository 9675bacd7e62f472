import re
import subprocess
import sys

import numpy as np

import outfeed
from tests.support.harness import ROOT, Server

DIGITS, DIVERGING = "demo/digits", "demo/diverging"
TRAINING_STRINGS, HELD_OUT_STRINGS = 2000, 300


def test_the_demo_really_learns_and_counts_no_padded_row(tmp_path):
    command = [sys.executable, "-m", "examples.demo", "--exit", "--data", tmp_path / "data"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for shown in ("step_time", "conv2/output", "conv1.weight/grad", "truth"):
        assert shown in result.stdout
    assert int(re.search(rf"(\d+) of {HELD_OUT_STRINGS} strings", result.stdout)[1]) > 0.7 * HELD_OUT_STRINGS

    with Server(tmp_path) as server:
        client = outfeed.Client(server.address)
        details = client.run(DIGITS)
        assert (details.state, details.gaps) == ("finished", [])
        epochs, batch_size = details.config["epochs"], details.config["batch_size"]
        assert TRAINING_STRINGS % batch_size
        last = epochs - 1

        loss = client.history(DIGITS, "loss", epoch=last)
        assert loss.counts.sum() == TRAINING_STRINGS
        average = client.average(DIGITS, epoch=last)["loss"]
        assert np.isclose(average, np.average(loss.values, weights=loss.counts))
        assert average < client.average(DIGITS, epoch=0)["loss"] / 10

        stats = client.tensor_stats(DIGITS, epoch=last)["conv1/output"]
        assert stats.shape[0] == batch_size
        assert stats.count == TRAINING_STRINGS * stats.shape[1] * stats.shape[2]
        errors = client.history(DIGITS, "eval/cer").values
        assert len(errors) == epochs
        assert errors[-1] < 0.08
        assert client.ctc_examples(DIGITS, "eval").rows == HELD_OUT_STRINGS


def test_the_diverging_demo_is_warned_stopped_and_explained(tmp_path):
    command = [sys.executable, "-m", "examples.demo", "--diverge", "--exit", "--data", tmp_path / "data"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for shown in ("#/incident?run=demo/diverging", "as asked", "First non-finite tensor", "65,504", "dtype=float16"):
        assert shown in result.stdout
    assert "Outfeed asks demo/diverging to stop" in result.stdout and "outfeed:" not in result.stdout
    ending = result.stdout.rpartition("==> ")[2]
    assert "Cause: `addmm` in " in ending and "overflowed float16" in ending and "examples/demo/diverge.py:" in ending

    with Server(tmp_path) as server, outfeed.Client(server.address) as client:
        loss, why = client.history(DIVERGING, "loss"), client.why(DIVERGING)
        first_bad = loss.steps[~np.isfinite(loss.values)][0]
        assert np.nanmin(loss.values) < 0.2 and loss.steps[-1] < client.run(DIVERGING).config["steps"]
        assert why.step == first_bad and why.name.endswith("/output")
        assert any(alert.step < first_bad for alert in client.alerts(DIVERGING))
        assert client.run(DIVERGING).state == "stopped"
