"""`outfeed decode`, `align`, `score` and `models`, and with them the C++ client."""

import dataclasses
import gzip
import json
import math

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

from tests.e2e.decoding import AB_OR_BB, ARPA, LOGITS, collapse, one_hot, peaky, server_with_models
from tests.support.harness import cli

AS_LOGITS = ("--kind", "logits", "--blank", 0)
AS_PROBS = ("--kind", "probs", "--blank", -1)


@pytest.fixture(params=["server", "local"])
def run(request, server):
    """Runs a command against a server, or with --local."""
    if request.param == "server":
        return lambda *arguments, **options: cli(server, *arguments, **options)
    return lambda *arguments, **options: cli(None, *arguments, "--local", **options)


@pytest.fixture
def saved(tmp_path):
    def save(array):
        np.save(tmp_path / "emissions.npy", array)
        return tmp_path / "emissions.npy"

    return save


def as_json(hypotheses):
    return [dataclasses.asdict(hypothesis) for hypothesis in hypotheses]


def cells(result):
    return [line.split() for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "greedy"},
        {"method": "tensorflow", "beam_width": 3, "top_paths": 2},
        {"top_paths": 9, "token_min_log_prob": -1.5},
        {"top_paths": 9, "beam_threshold": 0.2},
        {"top_paths": 9, "blank_skip_prob": 0.5},
        {"top_paths": 9, "settle_frames": 2},
        {"vocabulary_style": "word_piece"},
    ],
    ids=str,
)
def test_options_mean_what_they_do_in_python(run, client, saved, settings):
    logits = peaky(40, 5) / 4
    options = [word for name, value in settings.items() for word in ("--" + name.replace("_", "-"), value)]
    printed = run("decode", saved(logits), *AS_LOGITS, "--alphabet=-aé|😀", *options, "--json").stdout
    assert json.loads(printed) == as_json(client.decode(logits, **LOGITS, vocabulary="-aé|😀", **settings))


def test_hotwords_and_rescoring(run, client, saved):
    logits = peaky(20, 3) / 8
    options = ["--hotword", "a==3", "--hotword", "aa=-1", "--rescore", "--top-paths", 3, "--json"]
    expected = client.decode(
        logits, **LOGITS, vocabulary="_a=", hotwords={"a=": 3, "aa": -1}, rescore=True, top_paths=3
    )
    assert json.loads(run("decode", saved(logits), *AS_LOGITS, "--alphabet", "_a=", *options).stdout) == as_json(
        expected
    )


def test_people_get_tables_with_times_and_no_control_characters(run, saved):
    path = saved(one_hot([3, 0, 0, 1, 2], 4))
    result = run("decode", path, *AS_PROBS, "--alphabet", "a \x1b", "--words", "--frame-duration", "20ms")
    assert cells(result)[1] == ["0", "0", "a", "\\x1b"]
    assert cells(result)[4:] == [["a", "1", "3", "0.02", "0.06", "1"], ["\\x1b", "4", "5", "0.08", "0.1", "1"]]
    assert cells(run("decode", path, *AS_PROBS))[1] == ["0", "0", "0", "1", "2"]


def write_npy(path, array, version=None):
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, version)


WRITERS = {
    **{
        f"npy {np.dtype(dtype).str}": lambda path, x, dtype=dtype: write_npy(path, x.astype(dtype))
        for dtype in ("<f2", ">f2", ">f4", ">f8", np.longdouble, ml_dtypes.bfloat16)
    },
    "npy Fortran": lambda path, x: write_npy(path, np.asfortranarray(x)),
    "npy 2.0": lambda path, x: write_npy(path, x, (2, 0)),
    "npy 3.0": lambda path, x: write_npy(path, x, (3, 0)),
    "savetxt": lambda path, x: np.savetxt(path, x, header="emissions of run 7"),
    "pandas": lambda path, x: pd.DataFrame(x).to_csv(path),
    "pandas without index": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "pandas, European": lambda path, x: pd.DataFrame(x, columns=[" ", ",", '"', "1"]).to_csv(
        path, sep=";", decimal=",", index=False, encoding="utf-16"
    ),
    "json": lambda path, x: path.write_text(json.dumps({"logits": x.tolist()}, indent=1)),
    "json, gzipped": lambda path, x: path.write_bytes(gzip.compress(json.dumps(x.tolist()).encode())),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_files_of_real_writers_give_the_same_result(client, tmp_path, writer):
    logits = np.round(peaky(12, 4).astype(np.float64)) / 4  # Exact in every dtype.
    logits[3, 2] = -np.inf
    WRITERS[writer](tmp_path / "file", logits)
    (best,) = json.loads(cli(None, "decode", tmp_path / "file", "--local", *AS_LOGITS, "--json").stdout)
    (expected,) = client.decode(logits, **LOGITS)
    assert (best["labels"], best["log_prob"]) == (expected.labels, pytest.approx(expected.log_prob, abs=1e-5))


def test_emissions_may_come_through_a_pipe(run):
    assert cells(run("decode", "-", *AS_PROBS, "--alphabet", "ab", input="0;1;0;\n1;0;0;\n"))[1][-1] == "ba"


@pytest.mark.parametrize("time_major", [False, True])
def test_a_bad_row_fails_alone(run, client, saved, time_major):
    batch = peaky(4, 9, 5)
    batch[1, 2, 3] = batch[2] = np.nan
    path = saved(np.asfortranarray(batch.swapaxes(0, 1) if time_major else batch))
    options = ["--lengths", "4,9,9,7", "--mask", "1,1,0,1", *AS_LOGITS, *(["--time-major"] if time_major else [])]
    result = run("decode", path, *options, "--json", status=1)
    expected = client.decode_batch(batch, lengths=[4, 9, 9, 7], mask=[1, 1, 0, 1], **LOGITS)
    assert json.loads(result.stdout) == [
        {"padding": row.padding, "error": row.error, "hypotheses": as_json(row)} for row in expected
    ]
    assert "row 1: " in result.stderr and "1 of 4 rows failed" in result.stderr
    assert [line[0] for line in cells(run("decode", path, *options, status=1))] == ["Row", "0", "1", "3"]


def test_streaming_ends_with_the_one_shot_result(run, saved):
    arguments = ["decode", saved(peaky(25, 4)), *AS_LOGITS, "--alphabet", "_abc", "--beam-width", 2]
    *partials, final = map(json.loads, run(*arguments, "--stream", 10, "--json").stdout.splitlines())
    assert [partial["frames"] for partial in partials] == [10, 20, 25]
    assert final["hypotheses"] == json.loads(run(*arguments, "--json").stdout)
    stable, whole = partials[-1]["stable_text"], partials[-1]["hypotheses"][0]["text"]
    assert cells(run(*arguments, "--stream", 10))[2] == ["25", f"{stable}[{whole.removeprefix(stable)}]"]


@pytest.mark.parametrize("shape", [(4200, 4096), (3, 1400, 4096), (1, 4200, 4096)], ids=str)
def test_emissions_larger_than_a_message_are_split(server, saved, shape):
    logits = peaky(*shape)
    printed = json.loads(cli(server, "decode", saved(logits), *AS_LOGITS, "--method", "greedy", "--json").stdout)
    found = [row["hypotheses"] for row in printed] if len(shape) == 3 else [printed]
    assert [best["labels"] for (best,) in found] == [collapse(row, 0) for row in np.atleast_2d(logits.argmax(axis=-1))]


def test_align_and_score_take_text_or_labels(run, saved, tmp_path):
    arguments = [saved([[[0.1, 0.1, 0.8], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]]]), *AS_PROBS, "--alphabet", "ab"]
    (tmp_path / "truth.txt").write_bytes(b"\xef\xbb\xbfab\r\n")
    for transcript in (["--text", "ab"], ["--labels", "0,1"], ["--text-file", tmp_path / "truth.txt"]):
        assert cells(run("align", *arguments, *transcript))[1:] == [
            ["0", "a", "1", "2", "0.8"],
            ["1", "b", "2", "3", "0.8"],
        ]
    assert cells(run("align", *arguments, "--text", "ab", "--words"))[1] == ["ab", "1", "3", "0.8"]
    alignment = json.loads(run("align", *arguments, "--text", "ab", "--json").stdout)
    assert alignment["log_prob"] == pytest.approx(math.log(0.8**3))
    assert float(run("score", *arguments, "--labels", "").stdout) == pytest.approx(math.log(0.8 * 0.1 * 0.1))
    assert json.loads(run("score", *arguments, "--text", "aaa", "--json").stdout) == {"log_prob": "-Infinity"}


def test_local_files_do_what_a_model_of_the_server_does(saved, tmp_path):
    (tmp_path / "tokens.txt").write_text("a\nb\n|\n<pad>\n")
    (tmp_path / "lm.gz").write_bytes(gzip.compress(ARPA.encode()))
    (tmp_path / "lexicon").write_text("ab\n")
    arguments = ["decode", saved(AB_OR_BB), "--json", "--top-paths", 2]
    weights = ["--lm-weight", 0.8, "--word-score", 2, "--unknown-word-score", -3]
    model = {
        "kind": "EMISSION_KIND_PROBS",
        "blank": -1,
        "vocabulary_file": "tokens.txt",
        "language_model_file": "lm.gz",
    }
    with server_with_models(tmp_path, {"name": "tiny", **model}) as server:
        remote = json.loads(cli(server, *arguments, *weights, "--model", "tiny").stdout)
        assert cells(cli(server, "models"))[1] == ["tiny", "probs", "-1", "4", "delimited", "5", "+", "1", "0"]
    assert [hypothesis["text"] for hypothesis in remote] == ["ab", "bb"]
    assert remote[0]["score"] == pytest.approx(math.log(0.4) + 0.8 * math.log(10) * (-0.1 - 1) + 2, abs=1e-5)

    def local(*more):
        return json.loads(
            cli(None, *arguments, "--local", *AS_PROBS, "--vocabulary", "tokens.txt", *more, cwd=tmp_path).stdout
        )

    assert local("--language-model", "lm.gz", *weights) == remote
    assert local("--language-model", "lm.gz", "--lexicon-from-language-model", *weights) == remote
    assert [hypothesis["text"] for hypothesis in local("--lexicon", "lexicon")] == ["ab"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["decode", "--blank", 0], 2, "--kind"),
        (["decode", "--kind", "probs"], 2, "--blank"),
        (["decode", *AS_PROBS, "--hotword", "a"], 2, "TEXT=WEIGHT"),
        (["decode", *AS_PROBS, "--lexicon", "words"], 2, "lexicon"),
        (["align", *AS_PROBS], 2, "--text"),
        (["decode", "--kind", "probs", "--blank", 2], 1, "blank is 2"),
        (["decode", "--kind", "probs", "--blank", 2, "--stream", 1], 1, "blank is 2"),
        (["decode", *AS_PROBS, "--lengths", 1], 1, "[rows, frames, classes]"),
        (["decode", *AS_PROBS, "--vocabulary", "absent.json"], 1, "absent.json"),
        (["align", *AS_PROBS, "--labels", "0,0"], 1, "frames"),
    ],
    ids=str,
)
def test_mistakes_are_named(run, saved, arguments, status, cause):
    result = run(arguments[0], saved([[0.5, 0.5]]), *arguments[1:], status=status)
    assert cause in result.stderr and not result.stdout
