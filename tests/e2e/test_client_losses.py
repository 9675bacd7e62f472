"""A value that only Python can be handed, and that cannot be logged, is a gap."""

import numpy as np
import pytest


def lost(client, run):
    gaps = client.run(run).gaps
    return tuple(sum(getattr(gap, kind) for gap in gaps) for kind in ("points", "tensors", "evaluations"))


@pytest.mark.parametrize(
    ("log", "counts", "cause"),
    [
        (lambda run: run.log({"x": 1, "text": "0.5"}), (1, 0, 0), "'text' was not logged"),
        (lambda run: run.log({"x": 1, "": 2.0}), (1, 0, 0), "not empty"),
        (lambda run: run.log({"x": 1, "y": 2}, "last"), (2, 0, 0), "step is unusable"),
        (lambda run: run.log({"x": 1, "y": 2}, 2**63), (2, 0, 0), "not a 64-bit"),
        (lambda run: run.log_tensor("t", np.array(["a"])), (0, 1, 0), "its dtype is str"),
        (lambda run: run.log_tensor("t", np.ones(2), valid_rows=3), (0, 1, 0), "valid_rows is 3"),
        (lambda run: run.log_predictions("auc", [0.5], [2]), (0, 0, 1), "must be 0 or 1"),
        (lambda run: run.log_ctc("eval", np.ones((1, 2, 3)), "text"), (0, 0, 1), "give a list"),
        (lambda run: run.update_config("lr=1"), (0, 0, 0), "the config was not logged"),
    ],
    ids=range(9),
)
def test_a_refused_value_is_a_gap_and_fails_one_flush(client, run, caplog, log, counts, cause):
    for _ in range(3):
        log(run)
    assert not run.flush(60)
    assert run.flush(60)
    assert lost(client, run) == tuple(3 * count for count in counts)
    assert {cause in gap.reason for gap in client.run(run).gaps} == {True}
    caplog.clear()
