"""What a job logs is what a reader gets, and what cannot be logged is a gap."""

import json
import math
import struct
import time

import numpy as np
import pytest

from tests.conformance.clients import FLOAT32
from tests.conformance.evidence import lost, values
from tests.conformance.fake_server import FakeServer
from tests.support.cpp_jobs import PROGRAMS
from tests.support.harness import cli, wait_until
from tests.support.jobs import no_server, points_of


def test_values_come_back_bit_for_bit(job, client, run_name):
    logged = [math.inf, -math.inf, math.nan, 1e300, -0.0, 5e-324, 0.1]
    for value in logged:
        job.log({"x": value})
    assert job.flush() == "OK"
    history = client.history(run_name, "x")
    assert history.values.tobytes() == struct.pack("7d", *logged)
    assert history.steps.tolist() == list(range(7))


def test_rows_keep_their_step_epoch_count_and_time(job, client, run_name):
    began = time.time_ns() // 10**6
    job.log({"train/loss": 2, "损失": 1}, step=2**63 - 1, epoch=3, count=0)
    job.log({"train/loss": 4, "eval/loss": 5}, step=-(2**63))
    assert job.close() == "OK"
    assert [series.name for series in client.series(run_name)] == ["train/loss", "损失", "eval/loss"]
    history = client.history(run_name, "train/loss")
    assert history.steps.tolist() == [-(2**63), 2**63 - 1]
    assert (history.epochs.tolist(), history.counts.tolist()) == ([-1, 3], [1, 0])
    assert history.times[1] <= history.times[0]
    assert abs(history.times[1] - began) < 300_000


def test_a_burst_goes_in_few_numbered_batches_and_the_end_counts_it_all(open_job):
    with FakeServer() as fake:
        job = open_job(fake.address, "a/b")
        job.rows(name="x", rows=2000, width=10)
        job.rows(name="y", rows=1, elements=3)
        assert job.close() == "OK"
    [stream] = fake.streams
    assert [batch.number for batch in stream.batches] == list(range(1, len(stream.batches) + 1))
    assert len(stream.batches) < 500
    names = ["x", *(f"x/{index}" for index in range(1, 10))]
    assert points_of(stream.batches) == [(name, step, step) for step in range(2000) for name in names] + [("y", 0, 0)]
    assert (stream.end.logged.points, stream.end.logged.tensors) == (20_001, 1)


def test_threads_share_a_run(job, client, run_name):
    job.threads(threads=4, rows=5000, width=3)
    assert job.close() == "OK"
    assert [values(client, run_name, series.name) for series in client.series(run_name)] == [list(range(5000))] * 12


def test_a_bad_value_gets_one_warning_and_a_gap_and_fails_one_flush(job, client, run_name, as_file):
    for _ in range(3):
        job.log({"": 1, b"\xff": 2, "n" * 1025: 3, "good": 4}, epoch=-1)
        job.tensor(name="masked", file=as_file(np.zeros(3, "f4")), dtype=FLOAT32, shape=[3], valid_rows=4)
        job.predictions(name="uneven", scores=[0.5, 0.5], labels=[1])
        assert (job.flush(), job.flush()) == (job.failure("DATA_LOSS"), "OK")
    assert job.close() == "OK"
    assert (values(client, run_name, "good"), lost(client, run_name)) == ([4, 4, 4], (9, 3, 3))
    causes = ["empty", job.expects(cpp="not UTF-8", python="not valid Unicode"), "1025 bytes", "masked", "uneven"]
    assert [sum(cause in line for line in job.warnings) for cause in ["epoch", *causes]] == [1] * len(job.warnings)
    assert all(any(cause in gap.reason for gap in client.run(run_name).gaps) for cause in causes)


def test_a_value_that_is_refused_at_every_step_makes_few_gaps(job, client, run_name):
    for step in range(8):
        job.log({"x": step, "": 1})
        wait_until(lambda: client.runs(pattern=run_name) and client.average(run_name, last=1).get("x") == step, "x")  # noqa: B023
    assert job.close() == job.failure("DATA_LOSS")
    assert lost(client, run_name) == (8, 0, 0)
    assert client.run(run_name).gap_count <= 2


def test_a_config_that_is_not_taken_is_reported_once_and_blocks_nothing(job, client, run_name):
    for step in range(2):
        job.config(json='{"a":' * 80 + "1" + "}" * 80)
        job.log({"x": step})
        assert job.flush() == job.failure("DATA_LOSS")
    job.log({"x": 2})
    assert job.flush() == "OK"
    assert values(client, run_name) == [0, 1, 2]
    [warning] = job.warnings
    assert job.expects(cpp="the server rejected", python="nested more than") in warning


def test_config_and_tags(open_job, server, client, run_name):
    config = {"lr": 0.003, "seed": 2**63 + 1, "model": {"name": 'a\n"b"', "widths": [1, 2]}}
    job = open_job(server.address, run_name, config=json.dumps(config), tags=["big", "v2"])
    job.config(json='{"lr": 0.001, "warmup": 500}')
    assert job.close() == "OK"
    run = client.run(run_name)
    assert (run.config, run.tags, run.state) == ({**config, "lr": 0.001, "warmup": 500}, ["big", "v2"], "finished")


def test_a_config_with_imagenets_labels_fits_and_only_a_key_past_the_limit_goes(job, server, client, run_name):
    config = {"lr": 1, "id2label": {str(index): f"the class of number {index:>40}" for index in range(21_843)}}
    job.config(json=json.dumps({"huge": "x" * (4 << 20), **config}))
    assert job.close() == job.failure("DATA_LOSS")
    run = client.run(run_name)
    assert run.config == json.loads(cli(server, "show", run_name, "--json").stdout)["config"] == config
    assert ["huge" in text for text in (*job.warnings, *(gap.reason for gap in run.gaps))] == [True, True]


@pytest.mark.parametrize("max_memory_bytes", [None, 1 << 20], ids=["sent raw", "summarised by the client"])
def test_tensors_are_snapshots_without_their_padding(open_job, server, client, run_name, as_file, max_memory_bytes):
    batch = np.random.default_rng(0).normal(size=(4, 40_000)).astype("f4")
    odd = np.resize(np.array([1, 2, np.nan, np.inf], "f4"), batch.size)
    job = open_job(server.address, run_name, max_memory_bytes=max_memory_bytes)
    job.tensor(name="odd", file=as_file(odd), dtype=FLOAT32, shape=odd.shape)
    job.tensor(name="first", file=as_file(batch), dtype=FLOAT32, shape=batch.shape, valid_rows=3)
    job.tensor(name="flags", file=as_file(batch), dtype=FLOAT32, shape=batch.shape, mask=[0, 1, 0, 1])
    assert job.close() == "OK"
    stats = client.tensor_stats(run_name)
    assert (stats["odd"].mean, stats["odd"].nan_count, stats["odd"].inf_count) == (1.5, 40_000, 40_000)
    for name, real in (("first", batch[:3]), ("flags", batch[1::2])):
        assert (stats[name].shape, stats[name].count, stats[name].role) == (batch.shape, real.size, "gradient")
        assert stats[name].std == pytest.approx(real.astype("f8").std())
    assert bool(client.raw_tensors(run_name)) == (max_memory_bytes is None)


def test_a_raw_tensor_larger_than_a_message_goes_in_parts(open_job, server, client, run_name, as_file):
    elements = np.arange(17 << 20, dtype="f4")
    job = open_job(server.address, run_name, max_raw_tensor_bytes=1 << 30)
    job.tensor(name="big", file=as_file(elements), dtype=FLOAT32, shape=elements.shape)
    assert job.close() == "OK"
    stats = client.tensor_stats(run_name)["big"]
    assert (stats.count, stats.max) == (elements.size, elements[-1])


def test_batches_of_predictions_without_a_step_make_one_point(job, client, run_name):
    job.log({"loss": 1}, step=5)
    job.predictions(name="auc", scores=[0.1, 0.4], labels=[0, 0])
    job.predictions(name="auc", scores=[0.35, 0.8], labels=[1, 1])
    job.log({"loss": 1})
    assert job.flush() == "OK"
    auc = client.history(run_name, "auc")
    assert (list(auc.steps), list(auc.values)) == ([5], [0.75])
    assert list(client.history(run_name, "loss").steps) == [5, 6]


def test_ctc_evaluations_and_predictions_become_series(job, client, run_name, as_file):
    frames = [[1, 0, 2, 1], [1, 1, 0, 2], [2, 2, 2, 2]]  # "ab" by its length of 3, "ab", and padding.
    emissions = np.eye(3, dtype="f4")[frames]
    arguments = {"file": as_file(emissions), "shape": emissions.shape, "vocabulary": ["-", "a", "b"], "step": 9}
    job.ctc(name="eval", references=["ab", "bba"], lengths=[3, 4, 4], valid_rows=2, **arguments)
    job.ctc(name="uneven", references=["ab"], **arguments)
    job.predictions(name="auc", scores=[0.1, 0.4, 0.35, 0.8, 9], labels=[0, 0, 1, 1, 0], valid_rows=4, step=9)
    assert job.close() == job.failure("DATA_LOSS")
    assert [gap.evaluations for gap in client.run(run_name).gaps] == [1]
    wait_until(lambda: client.ctc_examples(run_name, "eval").rows, "the decoding")
    assert (values(client, run_name, "eval/cer"), values(client, run_name, "auc")) == ([2 / 5], [0.75])
    assert [all(words in line for words in ("uneven", "1 references", "3 rows")) for line in job.warnings] == [True]


def test_what_is_logged_after_the_close_gets_one_warning_and_is_ignored(job, client, run_name):
    job.log({"x": 0})
    assert job.close() == "OK"
    job.rows(name="x", first=1, rows=3)
    assert (job.flush(), job.close(), values(client, run_name)) == ("OK", "OK", [0])
    assert ["close" in warning.lower() for warning in job.warnings] == [True]


def test_loopback_bypasses_a_proxy(open_job, server, run_name):
    with no_server() as proxy:
        assert open_job(server.address, run_name, {"no_proxy": "", "http_proxy": f"http://{proxy}"}).close() == "OK"


def uuid_of(gpu):
    return f"GPU-{str(gpu) * 8}-aaaa-bbbb-cccc-dddddddddddd"


def system_series(job, client, run):
    job.log({"x": 1})
    wait_until(lambda: job.flush() and len(client.series(run)) > 1, "a sample")
    assert job.close() == "OK"
    return {series.name: client.history(run, series.name) for series in client.series(run, pattern="system/*")}


def test_system_series_are_logged_and_a_rank_reports_only_its_own_gpus(start, server, client, run_name):
    job = start(
        server.address, run_name, {"LD_LIBRARY_PATH": PROGRAMS, "FAKE_NVML_GPUS": 4}, system_ms=20, resume_step=41
    )
    found = system_series(job, client, run_name)
    assert {step for history in found.values() for step in history.steps} == {41}
    last = {name: history.values[-1] for name, history in found.items()}
    assert last.pop("system/cpu_percent") >= 0
    assert 1e6 < last.pop("system/memory_bytes") < 1e9
    assert last.pop(f"system/gpu/{uuid_of(0)}/utilization_percent") == 87
    assert last == {f"system/gpu/{uuid_of(gpu)}/memory_bytes": (5 + gpu) << 30 for gpu in range(4)}
    assert client.average(run_name) == {"x": 1}

    places = [
        ({"CUDA_VISIBLE_DEVICES": "3,GPU-1111"}, [3, 1]),
        ({"CUDA_VISIBLE_DEVICES": "2,-1,0"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"RANK": 6, "WORLD_SIZE": 8, "LOCAL_RANK": 1}, [1]),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 1, "CUDA_VISIBLE_DEVICES": "3,2"}, [2]),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}, [0, 1, 2, 3]),
        ({"SLURM_PROCID": 5, "SLURM_NTASKS": 8, "SLURM_LOCALID": 1, "CUDA_VISIBLE_DEVICES": "3"}, [3]),
    ]
    for index, (variables, gpus) in enumerate(places):
        assert job.open(server.address, f"{run_name}-{index}", variables, system_ms=20) == "OK"
        found = system_series(job, client, f"{run_name}-{index}")
        memory = {name: history.values[0] for name, history in found.items() if name.endswith("d/memory_bytes")}
        assert memory == {f"system/gpu/{uuid_of(gpu)}/memory_bytes": (5 + gpu) << 30 for gpu in gpus}, variables
