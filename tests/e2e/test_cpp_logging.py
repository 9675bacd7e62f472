"""What the C++ client logs is what the Python client reads."""

import json
import math
import os
import struct
import subprocess

import numpy as np
import pytest

from tests.support.cpp_jobs import PROGRAMS, CppJob
from tests.support.harness import ROOT, cli, wait_until
from tests.support.jobs import no_server

FLOAT32, BFLOAT16, FLOAT8_E4M3FN = 2, 4, 5


@pytest.fixture
def job(server, run_name):
    with CppJob(server.address, run_name) as started:
        yield started


@pytest.fixture(autouse=True)
def _all_gpus_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def as_file(tmp_path):
    def write(array):
        array.tofile(tmp_path / "elements")
        return tmp_path / "elements"

    return write


def test_values_come_back_bit_for_bit(job, client, run_name):
    values = [math.inf, -math.inf, math.nan, 1e300, -0.0, 5e-324, 0.1]
    for value in values:
        job.log({"x": value})
    assert job.flush() == "OK"
    history = client.history(run_name, "x")
    assert history.values.tobytes() == struct.pack("7d", *values)
    assert history.steps.tolist() == list(range(7))


def test_rows_keep_their_step_epoch_count_and_time(job, client, run_name):
    job.log({"train/loss": 2, "损失": 1}, step=2**63 - 1, epoch=3, count=0, time_ms=1_700_000_000_123)
    job.log({"train/loss": 4, "eval/loss": 5}, step=-(2**63))
    assert job.close() == "OK"
    assert [series.name for series in client.series(run_name)] == ["train/loss", "损失", "eval/loss"]
    history = client.history(run_name, "train/loss")
    assert history.steps.tolist() == [-(2**63), 2**63 - 1]
    assert (history.epochs.tolist(), history.counts.tolist()) == ([-1, 3], [1, 0])
    assert history.times[1] == 1_700_000_000_123


def test_a_bad_value_gets_one_warning_and_a_gap_and_the_rest_is_kept(job, client, run_name, as_file):
    for _ in range(3):
        job.log({"": 1, b"\xff": 2, "n" * 1025: 3, "good": 4}, epoch=-1)
        job.tensor(name="short", file=as_file(np.zeros(3, "f4")), dtype=FLOAT32, shape=[2, 2])
        job.tensor(name="masked", file=as_file(np.zeros(3, "f4")), dtype=FLOAT32, shape=[3], valid_rows=4)
        job.tensor(name="strange", file=as_file(np.zeros(3, "f4")), dtype=99, shape=[3])
        assert job.flush().startswith("DATA_LOSS")
    assert job.close() == "OK"
    assert client.history(run_name, "good").values.tolist() == [4, 4, 4]
    causes = ["negative epoch", "is empty", "not UTF-8", "1025 bytes", '"short"', '"masked"', '"strange"']
    assert [cause in line for cause, line in zip(causes, job.warnings, strict=True)] == [True] * 7
    gaps = client.run(run_name).gaps
    assert (sum(gap.points for gap in gaps), sum(gap.tensors for gap in gaps)) == (9, 9)
    assert all(any(cause in gap.reason for gap in gaps) for cause in causes[1:])


def test_what_the_server_rejects_is_reported_once_and_blocks_nothing(job, client, run_name):
    for step in range(2):
        job.config(json='{"a":' * 80 + "1" + "}" * 80)
        job.log({"x": step})
        assert job.flush().startswith("DATA_LOSS")
    job.log({"x": 2})
    assert job.flush() == "OK"
    assert client.history(run_name, "x").values.tolist() == [0, 1, 2]
    [warning] = job.warnings
    assert "the server rejected" in warning


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("noproject", {}, "project/name"),
        ("a/\x1b", {}, "control characters"),
        ("a/b", {"rank": 2, "world_size": 2}, "rank 2 does not fit"),
        ("a/b", {"attempt_id": "a" * 257}, "at most 256 bytes"),
        ("a/b", {"server": "http://localhost:1"}, "HOST:PORT"),
    ],
)
def test_a_bad_name_or_option_fails_the_opening(name, options, cause):
    with no_server() as address, CppJob(address, name, **options) as job:
        assert job.opened.startswith("INVALID_ARGUMENT")
        assert cause in job.opened


def test_config_and_tags(server, client, run_name):
    config = {"lr": 0.003, "seed": 2**63 + 1, "model": {"name": 'a\n"b"', "widths": [1, 2]}}
    with CppJob(server.address, run_name, config=json.dumps(config), tags=["big", "v2"]) as job:
        job.config(json='{"lr": 0.001, "warmup": 500}')
        job.finish()
    run = client.run(run_name)
    assert (run.config, run.tags, run.state) == ({**config, "lr": 0.001, "warmup": 500}, ["big", "v2"], "finished")


def test_a_large_config_is_kept_but_for_a_key_that_cannot_fit(job, server, client, run_name):
    config = {"lr": 1, "id2label": {str(index): f"the class of number {index:>40}" for index in range(21_843)}}
    job.config(json=json.dumps(config).replace('"lr"', f'"huge": "{"x" * (4 << 20)}", "lr"'))
    assert job.close().startswith("DATA_LOSS")
    run = client.run(run_name)
    assert run.config == json.loads(cli(server, "show", run_name, "--json").stdout)["config"] == config
    assert ['"huge"' in text for text in (*job.warnings, *(gap.reason for gap in run.gaps))] == [True, True]


def test_a_large_tensor_goes_whole_when_it_turns_non_finite(job, client, run_name, as_file):
    healthy = np.arange(1 << 19, dtype="f4")
    masked, broken = np.where(healthy == 5, -np.inf, healthy), np.where(healthy == 7, np.nan, healthy)
    for step, elements in enumerate([healthy, masked, masked, broken, broken]):
        job.tensor(name="w", file=as_file(elements), dtype=FLOAT32, shape=elements.shape, step=step)
    assert job.close() == "OK"
    assert client.tensor_stats(run_name)["w"].nan_count == 2
    assert {tensor.step for tensor in client.raw_tensors(run_name)} == {1, 3}
    np.testing.assert_array_equal(client.raw_tensor(run_name, "w", step=3), broken)


@pytest.mark.parametrize("max_raw_tensor_bytes", [0, 1 << 20], ids=["summarised here", "sent raw"])
def test_tensors_are_snapshots_without_their_padding(server, client, run_name, as_file, max_raw_tensor_bytes):
    batch = np.random.default_rng(0).normal(size=(4, 33)).astype("f4")
    with CppJob(server.address, run_name, max_raw_tensor_bytes=max_raw_tensor_bytes) as job:
        job.tensor(name="odd", file=as_file(np.array([1, 2, np.nan, np.inf], "f4")), dtype=FLOAT32, shape=[4])
        job.tensor(name="first", file=as_file(batch), dtype=FLOAT32, shape=batch.shape, valid_rows=3)
        job.tensor(name="flags", file=as_file(batch), dtype=FLOAT32, shape=batch.shape, mask=[0, 1, 0, 1])
        job.tensor(name="bfloat16", file=as_file(np.array([0x7F7F, 0xFF7F], "u2")), dtype=BFLOAT16, shape=[2])
        job.tensor(name="float8", file=as_file(np.array([0x7E, 0x01], "u1")), dtype=FLOAT8_E4M3FN, shape=[2])
        assert job.close() == "OK"
    stats = client.tensor_stats(run_name)
    assert (stats["odd"].mean, stats["odd"].nan_count, stats["odd"].inf_count) == (1.5, 1, 1)
    for name, real in (("first", batch[:3]), ("flags", batch[1::2])):
        assert (stats[name].shape, stats[name].count, stats[name].role) == ((4, 33), real.size, "gradient")
        assert stats[name].std == pytest.approx(real.astype("f8").std())
    assert stats["bfloat16"].max == -stats["bfloat16"].min == 255 * 2.0**120
    assert (stats["float8"].min, stats["float8"].max) == (2.0**-9, 448)


def test_a_raw_tensor_larger_than_a_message_goes_in_parts(server, client, run_name, as_file):
    elements = np.arange(17 << 20, dtype="f4")
    with CppJob(server.address, run_name, max_raw_tensor_bytes=1 << 30) as job:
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


def test_ctc_evaluations_and_predictions_become_series(job, server, client, run_name, as_file):
    frames = [[1, 0, 2, 1], [1, 1, 0, 2], [2, 2, 2, 2]]  # "ab" by its length of 3, "ab", and padding.
    emissions = np.eye(3, dtype="f4")[frames]
    arguments = {"file": as_file(emissions), "shape": emissions.shape, "vocabulary": ["-", "a", "b"], "step": 9}
    job.ctc(name="eval", references=["ab", "bba"], lengths=[3, 4, 4], valid_rows=2, **arguments)
    job.ctc(name="uneven", references=["ab"], **arguments)
    job.predictions(name="auc", scores=[0.1, 0.4, 0.35, 0.8, 9], labels=[0, 0, 1, 1, 0], valid_rows=4, step=9)
    assert job.close().startswith("DATA_LOSS")
    assert [gap.evaluations for gap in client.run(run_name).gaps] == [1]
    wait_until(lambda: client.ctc_examples(run_name, "eval").rows, "the decoding")
    assert client.history(run_name, "eval/cer").values.tolist() == [2 / 5]
    assert client.history(run_name, "auc").values.tolist() == [0.75]
    assert job.warnings == ['outfeed: "uneven" is not logged: there are 1 references for 3 rows, of which 3 are real']


def test_threads_share_a_run(job, client, run_name):
    job.threads(threads=4, rows=5000, width=3)
    assert job.close() == "OK"
    for series in client.series(run_name):
        assert client.history(run_name, series.name).values.tolist() == list(range(5000))
    assert len(client.series(run_name)) == 12


def test_a_stop_request_reaches_an_idle_job(job, server, client, run_name):
    job.log({"x": 1})
    assert (job.flush(), job.stop_reason()) == ("OK", "")
    cli(server, "stop", run_name, "--reason", "the loss is flat")
    assert wait_until(job.stop_reason, "the request") == "the loss is flat"
    job.finish()
    assert client.run(run_name).state == "stopped"
    [line] = job.stderr.splitlines()
    assert "the loss is flat" in line
    assert f"`outfeed stop {run_name} --clear`" in line


def test_a_rules_stop_is_announced_once_with_a_command_that_turns_it_off(job, server, run_name):
    job.log({"loss": math.nan}, step=3)
    assert job.flush() == "OK"
    assert job.stop_reason() == job.stop_reason() != ""
    job.finish()
    [line] = job.stderr.splitlines()
    assert "loss became NaN at step 3" in line
    cli(server, *line.split("`")[1].split()[1:])
    with CppJob(server.address, run_name) as resumed:
        resumed.log({"loss": math.nan}, step=4)
        assert (resumed.flush(), resumed.stop_reason()) == ("OK", "")


def uuid_of(gpu):
    return f"GPU-{str(gpu) * 8}-aaaa-bbbb-cccc-dddddddddddd"


def test_system_series_are_logged_and_left_out_of_averages(server, client, run_name):
    with CppJob(server.address, run_name, {"LD_LIBRARY_PATH": PROGRAMS}, system_ms=20, resume_step=41) as job:
        job.log({"x": 1})
        wait_until(lambda: job.flush() and len(client.series(run_name)) > 1, "a sample")
        job.finish()
    last = {each.name: client.history(run_name, each.name) for each in client.series(run_name, pattern="system/*")}
    assert {history.steps[-1] for history in last.values()} == {41}
    values = {name: history.values[-1] for name, history in last.items()}
    assert values.pop("system/cpu_percent") >= 0
    assert 1e6 < values.pop("system/memory_bytes") < 1e9
    assert values == {
        f"system/gpu/{uuid_of(0)}/utilization_percent": 87,
        f"system/gpu/{uuid_of(0)}/memory_bytes": 5 << 30,
        f"system/gpu/{uuid_of(1)}/memory_bytes": 6 << 30,
    }
    assert client.average(run_name) == {"x": 1}


@pytest.mark.parametrize(
    ("variables", "gpus"),
    [
        ({"CUDA_VISIBLE_DEVICES": "3,GPU-1111"}, [3, 1]),
        ({"CUDA_VISIBLE_DEVICES": "2,-1,0"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"RANK": 6, "WORLD_SIZE": 8, "LOCAL_RANK": 1}, [1]),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 1, "CUDA_VISIBLE_DEVICES": "3,2"}, [2]),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}, [0, 1, 2, 3]),
        ({"SLURM_PROCID": 5, "SLURM_NTASKS": 8, "SLURM_LOCALID": 1, "CUDA_VISIBLE_DEVICES": "3"}, [3]),
    ],
)
def test_a_rank_reports_only_its_own_gpus(server, client, run_name, variables, gpus):
    variables = {"LD_LIBRARY_PATH": PROGRAMS, "FAKE_NVML_GPUS": 4, **variables}
    with CppJob(server.address, run_name, variables, system_ms=20) as job:
        job.log({"x": 1})
        wait_until(lambda: job.flush() and len(client.series(run_name)) > 1, "a sample")
        job.finish()
    names = [series.name for series in client.series(run_name, pattern="system/gpu/*/memory_bytes")]
    assert {name.split("/")[2]: client.history(run_name, name).values[0] for name in names} == {
        uuid_of(gpu): (5 + gpu) << 30 for gpu in gpus
    }


def test_loopback_bypasses_a_proxy(server, run_name):
    with (
        no_server() as proxy,
        CppJob(server.address, run_name, {"no_proxy": "", "http_proxy": f"http://{proxy}"}) as job,
    ):
        assert job.close(ms=20_000) == "OK"


def test_history_joins_its_pages_and_their_attempts(server, run_name, as_file):
    for attempt, first, rows in (("a", 0, 100_000), ("b", 100_000, 30_000)):
        with CppJob(server.address, run_name, attempt_id=attempt) as job:
            job.rows(name="x", first=first, rows=rows)
            job.tensor(name="w", file=as_file(np.ones(1, "f4")), dtype=FLOAT32, step=first, repeat=2)
            assert job.flush() == "OK"
            answer = json.loads(job.query(server=server.address, run=run_name, name="x"))
    assert answer == {"a": 100_000, "b": 30_000, "attempts": 2, "w": 2}


def test_the_example_learns_its_line(server):
    variables = {**os.environ, "OUTFEED_SERVER": server.address}
    program = ROOT / "bazel-bin" / "examples" / "cpp" / "fit_line"
    result = subprocess.run([program], env=variables, capture_output=True, text=True, timeout=60, check=True)
    averages = {name: float(value) for name, value in (line.split(": ") for line in result.stdout.splitlines())}
    assert averages == pytest.approx({"loss": 0.01, "slope": 3, "intercept": -1}, abs=0.05)
