"""`outfeed import` on each text format, and on files that it must refuse."""

import gzip
import json
import os

import pytest

import outfeed
from tests.support.harness import cli
from tests.support.importing import histories, import_log, imported, points, skipped
from tests.support.jobs import no_server

INF = float("inf")
NOON = 1_769_860_800_000  # 2026-01-31 12:00 UTC, in milliseconds.


def lines(*objects):
    return "".join(json.dumps(item) + "\n" for item in objects)


READ = {
    "step before epoch": ("epoch,loss,step\n0,0.5,9\n0,,19\n1,0.25,29\n", {"loss": [(9, 0.5), (29, 0.25)]}),
    "epoch": (
        "epoch,loss,val_loss\r\n0,0.5,NA\r\n1,nan,-inf\r\n",
        {"loss": [(0, 0.5), (1, "nan")], "val_loss": [(1, -INF)]},
    ),
    "row number": ("loss,acc\n0.5,0\n0.25,1\n", {"loss": [(1, 0.5), (2, 0.25)], "acc": [(1, 0), (2, 1)]}),
    "one column": ("My losses\nloss\n0.5\n0.25\n", {"loss": [(1, 0.5), (2, 0.25)]}),
    "long": ("Step,Metric,Value\n1,a,0.5\n1,NA,2\n2,a,Infinity\n", {"a": [(1, 0.5), (2, INF)], "NA": [(1, 2)]}),
    "tbparse": ("run,tag,step,value\ntrain,a,1,2\n.,a,1,3\n", {"train/a": [(1, 2)], "a": [(1, 3)]}),
    "numpy": (
        "# step loss\n1.000000e+00 5.000000e-01\n# half way\n2.000000e+00 2.5e-01\n",
        {"loss": [(1, 0.5), (2, 0.25)]},
    ),
    "pandas": (",step,loss\n0,5.0,0.5\n1,6.0,0.25\n", {"loss": [(5, 0.5), (6, 0.25)]}),
    "joined": ("step,a\n1,2\nstep,b,a\n2,3,4\n", {"a": [(1, 2), (2, 4)], "b": [(2, 3)]}),
    "joined with marks": ("\ufeffepoch,step,a\n0,1,2\n\ufeffepoch,step,a\n1,2,3\n", {"a": [(1, 2), (2, 3)]}),
    "zero bytes": ("\0\0\0\0\0step,a\n1,2\n\0\0\0", {"a": [(1, 2)]}),
    "titled JSON": ('Run 7\n{"step": 1, "a": 2}\n', {"a": [(1, 2)]}),
    "phases apart": ("step,phase,a,b\n1,train,1,\n1,val,,2\n", {"a": [(1, 1)], "b": [(1, 2)]}),
    "totals": ("timestamp,step,a\n1769860800,1,2\nTotal,1,2\n", {"a": [(1, 2)]}),
    "classes": ("step,0,1\n7,0.5,0.25\n", {"0": [(7, 0.5)], "1": [(7, 0.25)]}),
    "hashes": ("step,commit,a\n1,3fa9,1\n2,1234,2\n3,beef,3\n", {"a": [(1, 1), (2, 2), (3, 3)]}),
    "durations": ("step,time,count,rank\n1,0.5,8,3\n", {"time": [(1, 0.5)], "count": [(1, 8)], "rank": [(1, 3)]}),
    "64 bits": ("step,a\n9223372036854775807,1\n-9223372036854775808,2\n", {"a": [(-(2**63), 2), (2**63 - 1, 1)]}),
    "nested": (
        lines(
            {"lr": 0.1},
            {"step": 1, "loss": float("nan"), "val": {"acc": 0.5, "é😀": -INF}, "gpus": "0,1", "x": [1, {"y": "]"}]},
        ),
        {"loss": [(1, "nan")], "val/acc": [(1, 0.5)], "val/é😀": [(1, -INF)]},
    ),
    "array": (json.dumps([{"epoch": 3, "a": 1}, {"epoch": 4, "a": None}], indent=1), {"a": [(3, 1)]}),
    "mmcv by epoch": (
        lines(
            {"env_info": "sys.platform: linux", "seed": 7},
            *({"mode": "train", "epoch": 1, "iter": i, "loss": i, "time": 0.5} for i in (50, 100)),
            {"mode": "val", "epoch": 1, "iter": 625, "bbox_mAP": 0.25, "bbox_mAP_copypaste": "0.25 0.5"},
            {"mode": "train", "epoch": 2, "iter": 50, "loss": 3},
        ),
        {
            "train/loss": [(50, 50), (100, 100), (150, 3)],
            "train/time": [(50, 0.5), (100, 0.5)],
            "val/bbox_mAP": [(100, 0.25)],
        },
    ),
    "mmcv by iteration": (
        lines(*({"mode": "train", "epoch": 1 + i // 120, "iter": i, "loss": 1} for i in (50, 100, 150))),
        {"train/loss": [(50, 1), (100, 1), (150, 1)]},
    ),
    "mmcv resumed": (
        lines(*({"mode": "train", "epoch": 9, "iter": i, "loss": 1} for i in (8050, 8100))),
        {"train/loss": [(8050, 1), (8100, 1)]},
    ),
    "original's output": (
        "WARNING: x\n===loss=== 1 2 0.5 0.25\nepoch: 1, step: 2, wide_loss: 0.5, deep_loss: nan\n"
        "2026-01-31 12:00:00==== EvalCallBack model.eval(): dict_values([np.float64(0.75)]); eval_time12s\n",
        {"wide_loss": [(2, 0.5)], "deep_loss": [(2, "nan")], "eval/auc": [(1, 0.75)], "eval_time": [(1, 12)]},
    ),
}


@pytest.mark.parametrize("case", READ)
def test_a_log_gives_its_points(server, tmp_path, case):
    text, expected = READ[case]
    (tmp_path / "log").write_bytes(text.encode())
    assert imported(server, tmp_path / "log") == expected


REFUSED = [
    ("step,loss\n1,0.5\n2,O.25\n3,0.1\n", 'log:3: "loss" is "O.25", which is not a number'),
    ("step,loss\n1,#DIV/0!\n2,0.5\n", 'log:2: "loss" is "#DIV/0!"'),
    ("step,loss\n1,0.5\n2,0,25\n", "log:3: the row has 3 fields, but the header has 2"),
    ("step,loss\n1,0.5\n2.5,0.25\n", 'log:3: "step" is "2.5", but must be a whole number'),
    ("step,loss\n9223372036854775808,1\n", 'log:2: "step" is "9223372036854775808"'),
    ('step,loss\n1,0.5\n2,"1,25"\n', 'log:3: "loss" is "1,25", but line 2 has "."'),
    ("step,a,a\n1,2,3\n", 'log:1: two columns are named "a"'),
    ("1,0.5\n2,0.25\n", "log:1: the table has no header"),
    ("loss,acc\nnats,%\n1,2\n", "log:2: either this line or line 1 could be the header"),
    ('step,a\n1,"2\n2,3\n', "log:2: a quote opens here and never closes"),
    ("name,step,value\n,1,2\n", "log:2: a value has no name"),
    (f"step,{'n' * 1025}\n1,2\n", "past the limit of 1024"),
    ("name,step,value,rank\na,1,2,-1\n", 'log:2: "rank" is "-1"'),
    ('{"step": 1, "a": 2}\n{"step": 2, "a"\n{"step": 3, "a": 2}\n', "log:2: this is not JSON: expected a colon"),
    ('{"step": 1, "a": 2}\n' + '{"a":' * 100 + "\n", "log:2: objects nest over 64 deep"),
    ('{\n"log_history": [\n{"step": 1, "a": 2},\n{"st', "log:4: the JSON is cut off"),
    ("epoch,Phase,a\n1,train,1\n1,val,2\n", 'log:3: only "Phase" tells this row from an earlier one'),
    ("step,rank,a\n1,0,1\n1,1,2\n", '--split-by "rank"'),
    ('{"step":{"0":1,"1":2},"a":{"0":3,"1":4}}\n', 'orient="records"'),
    ("", "log: the file is empty"),
    ("Dear diary\n", "log:1: this is no log"),
    ("\x89PNG\0\0\0\1", "log:1: this is not a text file"),
    ("PK\3\4", "log: this is a zip archive"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_damaged_or_ambiguous_log_is_refused_whole(server, run_name, tmp_path, text, message):
    (tmp_path / "log").write_bytes(text.encode())
    error = cli(server, "import", "log", "--run", run_name, status=1, cwd=tmp_path).stderr
    assert message in error and "Nothing was imported" in error
    with outfeed.Client(server.address) as client:
        assert run_name not in [run.name for run in client.runs()]


def test_damage_is_skipped_on_request_and_accounted_for(server, run_name, tmp_path):
    (tmp_path / "log").write_text(
        "Title\nstep,a,b,note\n1,1,1,\x1b[2J\n2,oops,2,y\nmean,3,3\n,9,9\n4,4,4,,5\n5,5,5\n6,6"
    )
    shown = cli(server, "import", "log", "--run", run_name, "--skip-damaged", cwd=tmp_path).stdout
    assert points(server, run_name) == {"a": [(1, 1), (5, 5)], "b": [(1, 1), (2, 2), (5, 5)]}
    *report, undo = shown.splitlines()
    assert undo.startswith(f"To undo this import: outfeed unimport {run_name} ")
    assert report == [
        "Read 2 series from log (CSV).",
        f"Added 5 points to {run_name}.",
        "Skipped:",
        "  lines above the header: 1 (first at log:1)",
        '  cells under "note", which holds text: 2 (first at log:3: "\\x1b[2J")',
        '  damaged cells: 1 (first at log:4: "a" is "oops", which is not a number)',
        '  damaged rows: 2 (first at log:5: "step" is "mean", but must be a whole number of 64 bits)',
        "  rows without a step: 1 (first at log:6)",
        "  last lines that are cut off: 1 (first at log:9; if it is whole, end it with a line break)",
        "Note: log:5 is the first row with fewer fields than the header; "
        "such rows were taken to lack their last cells.",
    ]


def test_a_log_without_points_fails_and_says_what_it_had(server, run_name, tmp_path):
    (tmp_path / "log").write_text('{"loss": [0.5, 0.25]}\n')
    result = cli(server, "import", tmp_path / "log", "--run", run_name, status=1)
    assert 'cells under "loss"' in result.stdout and "holds no points" in result.stderr


def test_times_are_read_in_any_unit_and_as_utc(server, run_name, tmp_path):
    times = [
        "2026-01-31 12:00:00",
        "2026-01-31T13:00+01:00",
        "2026/01/31 12:00:00.000Z",
        NOON // 1000,
        NOON,
        NOON * 10**6,
    ]
    path = tmp_path / "log"
    path.write_text("Timestamp,a\n" + "".join(f"{time},1\n" for time in [*times, "01/02/2026"]))
    os.utime(path, (1e9, 1e9))
    account = import_log(server, path, run_name, env={**os.environ, "TZ": "America/New_York"})
    assert histories(server, run_name)["a"].times.tolist() == [NOON] * len(times) + [10**12]
    assert "01/02/2026" in account["skipped"][0]["first"]


def test_tensorboards_download_is_named_after_its_file(server, tmp_path):
    text = "Wall time,Step,Value\r\n1769860800.25,3,0.5\r\n"
    for file, name in {
        "run-train-tag-epoch_loss.csv": "train/epoch_loss",
        "run_.-tag-lr.csv": "lr",
        "acc.csv": "acc",
    }.items():
        (tmp_path / file).write_bytes(text.encode())
        assert imported(server, tmp_path / file) == {name: [(3, 0.5)]}
    assert imported(server, tmp_path / "acc.csv", "--name", "top1", "--prefix", "old/") == {"old/top1": [(3, 0.5)]}


def test_the_callbacks_own_files_come_back_at_their_global_steps(server, run_name, tmp_path):
    losses, evaluations = tmp_path / "loss.log", tmp_path / "eval.log"
    report = outfeed.LossCallback(25, 10, loss_file=losses)
    for step in range(1, 76):
        report.on_step_end(step, (1 / step, step))
    results = iter([0.75, 0.8012])
    evaluate = outfeed.EvalCallback(lambda: {"auc": next(results), "f1": 0.5}, eval_file=evaluations)
    for epoch in (1, 2):
        evaluate.on_epoch_end(epoch)

    steps = range(10, 76, 10)
    expected = {"wide_loss": [(s, 1 / s) for s in steps], "deep_loss": [(s, s) for s in steps]}
    assert "25 steps" in import_log(server, losses, run_name)["notes"][0]
    assert points(server, run_name) == expected
    assert histories(server, run_name)["wide_loss"].epochs.tolist() == [1, 1, 2, 2, 2, 3, 3]
    assert imported(server, losses, "--steps-per-epoch", 100)["deep_loss"][2] == (105, 30)
    assert (
        "loss.log:2: step 20"
        in cli(server, "import", losses, "--run", run_name, "--steps-per-epoch", 10, status=1).stderr
    )
    found = imported(server, evaluations, "--name", "auc", "--name", "f1")
    assert (found["auc"], found["f1"]) == ([(1, 0.75), (2, 0.8012)], [(1, 0.5), (2, 0.5)])


def test_a_trainer_state_gives_its_history_alone(server, run_name, tmp_path):
    history = [
        {"epoch": 0.5, "loss": 2, "step": 5},
        {"epoch": 1.0, "eval_loss": 1, "step": 10},
        {"epoch": 1.5, "loss": 1, "step": 15},
    ]
    state = {"epoch": 1.5, "global_step": 15, "log_history": history, "max_steps": 20, "callbacks": {"a": {"b": 1}}}
    for indent in (2, None):
        (tmp_path / "state").write_text(json.dumps(state, indent=indent))
        account = import_log(server, tmp_path / "state", run_name)
        assert (account["format"], skipped(account)) == ("Hugging Face trainer state", {})
        assert points(server, run_name) == {"loss": [(5, 2), (15, 1)], "eval_loss": [(10, 1)]}
    assert [h.epochs.tolist() for h in histories(server, run_name).values()] == [[0, 1], [0]]


def test_pipes_gzip_and_options(server, run_name, tmp_path):
    text = "it,step,a\n10,1,0.5\n"
    import_log(server, "-", run_name, "--step-column", "IT", "--rank", 3, input=text)
    assert points(server, run_name) == {"step": [(10, 1)], "a": [(10, 0.5)]}
    assert histories(server, run_name)["a"].ranks.tolist() == [3]
    (tmp_path / "log.gz").write_bytes(gzip.compress(text.encode()))
    assert imported(server, tmp_path / "log.gz") == {"it": [(1, 10)], "a": [(1, 0.5)]}
    refused = cli(server, "import", "-", "--run", run_name, "--step-column", "nope", input=text, status=1)
    assert 'standard input: no row has a step under "nope"' in refused.stderr


def test_rows_are_split_by_a_column_and_steps_restored_on_request(server, run_name, tmp_path):
    path = tmp_path / "log"
    path.write_text("epoch,step,phase,rank,a\n0,1,train,0,1\n0,1,val,1,2\n1,1,train,0,3\n")
    found = imported(server, path, "--split-by", "PHASE", "--steps-per-epoch", 10)
    assert (found["train/a"], found["val/a"]) == ([(1, 1), (11, 3)], [(1, 2)])
    import_log(server, path, run_name, "--split-by", "rank")
    assert histories(server, run_name)["a"].ranks.tolist() == [0, 1, 0]


def test_what_is_missing_is_named(server, tmp_path):
    (tmp_path / "log").write_text("step,a\n1,2\n")
    assert "nope: cannot open" in cli(server, "import", "nope", "--run", "a/b", status=1).stderr
    assert "has no event files" in cli(server, "import", tmp_path, "--run", "a/b", status=1).stderr
    assert "project/name" in cli(server, "import", tmp_path / "log", "--run", "plain", status=1).stderr
    with no_server() as address:
        assert address in cli(None, "--server", address, "import", tmp_path / "log", "--run", "a/b", status=1).stderr


def test_an_import_hides_nothing_and_stops_nothing(server, run_name, tmp_path):
    (tmp_path / "log").write_text("step,loss\n1,nan\n2,inf\n")
    with outfeed.Run(run_name, server=server.address) as run, outfeed.Client(server.address) as client:
        for step in range(4):
            run.log({"loss": 1.0}, step=step)
        assert run.flush()
        import_log(server, tmp_path / "log", run_name)
        assert points(server, run_name)["loss"] == [(0, 1), (1, 1), (1, "nan"), (2, 1), (2, INF), (3, 1)]
        run.log({"loss": 1.0}, step=4)
        assert run.flush() and not run.should_stop
        assert (client.run(run_name).state, len(client.attempts(run_name))) == ("running", 1)
