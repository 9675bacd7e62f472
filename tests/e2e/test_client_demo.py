import re
import subprocess
import sys

import numpy as np

import outfeed
from examples.demo import diverge, train
from tests.support.harness import ROOT, Server


def test_the_demo_really_learns_and_counts_no_padded_row(tmp_path):
    command = [sys.executable, "-m", "examples.demo", "--exit", "--data", tmp_path / "data"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for shown in ("step_time", "conv2/output", "conv1.weight/grad", "truth"):
        assert shown in result.stdout
    assert (
        int(re.search(rf"(\d+) of {train.HELD_OUT_STRINGS} strings", result.stdout)[1]) > 0.7 * train.HELD_OUT_STRINGS
    )

    assert train.TRAINING_STRINGS % train.BATCH_SIZE
    with Server(tmp_path) as server:
        client, last = outfeed.Client(server.address), train.EPOCHS - 1
        details = client.run(train.RUN)
        assert (details.state, details.gaps) == ("finished", [])

        loss = client.history(train.RUN, "loss", epoch=last)
        assert loss.counts.sum() == train.TRAINING_STRINGS
        average = client.average(train.RUN, epoch=last)["loss"]
        assert np.isclose(average, np.average(loss.values, weights=loss.counts))
        assert average < client.average(train.RUN, epoch=0)["loss"] / 10

        stats = client.tensor_stats(train.RUN, epoch=last)["conv1/output"]
        assert stats.shape[0] == train.BATCH_SIZE
        assert stats.count == train.TRAINING_STRINGS * stats.shape[1] * stats.shape[2]
        errors = client.history(train.RUN, "eval/cer").values
        assert len(errors) == train.EPOCHS
        assert errors[-1] < 0.08
        assert client.ctc_examples(train.RUN, "eval").rows == train.HELD_OUT_STRINGS


def test_the_diverging_demo_is_warned_stopped_and_explained(tmp_path):
    command = [sys.executable, "-m", "examples.demo", "--diverge", "--exit", "--data", tmp_path / "data"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for shown in ("#/incident?run=demo/diverging", "as asked", "First non-finite tensor", "65,504", "dtype=float16"):
        assert shown in result.stdout
    assert "Outfeed asks demo/diverging to stop" in result.stdout and "outfeed:" not in result.stdout

    with Server(tmp_path) as server, outfeed.Client(server.address) as client:
        loss, why = client.history(diverge.RUN, "loss"), client.why(diverge.RUN)
        first_bad = loss.steps[~np.isfinite(loss.values)][0]
        assert np.nanmin(loss.values) < 0.2 and loss.steps[-1] < diverge.PLANNED_STEPS
        assert why.step == first_bad and why.name.endswith("/output")
        assert any(alert.step < first_bad for alert in client.alerts(diverge.RUN))
        assert client.run(diverge.RUN).state == "stopped"
