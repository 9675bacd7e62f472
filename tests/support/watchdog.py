"""What the watchdog's tests share."""

import json
import math

import outfeed
from tests.support.harness import Server

# The fewest losses that the default rules stop a run for, and the rules that stop it for one.
DEAD = [math.nan] * 20
AT_ONCE = [{"rule": "non_finite_loss", "patience": 1}]


def open_run(server, name, **options):
    return outfeed.Run(name, server.address, system_interval=None, **options)


def configured_server(folder, **watchdog):
    """A Server, not yet started, with these settings under `watchdog` in its config."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"watchdog": watchdog}))
    return Server(folder, "--config", folder / "config.json")


def log_losses(run, losses, name="loss", first_step=0):
    for step, loss in enumerate(losses, first_step):
        run.log({name: float(loss)}, step=step)
    assert run.flush(60)


def alerts_of(server, run):
    """Each (rule, name, step, rank)."""
    with outfeed.Client(server.address) as client:
        return [(alert.rule, alert.name, alert.step, alert.rank) for alert in client.alerts(run)]
