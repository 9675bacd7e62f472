"""What the tests of the framework adapters share."""

import os
import subprocess
import sys

import outfeed
from tests.support.harness import ROOT, wait_until


def run_example(server, module, folder, **variables):
    """Returns what it printed."""
    variables = {**os.environ, "OUTFEED_SERVER": server.address, "HF_HUB_OFFLINE": "1", **variables}
    script = ROOT.joinpath("examples", *module.split(".")).with_suffix(".py")
    result = subprocess.run([sys.executable, script], cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0 and "outfeed:" not in result.stderr, result.stderr
    return result.stdout


def ask_to_stop(run):
    """Returns once the request has come back to the job, which OUTFEED_SERVER must name the server of."""
    assert run.flush(60)
    with outfeed.Client() as client:
        client.stop(run, "enough")
    wait_until(run._stop_request, "the request to stop")


def await_stop(run):
    """Returns once a rule's stop has come back to the job, without the job having seen it."""
    assert run.flush(60)
    wait_until(run._stop_request, "a rule's stop")


def announcements(stderr):
    return [line[line.index("Outfeed asks") :] for line in stderr.splitlines() if "Outfeed asks" in line]


def points(client, run, name, **selection):
    """The steps, the epochs and the counts of a series."""
    history = client.history(run, name, **selection)
    return history.steps.tolist(), history.epochs.tolist(), history.counts.tolist()
