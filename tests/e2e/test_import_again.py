"""Each point of a log arrives once, however often and however it is imported."""

import json
import os
import pty
import signal
import time

import numpy as np
import pytest

from tests.support.harness import cli, wait_until
from tests.support.importing import histories, import_log, importing, points, skipped, stored

ROWS = 100_000
NAMES = [f"m{i}" for i in range(10)]


def finish(process, status=0):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == status, errors
    return json.loads(output) if status == 0 else errors


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "log.csv"
    path.write_text(",".join(["step", *NAMES]) + "\n" + "".join(f"{i}," * 10 + f"{i}\n" for i in range(ROWS)))
    return path


def halt_midway(process, server, run, beyond=0):
    """Lets the import run only a moment at a time, so that it cannot finish unseen."""

    def has_added():
        process.send_signal(signal.SIGCONT)
        time.sleep(0.03)
        process.send_signal(signal.SIGSTOP)
        return stored(server, run) > beyond

    wait_until(has_added, "a batch", timeout=200)


def check_whole(server, run):
    found = histories(server, run)
    assert list(found) == NAMES
    for history in found.values():
        np.testing.assert_array_equal(history.steps, np.arange(ROWS))
        np.testing.assert_array_equal(history.values, np.arange(ROWS))


def test_only_what_is_new_is_added(server, run_name, tmp_path):
    def add(name, text):
        (tmp_path / name).write_text(text)
        account = import_log(server, tmp_path / name, run_name)
        return account["points_added"], account["points_held"]

    assert add("a.csv", "step,a\n1,nan\n2,5\n") == (2, 0)
    assert add("a.csv", "step,a\n1,nan\n2,5\n") == (0, 2)
    assert add("a.csv", "step,a\n1,nan\n2,5\n2,5\n3,6\n") == (2, 2), "it grew, and repeats a row"
    assert add("elsewhere", "A;STEP;a\n7;3;6,0\n;2;5\n;1;NaN\n") == (1, 3), "saved again, with a new column"
    assert add("a.csv", "step,a\n3,6\n4,7\n") == (1, 1), "rotated"
    assert add("b.csv", "step,a\n1,nan\n2,4\n") == (1, 1), "another job that began the same"
    assert add("a.jsonl", '{"step": 4, "a": 7}\n') == (0, 1)
    assert points(server, run_name) == {"a": [(1, "nan"), (2, 5), (2, 5), (2, 4), (3, 6), (4, 7)], "A": [(3, 7)]}
    assert import_log(server, tmp_path / "a.jsonl", run_name, "--rank", 1)["points_added"] == 1
    cli(server, "delete", run_name)
    assert add("a.jsonl", '{"step": 4, "a": 7}\n') == (1, 0)


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("step,a,b\n1,0.5,1\n2,0.2", "5,1\n"),
        ("step,a\n0,\n1,0.50\n2,0.2", "5\n"),
        ("a,step\n,9\n0.5,1\n,10\n0.25,", "2\n"),
        ("step,a\n1,0.5\n2,2.5e", "-1\n"),
        ('step,a,b\n1,0.5,"x"\n2,0.25,"y', '"\n'),
        ('{"step": 1, "a": 0.5}\n{"step": 2, "a": 0.2', "5}\n"),
        ("epoch: 1, step: 1, a: 0.5, b: 1\nepoch: 1, step: 2, a: 0.2", "5, b: 1\n"),
    ],
)
def test_a_cut_off_last_line_waits_until_it_is_whole(server, run_name, tmp_path, start, rest):
    path = tmp_path / "log"
    path.write_text(start)
    assert skipped(import_log(server, path, run_name))["last lines that are cut off"] == 1
    assert points(server, run_name)["a"] == [(1, 0.5)]
    append(path, rest)
    import_log(server, path, run_name)
    assert points(server, run_name)["a"] == [(1, 0.5), (2, 0.25)]


def test_a_better_guess_of_the_epochs_length_renumbers_its_own_log_and_doubles_no_other(server, run_name, tmp_path):
    path = tmp_path / "loss.log"
    path.write_text("epoch: 1, step: 20, a: 1\nepoch: 2, step: 15, a: 2\n")
    import_log(server, path, run_name)
    append(path, "epoch: 2, step: 25, a: 3\n")
    import_log(server, path, run_name)
    assert points(server, run_name) == {"a": [(20, 1), (40, 2), (50, 3)]}
    account = import_log(server, path.rename(tmp_path / "moved.log"), run_name, "--steps-per-epoch", 30)
    assert account["points_added"] == 0 and "at other steps" in account["notes"][-1]


def test_a_resumed_mmcv_log_keeps_values_that_repeat(server, run_name, tmp_path):
    for steps in ([50, 100], [150, 200]):
        (tmp_path / "log").write_text("".join(f'{{"mode":"train","epoch":3,"iter":{i + 900},"lr":1}}\n' for i in steps))
        import_log(server, tmp_path / "log", run_name)
    assert points(server, run_name) == {"train/lr": [(950, 1), (1000, 1), (1050, 1), (1100, 1)]}


@pytest.mark.parametrize("values", ["0.5120 0.4987 0", "1.5e-05 1.4", "1.5e-05 1.4e-0", "0.5 0.25 0."])
def test_a_last_number_that_its_column_shows_to_be_cut_off_is_left_out(server, run_name, values):
    text = "\n".join(["a", *values.split()])
    assert skipped(import_log(server, "-", run_name, input=text)) == {"last lines that are cut off": 1}


def test_an_import_that_was_killed_is_finished_by_the_next(server, run_name, large):
    with importing(server, large, run_name) as process:
        halt_midway(process, server, run_name)
        process.kill()
    account = import_log(server, large, run_name)
    assert account["points_added"] > 0 and account["points_held"] > 0
    check_whole(server, run_name)


def test_imports_at_the_same_time_take_turns(server, run_name, large):
    with importing(server, large, run_name) as first, importing(server, large, run_name) as second:
        assert sorted(finish(process)["points_added"] for process in (first, second)) == [0, 10 * ROWS]
    check_whole(server, run_name)


def test_an_interrupted_import_says_how_far_it_got_and_one_outlasts_its_server(own_server, large):
    with importing(own_server, large, "a/b") as process:
        halt_midway(process, own_server, "a/b")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        message = finish(process, status=1)
    before = stored(own_server, "a/b")
    assert f"incomplete: it added at least {before:,} points" in message
    with importing(own_server, large, "a/b") as process:
        halt_midway(process, own_server, "a/b", before)
        own_server.kill()
        process.send_signal(signal.SIGCONT)
        own_server.start()
        assert finish(process)["points_added"] == 10 * ROWS - before
    check_whole(own_server, "a/b")


def test_following_takes_whole_lines_through_a_rewrite(server, run_name, tmp_path):
    path = tmp_path / "metrics.csv"

    def expect(expected):
        wait_until(lambda: stored(server, run_name) and points(server, run_name) == expected, expected)

    terminal, its_end = pty.openpty()
    with importing(server, path, run_name, "--follow", stderr=its_end) as process:
        assert b"waiting" in os.read(terminal, 1000)
        append(path, "a,step\n0.5,1\n0.25,2")
        expect({"a": [(1, 0.5)]})
        append(path, "0\n0.25,20\n")
        expect({"a": [(1, 0.5), (20, 0.25), (20, 0.25)]})
        # As Lightning does when a new name turns up.
        path.write_text("a,b,step\n0.5,,1\n0.25,,20\n0.25,,20\n,7,21\n")
        expect({"a": [(1, 0.5), (20, 0.25), (20, 0.25)], "b": [(21, 7)]})
        shown = b""
        while b"following: 4 points added" not in shown:
            shown += os.read(terminal, 1000)
        append(path, ",8,22\n")
        process.terminate()
        account = finish(process)
    os.close(terminal)
    os.close(its_end)
    assert (account["points_added"], account["points_held"], stored(server, run_name)) == (5, 0, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"step": 2, "a" 1}\n', "log:3: this is not JSON"), ('{"step": 3, "a": 1}\n', "deleted|no run")],
)
def test_following_ends_at_damage_or_with_the_run(server, run_name, tmp_path, line, cause):
    path = tmp_path / "log"
    path.write_text('{"step": 0, "a": 1}\n{"step": 1, ')
    with importing(server, path, run_name, "--follow") as process:
        wait_until(lambda: stored(server, run_name) == 1, "the first line")
        append(path, '"a": 1}\n')
        wait_until(lambda: stored(server, run_name) == 2, "the second line")
        if "deleted" in cause:
            cli(server, "delete", run_name)
            path.unlink()
        append(path, line)
        message = finish(process, status=1)
    assert any(word in message for word in cause.split("|")) and "it added at least 2 points" in message
