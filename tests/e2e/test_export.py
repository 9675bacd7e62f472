"""`outfeed export`, and importing what it writes."""

import csv
import io
import json
import math
import struct
import subprocess

import numpy as np
import pandas as pd
import pytest

import outfeed
from tests.support.harness import BIN, cli
from tests.support.importing import exact_points, import_log, new_run, points

FORMULAS = ["=cmd|' /C calc'!A0", "+1", "-loss", "@SUM(A1)", "\t=1", " =1", "\r=1", "\uff1d1", "'=1", "''-1"]
NAMES = [
    *FORMULAS,
    *[
        "loss",
        "step",
        "name",
        "NA",
        "123",
        "1,5",
        "2.5",
        "'",
        "'plain",
        "'\\x",
        "a\\r",
        "# comment",
        "```",
        " padded\u00a0",
    ],
    *[
        'a,"b";c',
        "a\nb",
        "a\r\nb\n",
        "a\0b",
        "a\n\ufeffb",
        "a;=1",
        "é😀\u202e",
        "epoch: 1, step: 1, a: 2",
        '{"a": 1}',
        "n" * 1024,
    ],
]
NAN_BITS = [0x7FF8_0000_0000_0000, 0xFFF8_0000_0000_0000, 0x7FF8_0000_0000_007B]
VALUES = [math.inf, -math.inf, -0.0, 5e-324, 1e300, 0.1, 1 / 3, 2.0**63, 1.7976931348623157e308]
VALUES += [struct.unpack("d", struct.pack("Q", bits))[0] for bits in NAN_BITS]
STEPS = [-(2**63), 2**63 - 1, 2**53 + 1, 0, 0, -1]


@pytest.fixture(scope="module")
def awkward(server, tmp_path_factory):
    """Two ranks, and a second attempt that supersedes three points."""
    name, spool = new_run(), tmp_path_factory.mktemp("spool")
    random = np.random.default_rng(0)

    def job(attempt, rank):
        return outfeed.Run(name, server=server.address, attempt_id=attempt, rank=rank, world_size=2, spool_dir=spool)

    for rank in (0, 1):
        with job("=first", rank) as run:
            for step in STEPS:
                run.log(dict.fromkeys(NAMES, 1.5), step=step, epoch=rank or None, count=rank * 2**40)
            for step, value in enumerate([*VALUES, *random.integers(0, 0x7FF << 52, 300).view("f8").tolist()]):
                run.log({"values": value}, step=step)
            run.log_tensor("w", random.normal(size=(4, 50)).astype("f2"), step=1, epoch=3, role="gradient")
            run.log_tensor("w", np.array([np.nan, np.inf]), step=1)
            for step in range(5 * (1 - rank)):
                run.log({"redone": step}, step=step)
    with job("second", 0) as run:
        run.log({"redone": 9}, step=2)
    return name


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_importing_an_export_gives_the_same_points_bit_for_bit(server, awkward, run_name, tmp_path, kind):
    path = tmp_path / f"run.{kind}"
    notices = cli(server, "export", awkward, "--output", path).stderr
    assert "3 superseded points" in notices and ("4 tensor summaries" in notices) == (kind == "csv")
    assert import_log(server, path, run_name)["skipped"] == []
    original = exact_points(server, awkward)
    assert exact_points(server, run_name) == original and set(NAMES) < original.keys()
    assert import_log(server, path, awkward)["points_added"] == 0


def test_json_lines_are_strict_json_and_carry_tensors_exactly(server, awkward, run_name, tmp_path):
    def rows(run):
        text = cli(server, "export", run, "--format", "jsonl").stdout
        return [json.loads(line, parse_constant=pytest.fail) for line in text.split("\n")[:-1]]

    before = rows(awkward)
    first = next(row for row in before if row["name"] == "loss" and row["rank"] == 1)
    assert first | {"time_ms": 0} == {
        "name": "loss",
        "step": -(2**63),
        "value": 1.5,
        "rank": 1,
        "attempt": "=first",
        "count": 2**40,
        "epoch": 1,
        "time_ms": 0,
    }
    tensors = [row | {"attempt": None} for row in before if "tensor" in row]
    assert [(t["tensor"]["dtype"], t["tensor"]["shape"], t["epoch"]) for t in tensors] == [
        ("float16", [4, 50], 3),
        ("float64", [2], None),
    ] * 2

    cli(server, "export", awkward, "--output", tmp_path / "run.jsonl")
    assert [import_log(server, tmp_path / "run.jsonl", run_name)["tensors_added"] for _ in range(2)] == [4, 0]
    assert [row for row in rows(run_name) if "tensor" in row] == tensors


def test_no_text_in_a_csv_file_would_run_as_a_formula(server, awkward):
    rows = list(csv.DictReader(io.StringIO(cli(server, "export", awkward).stdout)))
    texts = {row[column] for row in rows for column in ("name", "attempt")}
    assert not [
        text for text in texts if text.lstrip().startswith(tuple("=+-@\uff1d")) or text.startswith(("\t", "\r"))
    ]
    assert {"'=cmd|' /C calc'!A0", "'-loss", "''=1", "'=first", "'plain", "loss", 'a,"b";c', "a\nb"} < texts


def test_points_can_be_chosen(server, awkward):
    def redone(*arguments):
        text = cli(server, "export", awkward, "--series", "red*", *arguments).stdout
        return [(row["attempt"], int(row["step"])) for row in csv.DictReader(io.StringIO(text))]

    first = [("'=first", step) for step in range(5)]
    assert redone() == [*first[:2], ("second", 2)]
    assert redone("--attempt", "=first") == first
    assert redone("--superseded", "--first-step", 1) == [*first[1:], ("second", 2)]


def test_nothing_is_sampled_and_pandas_reads_it(server, run_name, tmp_path):
    values = np.random.default_rng(0).normal(size=114_000)
    values[:3] = np.nan, np.inf, -np.inf
    (tmp_path / "in").write_text("step,a\n" + "".join(f"{i},{value!r}\n" for i, value in enumerate(values.tolist())))
    import_log(server, tmp_path / "in", run_name)
    report = json.loads(cli(server, "export", run_name, "--output", tmp_path / "out.csv", "--json").stdout)
    assert report == {"series": 1, "points": 114_000, "tensors": 0}
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "out.csv", float_precision="round_trip")["value"], values)


def test_more_tensor_records_than_a_page_come_out_in_order(server, run_name):
    with outfeed.Run(run_name, server=server.address) as run:
        for step in reversed(range(1100)):
            run.log_tensor("w", np.full(2, step), step=step)
    rows = map(json.loads, cli(server, "export", run_name, "--json", "--series", "w").stdout.splitlines())
    assert [(row["step"], row["tensor"]["max"]) for row in rows] == [(step, step) for step in range(1100)]


def test_error_rates_are_exported_as_points(server, run_name, tmp_path):
    with outfeed.Run(run_name, server=server.address) as run:
        run.log_predictions("auc", [0.1, 0.9, 0.5], [0, 1, 1], step=4)
    cli(server, "export", run_name, "--output", tmp_path / "run.csv")
    import_log(server, tmp_path / "run.csv", run_name + "-back")
    assert points(server, run_name + "-back")["auc"] == [(4, 1.0)]


def test_an_export_over_a_private_file_is_private(server, awkward, tmp_path):
    (tmp_path / "run.csv").touch(0o600)
    cli(server, "export", awkward, "--output", tmp_path / "run.csv", umask=0o022)
    assert (tmp_path / "run.csv").stat().st_mode & 0o777 == 0o600


def test_a_failed_export_leaves_the_old_file_and_says_why(server, awkward, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "run.csv").write_text("old")
    assert "no run named" in cli(server, "export", "no/such", "--output", folder / "run.csv", status=1).stderr
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 4; exec "$@"', "sh", BIN / "outfeed", "--server", server.address]
    result = subprocess.run(
        [*limited, "export", awkward, "--output", folder / "run.csv"], capture_output=True, text=True
    )
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("run.csv", "old")]
    assert "is a folder" in cli(server, "export", awkward, "--output", folder, status=1).stderr
    assert "--output" in cli(server, "export", awkward, "--format", "tfevents", status=2).stderr
