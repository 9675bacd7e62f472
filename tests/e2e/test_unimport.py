"""Undoing an import, and importing a log that has been rewritten."""

import json
import random
import shlex

import pytest

import outfeed
from tests.support.harness import Server, cli, wait_until
from tests.support.importing import exact_points, import_log, imported, importing, points, stored
from tests.support.watchdog import log_losses, open_run


def save(path, rows, header="step,loss"):
    """All at once, as a program does that writes a file anew."""
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.with_suffix(".new").write_text("".join(f"{line}\n" for line in lines))
    return path.with_suffix(".new").replace(path)


def undo(account):
    cli(None, *shlex.split(account["undo"])[1:])


def test_undoing_an_import_leaves_the_run_as_it_was(server, client, run_name, tmp_path):
    def state():
        return client.run(run_name), client.series(run_name), exact_points(server, run_name), client.alerts(run_name)

    with open_run(server, run_name, config={"lr": 1}) as run:
        log_losses(run, [3, 2, 1])
    import_log(server, save(tmp_path / "right.csv", [(1, 0.5)], "step,score"), run_name)
    before = state()
    wrong = save(tmp_path / "wrong.csv", [(step, "nan", 7) for step in range(30)], "step,loss,other")
    report = cli(server, "import", wrong, "--run", run_name).stdout
    with_it = exact_points(server, run_name)
    assert client.alerts(run_name)

    cli(None, *shlex.split(report.partition("To undo this import: outfeed ")[2]))
    assert state() == before
    [undone] = [run for run in client.deleted_runs() if run.name == run_name]
    with pytest.raises(outfeed.NotFoundError):
        client.undelete(run_name)
    with pytest.raises(outfeed.NotFoundError, match="has no import"):
        client.undo_import(run_name, undone.import_id)
    client.undelete(undone)
    assert exact_points(server, run_name) == with_it

    undone = client.undo_import(run_name)
    assert import_log(server, wrong, run_name)["points_added"] == 60
    with pytest.raises(outfeed.FailedPreconditionError, match="imported again"):
        client.undelete(undone)


def test_undoing_an_import_takes_its_config_along(server, client, run_name, tmp_path):
    with open_run(server, run_name, config={"lr": 1}) as run:
        log_losses(run, [3])
    for name, text in {"metrics/acc": "1769860800000 0.5 1\n", "params/depth": "3", "meta.yaml": ""}.items():
        (path := tmp_path / "mlflow" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    account = import_log(server, tmp_path / "mlflow", run_name)
    assert set(client.run(run_name).config) == {"lr", "depth"}
    undo(account)
    assert client.run(run_name).config == {"lr": 1}


def test_undoing_the_import_that_made_a_run_leaves_none(server, client, run_name, tmp_path):
    path = save(tmp_path / "log.csv", [(1, 0, 1), (1, 1, 2)], "step,rank,loss")
    account = import_log(server, path, run_name, "--split-by", "rank")
    assert import_log(server, path, run_name, "--split-by", "rank")["undo"] is None
    undo(account)
    assert client.runs(pattern=f"{run_name}*") == []


def test_the_names_of_an_undone_import_do_not_count_against_the_limit(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"limits": {"max_series_per_run": 3}}))
    with Server(tmp_path, "--config", tmp_path / "config.json") as server:
        import_log(server, save(tmp_path / "first.csv", [(1, 1)]), "a/b")
        undo(import_log(server, save(tmp_path / "wrong.csv", [(1, 1, 1)], "step,x,y"), "a/b"))
        import_log(server, save(tmp_path / "right.csv", [(1, 1, 1)], "step,p,q"), "a/b")
        assert list(points(server, "a/b")) == ["loss", "p", "q"]


def test_a_rewritten_log_is_as_a_fresh_import_and_each_import_can_be_undone(server, client, run_name, tmp_path):
    chance, path = random.Random(0), tmp_path / "log.csv"
    rows = [[step, chance.randrange(3), chance.randrange(3)] for step in range(8)]
    history = []
    for change in ["none", "edit", "cut off", "restart", "drop a column", "grow", "edit", "restart"]:
        place = chance.randrange(1, len(rows))
        if change == "edit":
            rows[place][1] += 0.5
        if change in ("cut off", "restart"):
            del rows[place:]
        if change in ("grow", "restart"):
            rows += [[step, chance.randrange(3), 5] for step in range(len(rows), len(rows) + 5)]
        width = 2 if change == "drop a column" else 3
        save(path, [row[:width] for row in rows], ",".join(["step", "loss", "lr"][:width]))
        history.append((exact_points(server, run_name) if history else None, import_log(server, path, run_name)))
        fresh = imported(server, path)
        assert points(server, run_name) == fresh, change
        assert client.average(run_name, last=1)["loss"] == fresh["loss"][-1][1]
    assert import_log(server, path, run_name)["undo"] is None
    for before, account in history[:0:-1]:
        undo(account)
        assert exact_points(server, run_name) == before


def test_points_from_elsewhere_and_from_before_a_rotation_stay(server, run_name, tmp_path):
    with open_run(server, run_name) as run:
        log_losses(run, [9], first_step=3)
    path = tmp_path / "log.csv"
    import_log(server, save(tmp_path / "other.csv", [(1, 1), (3, 8)]), run_name)
    import_log(server, save(path, [(0, 1, 1), (2, 1, ""), (3, 1, ""), (4, 1, "")], "step,loss,acc"), run_name)
    import_log(server, path, run_name, "--prefix", "copy/")
    account = import_log(server, save(path, [(3, 2)]), run_name)
    assert (account["points_superseded"], account["points_added"]) == (2, 1)
    assert import_log(server, save(path, [(0, 7)], "step,another"), run_name)["points_superseded"] == 0
    assert points(server, run_name) == {
        "loss": [(0, 1), (1, 1), (2, 1), (3, 9), (3, 8), (3, 2)],
        "acc": [(0, 1)],
        "copy/loss": [(0, 1), (2, 1), (3, 1), (4, 1)],
        "copy/acc": [(0, 1)],
        "another": [(0, 7)],
    }


def test_importing_again_by_a_better_step_column_leaves_no_old_steps(server, run_name, tmp_path):
    path = save(tmp_path / "log.csv", [(1, 100, 5), (2, 200, 4)], "step,tokens,loss")
    import_log(server, path, run_name)
    import_log(server, path, run_name, "--step-column", "tokens")
    assert points(server, run_name) == {"loss": [(100, 5), (200, 4)], "step": [(100, 1), (200, 2)]}


def test_a_log_that_has_moved_is_known_by_its_first_row_and_an_old_copy_takes_nothing(server, run_name, tmp_path):
    def add(name, *values):
        rows = [(step, 1_769_860_800 + step, value) for step, value in enumerate(values)]
        import_log(server, save(tmp_path / name, rows, "step,timestamp,loss"), run_name)
        return [value for _, value in points(server, run_name)["loss"]]

    assert add("first.csv", 1, 1, 1) == [1, 1, 1]
    assert add("old copy.csv", 1, 1) == [1, 1, 1]
    assert add("moved.csv", 1, 2) == [1, 2]


def test_following_takes_back_what_the_log_drops_and_says_how_to_get_it_again(server, run_name, tmp_path):
    def expect(*values):
        expected = {"loss": list(enumerate(values))}
        wait_until(lambda: stored(server, run_name) and points(server, run_name) == expected, expected)

    path = save(tmp_path / "log.csv", enumerate([1, 1, 1]))
    with importing(server, path, run_name, "--follow") as process:
        expect(1, 1, 1)
        assert "still running" in cli(server, "unimport", run_name, status=1).stderr
        save(path, enumerate([1, 2]))
        expect(1, 2)
        process.terminate()
        output, notices = process.communicate(timeout=120)
    cli(None, *shlex.split(notices.partition("run: outfeed ")[2].splitlines()[0]))
    expect(1, 1, 1)
    undo(json.loads(output))
    assert stored(server, run_name) == 0
