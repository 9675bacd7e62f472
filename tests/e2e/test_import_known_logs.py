"""Other tools' logs give their right points, or are refused with advice that works."""

import json
import re
import shutil
from pathlib import Path

import pytest

import outfeed
from tests.support.harness import cli, wait_until
from tests.support.importing import histories, import_log, imported, importing, points, skipped, stored

CASES = Path(__file__).parent / "testdata" / "imports"
NEW_YEAR = 1_767_225_600_000  # 2026-01-01 UTC, in milliseconds.

READ = {
    "no_last_newline.csv": {"loss": [(1, 0.91234), (2, 0.75123), (3, 0.62345), (4, 0.5)]},
    "detectron2.jsonl": {"total_loss": [(19, 2.5), (39, 1.9), (59, 1.4)]},
    "stable_baselines.csv": {"rollout/ep_rew_mean": [(2048, -90.5), (4096, -40.5)], "eval/mean_reward": [(3000, -70)]},
    "mmengine.json": {
        "loss": [(100, 1.5), (200, 1.1)],
        "time": [(100, 0.2), (200, 0.2)],
        "accuracy/top1": [(100, 40.5), (200, 60.5)],
        "val/time": [(100, 0.9), (200, 0.9)],
    },
    "mlflow/loss": {"loss": [(0, 0.9), (1, 0.7), (2, 0.6)]},
}


@pytest.mark.parametrize("name", READ)
def test_a_tools_log_is_read_whole_at_its_steps(server, run_name, name):
    account = import_log(server, CASES / name, run_name)
    assert (points(server, run_name), skipped(account)) == (READ[name], {})
    assert not [note for note in account["notes"] if "numbered" in note]


def test_two_runs_in_one_file_are_a_restart(server, run_name):
    account = import_log(server, CASES / "two_runs.log.json", run_name)
    assert points(server, run_name) == {"train/loss": [(10, 2.1), (20, 1.6)]}
    assert skipped(account) == {"values that a restart supersedes": 4}
    assert len(imported(server, CASES / "two_runs.log.json", "--repeats", "keep")["train/loss"]) == 6


@pytest.mark.parametrize("line", ["step {} | loss {}", "iter:{} loss:{}", "[INFO] Step {}/20, loss={}"])
def test_printed_output_is_read(server, run_name, line):
    text = f"Loading 3 shards, lr = 0.1\n{line.format(10, 2.31)}\nSaved at step 10\n{line.format(20, 1.5)}\n"
    account = import_log(server, "-", run_name, input=text)
    assert points(server, run_name) == {"loss": [(10, 2.31), (20, 1.5)]}
    assert (account["format"], sum(skipped(account).values())) == ("printed output", 2)


@pytest.mark.parametrize(
    "text",
    [
        "a\n5\n",
        '{"a": 5}\n',
        "epoch,a\n0.5,5\n",
        "{'a': 5, 'epoch': 0.5}\n",
        "2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([5]); eval_time: 12s\n",
    ],
)
def test_the_account_says_where_rows_are_merely_numbered(server, run_name, text):
    assert "numbered from 1" in " ".join(import_log(server, "-", run_name, input=text)["notes"])
    assert [(1, 5)] in points(server, run_name).values()


THOUSANDS = {"tokens": [(1000, 4096), (2000, 8192)]}
# A log, the advice that its user would follow, and what then comes of it.
ADVISED = {
    "shift_jis.csv": (None, "--encoding .*?(shift_jis)", {"損失": [(1, 0.9), (2, 0.5)]}),
    "thousands.csv": (None, "--decimal-mark (point)", THOUSANDS),
    "German": ("step;tokens\n1.000;4.096\n2.000;8.192\n", "--decimal-mark (comma)", THOUSANDS),
    "German tabs": ("step\ttokens\n1.000\t4.096\n2.000\t8.192\n", "--decimal-mark (comma)", THOUSANDS),
    "French": ("step;tokens\n1 000;4\u202f096\n2 000;8\u00a0192,0\n", "--decimal-mark (comma)", THOUSANDS),
    "Swiss": ("step;tokens\n1000;4'096\n2000;8'192\n", "--decimal-mark (point)", THOUSANDS),
    "JSON": ('{"step": "1,500", "a": 0.5}\n', "--decimal-mark (point)", {"a": [(1500, 0.5)]}),
    "among decimals": ('step,a\n1,0.5\n2,"1,234"\n', "--decimal-mark (point)", {"a": [(1, 0.5), (2, 1234)]}),
    "printed": ("step 1,000 | tokens 1,234,567\n", "--decimal-mark (point)", {"tokens": [(1000, 1234567)]}),
    "another word": ("tick: 3, a: 0.5\ntick: 4, a: 2\n", "--step-column()", {"a": [(3, 0.5), (4, 2)]}),
    "no steps": ("a: 0.5\na: 2\n", "--format (printed)", {"a": [(1, 0.5), (2, 2)]}),
    "no marks": (
        "Starting to train now\nround 3 a 0.5\nround 4 a 2\n",
        "--format (printed)",
        {"a": [(3, 0.5), (4, 2)]},
    ),
    "folds": (
        "fold,epoch,a\n0,0,1\n0,1,2\n1,0,3\n1,1,4\n",
        '--split-by "(fold)"',
        {"0/a": [(0, 1), (1, 2)], "1/a": [(0, 3), (1, 4)]},
    ),
    "a sweep": (
        "step,decay,a\n0,0.1,1\n1,0.1,2\n0,0.5,3\n1,0.5,4\n",
        '--split-by "(decay)"',
        {"0.1/a": [(0, 1), (1, 2)], "0.5/a": [(0, 3), (1, 4)]},
    ),
    "a long sweep": (
        "width,step,name,value\n64,0,a,1\n64,0,b,1\n64,1,a,2\n64,1,b,2\n96,0,a,3\n96,0,b,3\n96,1,a,4\n",
        '--split-by "(width)"',
        {"64/a": [(0, 1), (1, 2)], "64/b": [(0, 1), (1, 2)], "96/a": [(0, 3), (1, 4)], "96/b": [(0, 3)]},
    ),
    "side by side": ("step,opt,a\n1,adam,1\n1,sgd,2\n", '--split-by "(opt)"', {"adam/a": [(1, 1)], "sgd/a": [(1, 2)]}),
    "resumed": ("step,a\n10,1\n30,1\n15,2\n25,2\n", "--repeats (restart)", {"a": [(10, 1), (15, 2), (25, 2)]}),
    "joined": ("step,a\n3,1\n4,1\n1,2\n2,2\n", "--repeats (keep) if", {"a": [(1, 2), (2, 2), (3, 1), (4, 1)]}),
}


@pytest.mark.parametrize("case", ADVISED)
def test_what_is_ambiguous_is_refused_with_advice_that_works(server, run_name, tmp_path, case):
    text, advice, expected = ADVISED[case]
    path = tmp_path / "log"
    path.write_bytes(text.encode() if text else (CASES / case).read_bytes())
    error = cli(server, "import", path, "--run", run_name, status=1).stderr
    given = re.search(advice, error)
    assert given and "Nothing was imported" in error, error
    import_log(server, path, run_name, given[0].split()[0], given[1] or "tick")
    assert points(server, run_name) == expected


def test_skipping_damage_is_advised_only_where_something_would_be_left(server, run_name):
    error = cli(server, "import", "-", "--run", run_name, input="step,a\nfirst,1\n", status=1).stderr
    assert '"step" is "first"' in error and "--skip-damaged" not in error


def test_a_git_lfs_pointer_is_named_wherever_a_file_is_read(server, run_name, tmp_path):
    [pointer] = (CASES / "lfs").iterdir()
    (tmp_path / "probs").write_text("0.5,0.5\n")
    decoding = ["--local", "--kind", "probs", "--blank", -1]
    commands = [
        ["import", CASES / "lfs", "--run", run_name],
        ["import", "-", "--run", run_name, "--skip-damaged"],
        ["decode", pointer, *decoding],
        ["decode", "probs", *decoding, "--vocabulary", pointer],
        ["decode", "probs", *decoding, "--alphabet", "a", "--lexicon", pointer],
        ["decode", "probs", *decoding, "--alphabet", "a", "--language-model", pointer],
        ["score", "probs", *decoding, "--alphabet", "a", "--text-file", pointer],
    ]
    for command in commands:
        error = cli(server, *command, input=pointer.read_text(), status=1, cwd=tmp_path).stderr
        assert "this is a Git LFS pointer; fetch the file with `git lfs pull`" in error, command


@pytest.mark.parametrize(
    ("header", "cells", "others"),
    [
        ("date", "46023.5", []),
        ("Timestamp", "46023.5", []),
        ("time,date", "0.25,46023.5", ["time"]),
        ("date,time", "2026-01-01,12:00:00", []),
    ],
)
def test_a_spreadsheets_date_is_the_time(server, run_name, header, cells, others):
    import_log(server, "-", run_name, input=f"step,a,{header}\n1,2,{cells}\n")
    found = histories(server, run_name)
    assert (sorted(found), found["a"].times.tolist()) == (["a", *others], [NEW_YEAR + 12 * 3_600_000])


def test_a_number_under_date_that_is_none_is_skipped(server, run_name):
    assert list(skipped(import_log(server, "-", run_name, input="step,a,date\n1,2,7\n")).values()) == [1]
    assert points(server, run_name) == {"a": [(1, 2)]}


def mlflow_run(folder, files, stage="active"):
    for name, text in {"meta.yaml": f"lifecycle_stage: {stage}\n", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_an_mlruns_folder_brings_its_runs_and_parameters(server, run_name, tmp_path):
    store, loss = tmp_path / "mlruns", (CASES / "mlflow/loss").read_text()
    parameters = {"lr": "1e-05", "amp": "True", "seed": "None", "version": "1.10", "net/name": 'a"é'}
    first = mlflow_run(
        store / "1" / ("a" * 32),
        {
            "tags/mlflow.runName": "fox",
            "metrics/train/loss": loss,
            "metrics/epoch": f"{NEW_YEAR} 3.0 7 data 1a2b3c4d\n",
            **{f"params/{key}": value for key, value in parameters.items()},
        },
    )
    mlflow_run(store / "1" / ("b" * 32), {"tags/mlflow.runName": "fox", "params/lr": "2"})
    mlflow_run(store / "1" / ("c" * 32), {"metrics/loss": loss}, stage="deleted")
    mlflow_run(store / ".trash" / "2" / ("d" * 32), {"metrics/loss": loss})
    mlflow_run(store / "1" / "models" / "m-1", {"metrics/loss": loss})
    names = [f"{run_name}/fox-aaaaaaaa", f"{run_name}/fox-bbbbbbbb"]
    for path, added in ((store, 4), (store / "1", 0)):
        lines = cli(server, "import", path, "--run", run_name, "--json").stdout.splitlines()
        assert [(a["run"], a["points_added"]) for a in map(json.loads, lines)] == [(names[0], added), (names[1], 0)]

    expected = {"train/loss": READ["mlflow/loss"]["loss"], "epoch": [(7, 3)]}
    assert points(server, names[0]) == imported(server, first) == expected
    assert histories(server, names[0])["train/loss"].times.tolist() == [NEW_YEAR + 1000 * i for i in range(3)]
    assert list(imported(server, first / "metrics/train/loss")) == ["train/loss"]
    with outfeed.Client(server.address) as client:
        assert [client.run(name).config for name in names] == [
            {"lr": 1e-5, "amp": True, "seed": None, "version": "1.10", "net/name": 'a"é'},
            {"lr": 2},
        ]

    shutil.copy(next((CASES / "lfs").iterdir()), first / "metrics/epoch")
    result = cli(server, "import", store, "--run", run_name, status=1)
    assert "metrics/epoch: this is a Git LFS pointer" in result.stderr and names[1] in result.stdout


def test_an_mlflow_run_can_be_followed(server, run_name, tmp_path):
    run = mlflow_run(tmp_path / "1" / "run", {"metrics/a": f"{NEW_YEAR} 1 0\n{NEW_YEAR} 2 1"})
    assert str(run) in cli(server, "import", tmp_path / "1", "--run", run_name, "--follow", status=2).stderr
    with importing(server, run, run_name, "--follow") as process:
        wait_until(lambda: stored(server, run_name) == 1, "the whole line")
        with (run / "metrics/a").open("a") as file:
            file.write("0\n")
        process.terminate()
        assert process.wait(60) == 0
    assert points(server, run_name) == {"a": [(0, 1), (10, 2)]}
