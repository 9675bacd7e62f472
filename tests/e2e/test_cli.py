"""The `outfeed` command against a real server."""

import json
import math
import os
import pty
import re
import signal
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import outfeed
from tests.support.cpp_jobs import CppJob
from tests.support.harness import BIN, cli, wait_until
from tests.support.jobs import no_server

NOON = 1_769_860_800_000  # 2026-01-31 12:00 UTC, in milliseconds.


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def read(server, *arguments, **options):
    return json.loads(cli(server, *arguments, "--json", **options).stdout, parse_constant=refuse)


def rows(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


def log(server, name, points, **options):
    """Logs each (values, keyword arguments) from a job that then finishes."""
    with CppJob(server.address, name, **options) as job:
        for values, arguments in points:
            job.log(values, **arguments)
        job.finish()


def commands():
    listing = cli(None, "--help").stdout.split("COMMANDS:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_every_command_has_help_whose_examples_parse():
    assert {"runs", "series", "history", "average", "stats", "plot", "tail", "compare", "sync"} <= set(commands())
    with no_server() as address:
        variables = {**os.environ, "OUTFEED_SERVER": address, "PATH": f"{BIN}:{os.environ['PATH']}"}
        for command in commands():
            examples = cli(None, command, "--help").stdout.split("EXAMPLES:\n")[1].strip().splitlines()
            assert examples
            for example in examples:
                if "--server" not in example:
                    result = subprocess.run(
                        example, shell=True, env=variables, stdin=subprocess.DEVNULL, capture_output=True
                    )
                    assert result.returncode in (0, 1), (example, result.stderr)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "a command is required"),
        (["histroy"], 'no command "histroy"'),
        (["history", "a/b"], "NAME is required"),
        (["runs", "--color"], "--color"),
        (["runs", "--state", "done"], "one of running, finished"),
        (["runs", "--config", "lr"], "KEY=VALUE"),
        (["runs", "--server", "http://localhost:1"], "HOST:PORT"),
        (["average", "a/b", "--last", "-1"], "whole number from 0"),
        (["history", "a/b", "x", "--step", str(2**63)], "whole number"),
        (["history", "a/b", "x", "--since", "2026-02-30"], "not a time"),
        (["stats", "a/b", "--epoch", "1", "--step", "2"], "excludes"),
        (["stats", "a/b", "-q", "50"], "from 0 to 1"),
        (["series", os.fsdecode(b"a/\xff")], r"a/\xff"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(arguments, cause):
    result = cli(None, *arguments, status=2)
    assert (cause in result.stderr, result.stdout) == (True, "")


def test_failures_exit_1_and_name_the_cause(server, run_name):
    with no_server() as address:
        assert f"no Outfeed server answers at {address}" in cli(None, "runs", "--server", address, status=1).stderr
    assert "its gRPC address" in cli(None, "runs", "--server", server.http, status=1).stderr
    for command in ("show", "series", "average", "stats", "tail", "compare", "stop", "delete"):
        assert run_name in cli(server, command, run_name, status=1).stderr
    log(server, run_name, [({"x": 1}, {})])
    for command in ("history", "plot", "examples"):
        result = cli(server, command, run_name, "missing", "--json", status=1)
        assert ("missing" in result.stderr, result.stdout) == (True, "")
    with Path("/dev/full").open("w") as full:
        assert subprocess.run([BIN / "outfeed", "--server", server.address, "runs"], stdout=full).returncode == 1


def test_runs_are_filtered_by_name_state_tag_and_config(server, run_name):
    log(server, f"{run_name}-a", [], config='{"opt": {"name": "adam"}, "lr": 0.003}', tags=["big"])
    with CppJob(server.address, f"{run_name}-b", config='{"opt": {"name": "sgd"}, "lr": 0.003}') as job:
        job.fail(message="diverged")

    def found(*filters):
        return "".join(run["name"][-1] for run in read(server, "runs", f"{run_name}*", *filters))

    assert [found(), found("--state", "failed"), found("--state", "failed", "--state", "finished")] == ["ab", "b", "ab"]
    assert [found("--tag", "big"), found("--project", "tests"), found("--project", "other")] == ["a", "ab", ""]
    assert [found("--config", "lr=3e-3"), found("--config", "lr=0.003", "--config", "opt.name=sgd")] == ["ab", "b"]
    assert read(server, "runs", f"{run_name}-a")[0]["config"] == {"opt": {"name": "adam"}, "lr": 0.003}
    assert rows(cli(server, "runs", f"{run_name}-b").stdout)[1][:3] == [f"{run_name}-b", "failed", "1"]


def test_show_describes_attempts_ranks_and_gaps(server, run_name):
    log(server, run_name, [({"x": step}, {}) for step in range(5)], attempt_id="first", config='{"a": {"b": 1}}')
    with CppJob(server.address, run_name, attempt_id="second", resume_step=3, max_memory_bytes=500) as job:
        job.rows(name="wide", rows=1, width=100)
        job.fail(message="out of\nmemory")
    shown = read(server, "show", run_name)
    assert (shown["state"], shown["superseded_count"], shown["config"]) == ("failed", 2, {"a": {"b": 1}})
    assert [(each["id"], each["resume_step"]) for each in shown["attempts"]] == [("first", None), ("second", 3)]
    assert [(each["attempt_id"], each["points"]) for each in shown["gaps"]] == [("second", 100)]
    text = cli(server, "show", run_name).stdout
    assert ["a.b", "1"] in rows(text)
    assert r"out of\nmemory" in text
    assert "memory limit of 500 bytes" in text
    assert len(read(server, "history", run_name, "x", "--attempt", "first")) == 5


def test_an_earlier_run_of_a_name_is_shown_compared_exported_and_deleted_apart(server, run_name):
    def train(attempt, steps, config, **options):
        points = [({"loss": 10 * config["lr"] + step}, {"step": step}) for step in steps]
        log(server, run_name, points, attempt_id=attempt, config=json.dumps(config), **options)

    def exported(run, *options):
        lines = cli(server, "export", run, "--format", "jsonl", *options).stdout.splitlines()
        return [(point["attempt"], point["value"]) for point in map(json.loads, lines)]

    train("a", [0, 1], {"lr": 1, "warmup": 7})
    train("b", [0, 1, 2], {"lr": 2})
    train("c", [2], {"lr": 3}, resume_step=2)
    earlier = f"{run_name}~1"
    assert [run["name"] for run in read(server, "runs", f"{run_name}*")] == [run_name, earlier]
    offered = cli(None, "__complete", "--server", server.address, "compare", f"{run_name}~").stdout
    assert offered.split() == ["words", earlier]

    shown = read(server, "show", run_name)
    assert [(each["id"], each["run"], each["config"]) for each in shown["attempts"]] == [
        ("a", earlier, {"lr": 1, "warmup": 7}),
        ("b", run_name, {"lr": 2}),
        ("c", run_name, {"lr": 3}),
    ]
    assert shown["config_changes"] == [{"attempt_id": "c", "key": "lr", "before": "2", "after": "3"}]
    table = rows(cli(server, "show", run_name).stdout)
    assert ["a", earlier, "finished"] in [row[:3] for row in table]
    assert ["c", "lr", "2", "3"] in table
    assert [each["id"] for each in read(server, "show", earlier)["attempts"]] == ["a"]

    compared = read(server, "compare", earlier, run_name)
    assert [(each["config"], each["series"]["loss"]["last"]) for each in compared] == [
        ({"lr": 1, "warmup": 7}, 11),
        ({"lr": 3}, 32),
    ]
    assert exported(earlier) == exported(earlier, "--superseded") == [("a", 10), ("a", 11)]
    assert exported(run_name, "--superseded") == [("b", 20), ("b", 21), ("b", 22), ("c", 32)]
    assert [json.loads(line)["value"] for line in cli(server, "tail", earlier, "--json").stdout.splitlines()] == [
        10,
        11,
    ]

    assert "now shows an earlier run" in cli(server, "delete", run_name).stderr
    assert exported(run_name) == [("a", 10), ("a", 11)]
    assert cli(server, "delete", run_name).stderr == ""


def test_an_earlier_runs_failure_is_not_the_cause_of_the_next(server, run_name):
    with CppJob(server.address, run_name) as job:
        job.log({"x": 1})
        job.fail(message="diverged")
    log(server, run_name, [({"x": 2}, {})])
    assert [read(server, "show", run)["failure"] for run in (run_name, f"{run_name}~1")] == [None, "diverged"]


def test_an_import_goes_once_to_the_run_that_is_named(server, run_name, tmp_path):
    (tmp_path / "log.csv").write_text("step,score\n0,5\n1,6\n")

    def added(run):
        return read(server, "import", tmp_path / "log.csv", "--run", run)["points_added"]

    def scores(run):
        return [point["value"] for point in read(server, "history", run, "score")]

    for value in (1, 2):
        log(server, run_name, [({"x": value}, {})])
    earlier = f"{run_name}~1"
    assert [added(earlier), added(earlier), added(run_name), added(run_name)] == [2, 0, 2, 0]
    log(server, run_name, [({"x": 3}, {})])
    assert [added(run_name), added(run_name), added(f"{run_name}~2")] == [2, 0, 0]
    runs = read(server, "runs", f"{run_name}*")
    assert [(run["state"], scores(run["name"])) for run in runs] == [("finished", [5, 6])] * 3


def test_json_keeps_every_value_and_step_exact(server, run_name):
    values = [math.inf, -math.inf, 1e300, -0.0, 5e-324, 0.1, math.nan]
    steps = [-(2**63), -1, 0, 2**53 - 1, 2**53 + 1, 2**63 - 2, 2**63 - 1]
    log(
        server, run_name, [({"x": value, "nan": math.nan}, {"step": s}) for value, s in zip(values, steps, strict=True)]
    )
    points = read(server, "history", run_name, "x")
    assert [repr(float(point["value"])) for point in points] == list(map(repr, values))
    assert [point["step"] for point in points] == [step if abs(step) < 2**53 else str(step) for step in steps]
    table = rows(cli(server, "history", run_name, "x").stdout)[1:]
    assert [(int(row[0]), repr(float(row[1]))) for row in table] == list(zip(steps, map(repr, values), strict=True))
    for arguments in (["average"], ["series"], ["compare"], ["plot", "x", "nan"], ["plot", "x", "--log"]):
        assert read(server, arguments[0], run_name, *arguments[1:])
        assert cli(server, arguments[0], run_name, *arguments[1:]).stdout


def test_tables_escape_controls_and_align_wide_characters(server, run_name):
    names = ["损失", "e\u0301", "\x1b[2J\n", "\u202eabc", 'say "\\"']
    log(server, run_name, [(dict.fromkeys(names, 1), {})])
    assert [series["name"] for series in read(server, "series", run_name)] == names
    lines = cli(server, "series", run_name, env={**os.environ, "LC_ALL": "C"}).stdout.splitlines()[1:]
    assert [line.split("  ")[0] for line in lines] == ["损失", "e\u0301", r"\x1b[2J\n", r"\u202eabc", 'say "\\"']

    def width(text):
        return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)

    assert len({width(line.split("scalar")[0]) for line in lines}) == 1


def test_history_prints_every_page(server, run_name):
    with CppJob(server.address, run_name) as job:
        job.rows(name="x", rows=100_014)
        job.finish()
    assert [point["value"] for point in read(server, "history", run_name, "x")] == list(range(100_014))
    assert len(cli(server, "history", run_name, "x", "--first-step", 86_014).stdout.splitlines()) == 1 + 14_000
    assert [point["step"] for point in read(server, "history", run_name, "x", "--limit", 2)] == [0, 1]
    assert read(server, "history", run_name, "x", "--last-step", -1) == []


@pytest.mark.parametrize("zone", ["UTC0", "JST-9", "PST8"])
def test_a_time_filter_means_the_same_instant_in_any_zone(server, run_name, zone):
    log(server, run_name, [({"x": hour}, {"time_ms": NOON + hour * 3_600_000}) for hour in range(-13, 3)])
    variables = {**os.environ, "TZ": zone}

    def hours(*filters):
        return [point["value"] for point in read(server, "history", run_name, "x", *filters, env=variables)]

    for noon in ("2026-01-31T12:00", "2026-01-31 12:00:00.000", "2026-01-31T12:00:00Z", "2026-01-31T17:30+05:30"):
        assert hours("--since", noon) == [0, 1, 2]
    assert hours("--until", "2026-01-31") == [-13, -12]
    assert "2026-01-31 12:00:00.000" in cli(server, "history", run_name, "x", "--step", 13, env=variables).stdout


def test_average_is_the_log_buffer(server, run_name):
    points = [
        ({"loss": v, "data_time": v, "image": v}, {"count": count, "epoch": v}) for v, count in ((8, 4), (2, 1), (4, 3))
    ]
    log(server, run_name, points)

    def average(*options):
        return {each["name"]: (each["value"], each["rule"]) for each in read(server, "average", run_name, *options)}

    assert average("--last", 2) == {"loss": (3.5, "mean"), "data_time": (4, "last"), "image": (None, "skip")}
    overridden = average("--mean", "data_time", "--last-value", "image", "--skip", "loss")
    assert overridden == {"data_time": (5.75, "mean"), "image": (4, "last"), "loss": (None, "skip")}
    assert average("--epoch", 2)["loss"] == (2, "mean")
    assert rows(cli(server, "average", run_name, "--clear").stdout)[1] == ["loss", "5.75", "3", "mean"]
    assert ("loss" in average(), average("--cleared")["loss"][0]) == (False, 5.75)


def test_stats_describe_finite_values_and_count_the_rest(server, run_name):
    weights = np.random.default_rng(0).normal(3, 1, size=(2, 10, 100)).astype("f4")
    with outfeed.Run(run_name, server.address) as run:
        run.log({"loss": 1})
        run.log_tensor("odd", np.array([1, 2, np.nan, np.inf], "f2"), step=0, epoch=0)
        for step in range(2):
            run.log_tensor("w", weights[step], step=step, epoch=0)
    assert rows(cli(server, "stats", run_name, "--epoch", 0).stdout)[:2] == [
        ["Index", "Name", "Mean", "Std", "Minimum", "Maximum", "NaNs", "infs", "Zeros", "Count", "Dtype", "Shape"],
        ["0", "odd", "1.5", "0.5", "1", "2", "1", "1", "0", "4", "float16", "[4]"],
    ]
    for options, chosen in (([], weights), (["--step", 1], weights[1])):
        [stats] = read(server, "stats", run_name, "w", "-q", 0.9, *options)
        assert (stats["count"], stats["shape"]) == (chosen.size, [10, 100])
        assert stats["std"] == pytest.approx(chosen.astype("f8").std())
        assert stats["p90"] == pytest.approx(np.quantile(chosen, 0.9), rel=0.02)
    assert [each["name"] for each in read(server, "series", run_name)] == ["loss", "odd", "w"]
    assert [each["name"] for each in read(server, "series", run_name, "*o*", "--kind", "tensor")] == ["odd"]


def test_plot_shows_every_spike_and_non_finite_value(server, run_name):
    with CppJob(server.address, run_name) as job:
        job.rows(name="x", rows=200_000)
        for spike in range(20):
            job.log({"x": 1e7}, step=5000 + 10_000 * spike)
        job.log({"x": math.nan}, step=50_000)
        job.log({"x": -math.inf}, step=150_000)
        job.finish()
    title, top, *_, axis, steps = cli(server, "plot", run_name, "x", "--width", 80).stdout.splitlines()
    assert title == "x: 200022 points, min 0, max 1e+07, 1 NaN (N), 1 infinite (∞)"
    assert (top.split()[0], top.count("│"), len(axis), steps.split()) == ("1e+07", 20, 80, ["step", "0", "199999"])
    marks = axis.split("└")[1]
    assert [marks.index(mark) / len(marks) for mark in "N∞"] == pytest.approx([0.25, 0.75], abs=0.02)
    assert sum(bucket["max"] == 1e7 for bucket in read(server, "plot", run_name, "x")) == 20
    assert cli(server, "plot", run_name, "x", "--rank", 5).stdout == "x: 0 points\n"


def test_plot_draws_a_short_series(server, run_name):
    log(server, run_name, [({"x": 100, "flat": 1}, {}), ({"x": 10, "flat": 1}, {}), ({"x": 1}, {})], rank=1)
    size = ["--width", 30, "--height", 3]
    assert cli(server, "plot", run_name, "x", "--log", "--by-rank", *size).stdout.splitlines() == [
        "x, rank 1: 3 points, min 1, max 100",
        "        100 ┤•····",
        "         10 ┤     ···•····",
        "          1 ┤             ···•",
        "            └─────────────────",
        "       step  0               2",
    ]
    assert "          1 ┤•···············•" in cli(server, "plot", run_name, "flat", *size).stdout


def test_compare_shows_configs_that_differ_and_last_and_best_values(server, run_name):
    a, b = f"{run_name}-a", f"{run_name}-b"
    log(
        server,
        a,
        [({"val/loss": v, "acc": v, "lr": v}, {}) for v in (3, 1, 2)],
        config='{"seed": 1, "opt": {"lr": 0.1}}',
    )
    log(server, b, [({"val/loss": v}, {}) for v in (5, math.nan)], config='{"seed": 1, "opt": {"lr": 0.2}, "new": "x"}')
    assert rows(cli(server, "compare", a, b).stdout) == [
        ["Name", "What", a, b],
        ["opt.lr", "config", "0.1", "0.2"],
        ["new", "config", "-", '"x"'],
        ["val/loss", "last", "2", "nan"],
        ["val/loss", "best (min)", "1", "5"],
        ["acc", "last", "2", "-"],
        ["acc", "best (max)", "3", "-"],
        ["lr", "last", "2", "-"],
        ["lr", "min", "1", "-"],
        ["lr", "max", "3", "-"],
    ]
    first, _ = read(server, "compare", a, b, "--series", "lr", "--maximize", "lr", "--all-config")
    assert first["config"] == {"seed": 1, "opt.lr": 0.1}
    assert first["series"] == {"lr": {"last": 2, "best": 3, "min": 1, "max": 3}}


def test_tail_follows_a_run_through_a_server_restart_until_it_ends(own_server, run_name):
    with CppJob(own_server.address, run_name) as job:
        job.rows(name="x", rows=20, width=2)
        assert job.flush() == "OK"
        assert len(cli(own_server, "tail", run_name, "--no-follow").stdout.splitlines()) == 1 + 2 * 10
        command = [BIN / "outfeed", "--server", own_server.address, "tail", run_name, "x", "-n", "3", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:
            try:
                lines = [tail.stdout.readline() for _ in range(3)]
                job.rows(name="x", first=20, rows=10)
                own_server.kill()
                own_server.start()
                job.rows(name="x", first=30, rows=10)
                job.finish()
                lines += tail.stdout.readlines()
                assert tail.wait() == 0
            finally:
                tail.kill()
    assert [json.loads(line)["value"] for line in lines] == list(range(17, 40))
    assert len(cli(own_server, "tail", run_name, "--from-start", "--json").stdout.splitlines()) == 60


def test_examples_align_the_worst_decodings(server, run_name):
    vocabulary = "-ab c"
    emissions = np.eye(5)[[[vocabulary.index(c) for c in frames] for frames in ("ab c-", "ac bb")]]
    with outfeed.Run(run_name, server.address) as run:
        run.log_ctc("eval", emissions, ["ab c", "ab ba"], step=7, kind="probs", blank=0, vocabulary=list(vocabulary))
    [worst] = wait_until(lambda: read(server, "examples", run_name, "eval")["examples"], "the decoding")
    assert (worst["row"], worst["hypothesis"], worst["character_edits"]) == (1, "ac b", 2)
    assert cli(server, "examples", run_name, "eval").stdout.splitlines() == [
        "eval at step 7: 2 rows",
        "",
        "rank 0, row 1: 2 edits in 5 characters, 2 in 2 words",
        "  reference   ab ba",
        "  hypothesis  ac b*",
        "               S  D",
    ]
    assert cli(server, "examples", run_name, "eval", "--words").stdout.splitlines()[-1].strip() == "SSSSS"


def test_stop_rename_and_delete(server, run_name):
    log(server, run_name, [({"x": 1}, {})])
    cli(server, "stop", run_name, "--reason", "flat")
    assert read(server, "show", run_name)["stop_reason"] == "flat"
    cli(server, "stop", run_name, "--clear")
    renamed = f"{run_name}-2"
    assert read(server, "rename", run_name, renamed) == {"run": run_name, "new_name": renamed}
    assert [(run["name"], run["stop_reason"]) for run in read(server, "runs", f"{run_name}*")] == [(renamed, None)]

    for answer, status, remaining in ((b"\n", 1, 1), (b"y\n", 0, 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [BIN / "outfeed", "--server", server.address, "delete", renamed]
        assert subprocess.run(command, stdin=terminal, stderr=terminal, timeout=60).returncode == status
        os.close(keyboard)
        os.close(terminal)
        assert len(read(server, "runs", renamed)) == remaining


def test_a_frozen_server_is_not_waited_for_past_the_timeout(own_server):
    own_server.process.send_signal(signal.SIGSTOP)
    try:
        assert own_server.address in cli(own_server, "runs", "--timeout", "200ms", status=1).stderr
    finally:
        own_server.process.send_signal(signal.SIGCONT)
