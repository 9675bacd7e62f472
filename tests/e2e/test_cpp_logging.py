"""What only the C++ client has. tests/conformance has the rest of its write path."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.support.cpp_jobs import CppJob
from tests.support.harness import ROOT

FLOAT32, BFLOAT16, FLOAT8_E4M3FN = 2, 4, 5


@pytest.fixture
def as_file(tmp_path):
    def write(array):
        array.tofile(tmp_path / "elements")
        return tmp_path / "elements"

    return write


@pytest.fixture
def job(server, run_name):
    with CppJob(server.address, run_name) as started:
        yield started


def test_a_row_may_be_given_its_time(job, client, run_name):
    job.log({"x": 1}, time_ms=1_700_000_000_123)
    assert job.close() == "OK"
    assert client.history(run_name, "x").times.tolist() == [1_700_000_000_123]


def test_a_malformed_address_fails_the_opening():
    with CppJob("http://localhost:1", "a/b") as job:
        assert job.opened.startswith("INVALID_ARGUMENT")
        assert "HOST:PORT" in job.opened


def test_bytes_that_are_no_tensor_get_one_warning_and_a_gap(job, client, run_name, as_file):
    for _ in range(3):
        job.tensor(name="short", file=as_file(np.zeros(3, "f4")), dtype=FLOAT32, shape=[2, 2])
        job.tensor(name="strange", file=as_file(np.zeros(3, "f4")), dtype=99, shape=[3])
    assert job.close().startswith("DATA_LOSS")
    gaps = client.run(run_name).gaps
    assert sum(gap.tensors for gap in gaps) == 6
    for name, warning in zip(['"short"', '"strange"'], job.warnings, strict=True):
        assert name in warning
        assert any(name in gap.reason for gap in gaps)


@pytest.mark.parametrize("max_raw_tensor_bytes", [0, 1 << 20], ids=["summarised here", "sent raw"])
def test_narrow_floats_are_logged_as_bytes(server, client, run_name, as_file, max_raw_tensor_bytes):
    with CppJob(server.address, run_name, max_raw_tensor_bytes=max_raw_tensor_bytes) as job:
        job.tensor(name="bfloat16", file=as_file(np.array([0x7F7F, 0xFF7F], "u2")), dtype=BFLOAT16, shape=[2])
        job.tensor(name="float8", file=as_file(np.array([0x7E, 0x01], "u1")), dtype=FLOAT8_E4M3FN, shape=[2])
        assert job.close() == "OK"
    stats = client.tensor_stats(run_name)
    assert stats["bfloat16"].max == -stats["bfloat16"].min == 255 * 2.0**120
    assert (stats["float8"].min, stats["float8"].max) == (2.0**-9, 448)


def test_a_large_tensor_goes_whole_when_it_turns_non_finite(job, client, run_name, as_file):
    healthy = np.arange(1 << 19, dtype="f4")
    masked, broken = np.where(healthy == 5, -np.inf, healthy), np.where(healthy == 7, np.nan, healthy)
    for step, elements in enumerate([healthy, masked, masked, broken, broken]):
        job.tensor(name="w", file=as_file(elements), dtype=FLOAT32, shape=elements.shape, step=step)
    assert job.close() == "OK"
    assert client.tensor_stats(run_name)["w"].nan_count == 2
    assert {tensor.step for tensor in client.raw_tensors(run_name)} == {1, 3}
    np.testing.assert_array_equal(client.raw_tensor(run_name, "w", step=3), broken)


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
