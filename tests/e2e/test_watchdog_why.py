"""Where a NaN began, and the raw tensors that are kept of it."""

import json
import math

import numpy as np
import pytest

import outfeed
from outfeed._base.api import DTYPE
from tests.support.harness import cli
from tests.support.watchdog import alerts_of, configured_server, log_losses, open_run
from tests.support.wire import Wire, rows

FINE, NAN, MASK = np.float32([1, 2]), np.float32([1, math.nan]), np.float32([1, -math.inf])


@pytest.fixture
def run(server, run_name):
    with open_run(server, run_name) as opened:
        yield opened


def test_the_three_lines_before_and_after_sealing(own_server, run_name, tmp_path):
    name = "encoder.layers.7.attn/output"
    offender = np.ones((256, 256), np.float16)
    offender[3, :18] = math.inf
    with open_run(own_server, run_name, rank=3, world_size=4) as run:
        for step, peak in enumerate(np.r_[np.full(300, 41), np.geomspace(41, 61_000, 31)], 3981):
            run.log_tensor(f"{name}/probe", np.float16([-1, peak]), step, role="activation")
            run.log({"loss": 2}, step=step)
        run.log_tensor(name, offender, 4312, role="activation")
        run.log_tensor("head/output", NAN, 4312, role="activation")
        log_losses(run, [math.nan] * 5, first_step=4312)

    for _ in range(2):
        assert cli(own_server, "why", run_name).stdout == (
            "loss became NaN at step 4,312 on rank 3.\n"
            f"First non-finite tensor: {name} (forward pass), step 4,312, rank 3: 18 of 65,536 values.\n"
            "Before that its max grew from 41 to 6.1e4 in 30 steps (float16 ends at 65,504).\n"
        )
        why = json.loads(cli(own_server, "--json", "why", run_name).stdout)
        assert (why["name"], why["step"], why["rank"], why["spread"]) == (name, 4312, 3, [name, "head/output"])
        cli(own_server, "tensors", run_name, "--output", tmp_path / "offender.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "offender.npy"), offender, strict=True)
        own_server.restart()


@pytest.mark.parametrize("reporting", [(0, 1, 2), (2, 1, 0)], ids=str)
def test_a_ranks_own_gradient_comes_first_whichever_rank_reports_first(server, client, run_name, reporting):
    for rank in reporting:
        with open_run(server, run_name, rank=rank, world_size=3) as run:
            run.log_tensor("fc.weight", NAN, 5, role="weight")
            run.log_tensor("fc.weight/grad", NAN, 5, role="gradient")
            run.log_tensor("fc.weight/local_grad/probe", NAN if rank == 1 else FINE, 5, role="gradient")
            run.log_tensor("fc/output", NAN, 6, role="activation")
            log_losses(run, [math.nan], first_step=6)
    why = client.why(run_name)
    assert (why.name, why.step, why.rank, why.phase) == ("fc.weight/local_grad", 5, 1, "backward")


def test_the_alert_moves_to_an_earlier_report(server, run_name):
    for rank, name in enumerate(("fc.weight/grad", "fc.weight/local_grad")):
        with open_run(server, run_name, rank=rank, world_size=2) as run:
            run.log_tensor(name, NAN, 5, role="gradient")
            assert run.flush(60)
            assert not run.should_stop
    assert alerts_of(server, run_name) == [("non_finite_tensor", "fc.weight/local_grad", 5, 1)]


def test_masks_and_skipped_steps_are_passed_over(server, run, client):
    for step in range(4):
        run.log_tensor("scores", MASK, step)
        run.log_tensor("fc.weight/grad", NAN, step, role="gradient", loss_scale=65536, step_skipped=True)
    log_losses(run, [1] * 4)
    assert (client.why(run), client.alerts(run)) == (None, [])
    assert cli(server, "--json", "why", run.name).stdout == "null\n"

    run.log_tensor("scores", MASK, 4)
    run.log_tensor("first_seen_now", MASK, 4)
    run.log_tensor("softmax", NAN, 4)
    assert run.flush(60)
    assert (client.why(run).name, client.why(run).spread) == ("softmax", ["softmax"])


def test_a_new_minus_infinity_is_the_logarithm_of_zero(run, client):
    for step in range(5):
        run.log_tensor("features", MASK if step == 4 else FINE, step)
        run.log_tensor("fc/output", NAN if step == 4 else FINE, step)
    assert run.flush(60)
    assert (client.why(run).name, client.why(run).value) == ("features", -math.inf)
    np.testing.assert_array_equal(client.raw_tensor(run), MASK)


def test_the_loss_is_the_origin_if_only_gradients_follow_it(run, client):
    run.log_tensor("fc/output", FINE, 3)
    run.log_tensor("fc.weight/grad", NAN, 3, role="gradient")
    log_losses(run, [1, 3, 9, math.inf])
    why = client.why(run)
    assert (why.name, why.step, why.phase, why.lead_up) == ("loss", 3, "loss", [(0, 1), (1, 3), (2, 9)])
    assert why.message.endswith("Before that it grew from 1 to 9 in 2 steps.")


def test_a_run_of_side_jobs_alone_extreme_steps_and_odd_names(server, client, run_name):
    name = "a\nloss \x1b[31m"
    with Wire(server.address) as wire:
        for step, value in ((-(2**63), 1), (2**63 - 1, math.nan)):
            assert not wire.call("Log", run=run_name, step=step, values={name: value}).HasField("stop")
    assert (client.why(run_name).name, client.why(run_name).lead_up) == (name, [(-(2**63), 1)])
    printed = cli(server, "why", run_name).stdout
    assert printed.count("\n") == 3
    assert "\x1b" not in printed + cli(server, "alerts", run_name).stdout


def test_every_dtype_comes_back_as_numpy_reads_it(server, client, run_name):
    plain = ["float64", "float32", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    sent = {name: np.arange(6).astype(name).reshape(2, 3) for name in [*plain, "bool"]}
    sent |= {"scalar": np.array(3.5), "paged": np.random.default_rng(0).normal(size=300_001).astype(np.float32)}
    tensors = {
        name: {"dtype": DTYPE.numbers[array.dtype.name], "shape": array.shape, "data": array.tobytes()}
        for name, array in sent.items()
    }
    for name, data in (("bfloat16", b"\x80\x3f\x20\xc0"), ("float8_e4m3fn", b"\x38\xc2"), ("float8_e5m2", b"\x3c\xc1")):
        tensors[name], sent[name] = {"dtype": DTYPE.numbers[name], "shape": [2], "data": data}, np.float32([1, -2.5])
    tensors["by hand"], sent["by hand"] = {"shape": [2], "values": [1, 2]}, np.float64([1, 2])
    with Wire(server.address) as wire:
        wire.call("Log", run=run_name, tensors=tensors)
    for name, array in sent.items():
        np.testing.assert_array_equal(client.raw_tensor(run_name, name), array, strict=True)


def test_the_ring_is_bounded_and_does_not_displace_the_offender(tmp_path, run_name):
    def tensor(step):
        return np.full(25_000, math.nan if 3 <= step < 30 else step, np.float32)

    with configured_server(tmp_path, recent_tensor_bytes=500_000) as server, outfeed.Client(server.address) as client:
        with open_run(server, run_name) as run:
            for step in range(40):
                run.log_tensor("x", tensor(step), step)
                if step % 8 == 0:
                    assert run.flush(60)
                    latest = client.raw_tensors(run)[-1]
        server.restart()
        kept = [(raw.step, raw.offending) for raw in client.raw_tensors(run)]
        assert kept == [(3, True), *((step, False) for step in range(39, 34, -1))]
        np.testing.assert_array_equal(client.raw_tensor(run, "x", step=37), tensor(37))
        with pytest.raises(outfeed.NotFoundError, match="no longer"):
            client.raw_tensor(run, latest)


def test_elements_that_do_not_fit_their_shape_are_not_kept(server, client, run_name):
    summary = {"count": 4, "zero_count": 4}
    record = {"tensor": {"dtype": DTYPE.numbers["float32"], "shape": [4], "data": b"abc"}, "summary": summary}
    with Wire(server.address) as wire:
        batch = rows(1, more_names=["x"], tensors=[record])
        assert not wire.call("Write", hello={"writer": {"id": "w", "run": run_name}}, batches=[batch]).state.rejections
    assert client.raw_tensors(run_name) == []
