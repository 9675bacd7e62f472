"""Every text format that Outfeed reads, saved again as people do, gives what the clean file gives."""

import json
import math
import re

import pytest

from tests.e2e.decoding import AB_OR_BB, ARPA
from tests.e2e.resaving import decimal_commas, json_variants, table_variants, text_variants
from tests.support.harness import Server, cli
from tests.support.importing import import_log

WIDE = "epoch,lr é,step,loss,val\n0,0.001,9,0.51,\n0,,19,nan,0.75\n1,0.0005,1300,-inf,0.625\n"
LONG = (
    "name,step,value,rank,attempt,count,epoch,time_ms\né,1,0.25,0,a,3,,1769860800000\né,2,inf,1,a,0,4,1769860801000\n"
)
ROWS = [{"step": 1, "é": 0.25, "val": {"loss": math.nan}}, {"step": 2, "é": 1e-7, "note": "x"}]
MMCV = [{"mode": "train", "epoch": epoch, "iter": 50, "loss": 0.5 / epoch} for epoch in (1, 2)]
LOSSES = "epoch: 1, step: 7, wide_loss: 0.51, deep_loss: 0.49\nepoch: 2, step: 7, wide_loss: nan, deep_loss: 0.25\n"
PRINTED = "step 7 | loss 0.51\nstep 9 | loss nan\n"
EVALUATIONS = "2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([0.8012, 0.5]); eval_time: 12s\n" * 2


def edited(text, *changes):
    return text_variants(text) | {f"edit {i}": change(text).encode() for i, change in enumerate(changes)}


LOGS = {
    "wide": (table_variants(WIDE, ["epoch", "step"]), 7),
    "long": (table_variants(LONG, LONG.split("\n")[0].split(",")), 2),
    "jsonl": (json_variants(ROWS) | {"array": json.dumps(ROWS).encode()}, 3),
    "mmcv": (json_variants([{"seed": 1}, *MMCV]), 2),
    "trainer state": (json_variants([{"global_step": 2, "log_history": ROWS, "max_steps": 9}]), 3),
    "losses": (
        edited(LOSSES, decimal_commas, lambda t: t.replace(" ", ""), lambda t: "Log\n" + t.replace("step", "Step")),
        4,
    ),
    "printed": (edited(PRINTED, decimal_commas, lambda t: "Log\n" + t.replace("step", "Step")), 2),
    "evaluations": (edited(EVALUATIONS, decimal_commas, str.upper, lambda t: t.replace("time: ", "time")), 6),
}


@pytest.mark.parametrize("kind", LOGS)
def test_logs(server, run_name, tmp_path, kind):
    """The run compares for the test: a variant has all of its points, and no other."""
    variants, count = LOGS[kind]
    for way, content in {"first": variants["BOM"][3:], **variants}.items():
        (tmp_path / "log").write_bytes(content)
        account = import_log(server, tmp_path / "log", run_name)
        assert (account["points_added"], account["points_held"]) == ((count, 0) if way == "first" else (0, count)), way


FRAMES = [[0.375, 0.5, 0.0625, 0.0625], [0.125, 0.125, 0.25, 0.5], [0.25, 0.5, 0.125, 0.125]]
TABLE = "a,b,space,blank\n" + "".join(",".join(map(str, frame)) + "\n" for frame in FRAMES)
LEXICON = "ab a b |\nba b a |\n"

# The option that takes the file, or none for the emissions.
DECODING = {
    "emissions.csv": (None, table_variants(TABLE)),
    "emissions.json": (None, json_variants([{"id": "é", "emissions": FRAMES}])),
    "emissions.jsonl": (None, json_variants(FRAMES)),
    "VOCAB.JSON": ("--vocabulary", json_variants([{"é": 0, "b": 1, "|": 2, "_": 3}])),
    "tokens.txt": ("--vocabulary", text_variants("é\nb\n \n")),
    "pieces.vocab": ("--vocabulary", edited("é\t0\nb\t-1.5\n▁\t-2.25\n", decimal_commas)),
    "lexicon.txt": (
        "--lexicon",
        edited(
            LEXICON,
            lambda t: t.replace(" ", "\u00a0"),
            lambda t: t.replace(" ", "\t"),
            lambda t: re.sub(r"(?m)^(\w+) (.*)", r'"\1","\2"', t),
            lambda t: re.sub(r"(?m)^(\w+) ", r"\1;", t),
        ),
    ),
    "model.arpa": (
        "--language-model",
        edited(
            ARPA, decimal_commas, lambda t: t.replace("\t", "  "), lambda t: "By hand\n" + t.replace("data", "DATA")
        ),
    ),
}


@pytest.mark.parametrize("name", DECODING)
def test_files_for_decoding(tmp_path, name):
    option, variants = DECODING[name]
    (tmp_path / "frames.json").write_text(json.dumps(AB_OR_BB if option == "--language-model" else FRAMES))
    alphabet = [] if option == "--vocabulary" else ["--alphabet", "ab "]

    def decode(*files):
        settings = ["--local", "--json", "--kind", "probs", "--blank", -1, "--top-paths", 3]
        return cli(None, "decode", *files, *alphabet, *settings, cwd=tmp_path).stdout

    def decode_with(content):
        (tmp_path / name).write_bytes(content)
        return decode("frames.json", option, name) if option else decode(name)

    expected = decode_with(variants["BOM"][3:])
    assert (expected == decode("frames.json")) == (option is None), "the file must bear on the result"
    for way, content in variants.items():
        assert decode_with(content) == expected, way


def test_columns_that_were_reordered_are_refused(tmp_path):
    (tmp_path / "frames.csv").write_text(TABLE.replace("a,b,", "b,a,"))
    command = ["decode", "frames.csv", "--local", "--kind", "probs", "--blank", -1, "--alphabet"]
    assert 'class 0 is headed "b", but its token is "a"' in cli(None, *command, "ab ", status=1, cwd=tmp_path).stderr
    assert cli(None, *command, "ba ", "--json", cwd=tmp_path).stdout


def test_the_servers_config(tmp_path):
    model = {"name": "é", "blank": 2, "vocabulary": ["a", "b", "_"], "pruning": {"beam_threshold": 10.5}}
    variants = json_variants([{"models": [model]}])
    results = []
    for way in ("escaped", "BOM", "UTF-16", "comment", "comma at the end", "numbers as text"):
        (tmp_path / "config.json").write_bytes(variants[way])
        with Server(tmp_path, "--config", tmp_path / "config.json") as server:
            results.append(cli(server, "models", "--json").stdout)
    assert "é" in results[0] and set(results) == {results[0]}

    (tmp_path / "config.json").write_text('{\n"models": [\n{"name" "a"}]}')
    with pytest.raises(AssertionError, match=r"config\.json:3: "):
        Server(tmp_path, "--config", tmp_path / "config.json").start()
