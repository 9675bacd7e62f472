"""What the watchdog must have said of a run from the suites."""

import math
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

import outfeed


def assert_origin(client, name, fault, step):
    why = client.why(name)
    assert why is not None
    assert (why.name, why.step, why.rank) == (fault.name, step, fault.rank), why.message
    assert fault.name in why.message
    rules = {alert.rule for alert in client.alerts(name)}
    assert ("non_finite_loss" if fault.name == "loss" else "non_finite_tensor") in rules, rules


def _with_witness(fault):
    """The training, and a list that gets a copy of the blamed forward tensor whenever that is not finite."""
    seen = []

    def keep(tensor):
        if not tensor.isfinite().all():
            seen.append(tensor.detach().cpu().numpy().copy())

    def model():
        made = fault.training.model()
        if fault.name == "input":
            made.register_forward_pre_hook(lambda module, arguments: keep(arguments[0]))
        elif fault.name.endswith("/output"):
            module = made.get_submodule(fault.name.removesuffix("/output"))
            module.register_forward_hook(lambda module, arguments, output: keep(output))
        return made

    return replace(fault.training, model=model), seen


def assert_found_and_stopped(client, address, name, fault, seed=0, device="cpu"):
    """Trains until the watchdog stops it, or to its end if it lives through the fault."""
    captures = device == "cpu" or fault.training.watch.get("capture")
    training, seen = _with_witness(fault) if captures else (fault.training, None)
    with outfeed.Run(name, address) as run:
        bad_steps = training.train(run, seed, device).isfinite().logical_not().nonzero().flatten().tolist()
        assert run.flush(60)
        assert run.should_stop != fault.passes
    step = bad_steps[0] if fault.step is None else fault.step
    assert_origin(client, name, fault, step)
    stops = [alert.step for alert in client.alerts(name) if alert.stopped]
    assert bool(stops) != fault.passes
    # The weights may fail a step before the loss does. Before the job's first log, the watcher counts for itself.
    assert set(stops) <= ({step, step + 1} if step else set(range(training.epoch_steps)))
    assert client.run(name).state == ("finished" if fault.passes else "stopped")
    if captures and (fault.name == "input" or fault.name.endswith("/output")):
        np.testing.assert_array_equal(client.raw_tensor(name, fault.name), seen[0], strict=True)


def assert_raised(client, name, fault):
    alerts = client.alerts(name)
    raised = [alert for alert in alerts if alert.rule == fault.rule and fnmatchcase(alert.name, fault.name)]
    assert raised, alerts
    assert (raised[0].step in fault.steps, raised[0].rank) == (True, fault.rank), raised[0]
    assert not any(alert.stopped for alert in alerts)
    assert client.why(name) is None
    assert client.run(name).state == "finished"


def assert_healthy(client, name, training):
    losses = client.history(name, "loss", rank=0).values
    tenth = training.steps // 10
    assert len(losses) == training.steps and all(map(math.isfinite, losses))
    assert losses[-tenth:].mean() < 0.85 * losses[:tenth].mean(), "it did not learn, so it is no healthy run"
    assert [alert.message for alert in client.alerts(name)] == []
    assert client.why(name) is None
    assert client.run(name).state == "finished"
