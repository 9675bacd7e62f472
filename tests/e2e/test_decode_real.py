"""Emissions from other projects, with the results that those projects expect."""

import json
import math
import os
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.harness import cli

FOLDER = Path(os.environ.get("OUTFEED_EXTRA_TEST_DATA", ""))

pytestmark = pytest.mark.skipif(not FOLDER.name, reason="OUTFEED_EXTRA_TEST_DATA is not set")


@pytest.fixture(scope="module")
def cases():
    lines = (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()
    return {case["name"]: case for case in map(json.loads, lines)}


def form(case):
    return {"kind": case["input_kind"], "blank": case["blank"], "vocabulary": case["vocab"]}


def decode_locally(case, emissions_file, folder, *options):
    (folder / "vocabulary.json").write_text(json.dumps(case["vocab"]))
    meaning = ["--kind", case["input_kind"], "--blank", case["blank"], "--vocabulary", folder / "vocabulary.json"]
    result = cli(
        None, "decode", emissions_file, "--local", "--json", *meaning, "--beam-width", case["beam_width"], *options
    )
    return [hypothesis["text"] for hypothesis in json.loads(result.stdout)]


@pytest.mark.parametrize("name", ["harald_line", "harald_word", "parlance_1", "parlance_2", "wenet_unit"])
def test_every_method_gives_the_reference_paths(client, cases, name):
    case = cases[name]
    (greedy,) = client.decode(case["emissions"], **form(case), method="greedy")
    assert (greedy.labels, greedy.text) == (case["greedy"], case["greedy_text"] or "")
    for method, paths in (("beam", case["standard_paths"]), ("tensorflow", case["tensorflow_paths"])):
        search = {"method": method, "beam_width": case["beam_width"], "top_paths": len(paths)}
        found = client.decode(case["emissions"], **form(case), **search)
        assert [h.labels for h in found] == [path["labels"] for path in paths]
        assert [h.log_prob for h in found] == pytest.approx([path["log_prob"] for path in paths], abs=1e-4)


def test_the_loss_of_the_true_handwriting(client, cases):
    case = cases["harald_line"]
    loss = -client.score(case["emissions"], case["truth"], **form(case))
    assert loss == pytest.approx(case["upstream_expected"]["truth_loss"], abs=1e-4)


def test_timestamps_strictly_increase(client, cases):
    case = cases["harald_line"]
    for hypothesis in client.decode(case["emissions"], **form(case), beam_width=100, top_paths=100):
        assert all(t.start_frame <= t.peak_frame < t.end_frame for t in hypothesis.tokens)
        assert all(a.end_frame <= b.start_frame for a, b in pairwise(hypothesis.tokens))


def test_wenet_probabilities_and_frames(client, cases):
    case, expected = cases["wenet_unit"], cases["wenet_unit"]["upstream_expected"]
    found = client.decode(case["emissions"], **form(case), beam_width=3, top_paths=3)
    assert [math.exp(h.log_prob) for h in found] == pytest.approx(expected["probs"])
    assert [[token.peak_frame for token in h.tokens] for h in found] == expected["frames"]


def test_the_original_csv_files_decode_as_upstream(cases, tmp_path):
    line, word = cases["harald_line"], cases["harald_word"]
    assert decode_locally(line, FOLDER / "harald_line/rnnOutput.csv", tmp_path) == [line["upstream_expected"]["beam"]]
    lexicon = ["--lexicon", FOLDER / "harald_word/corpus.txt"]
    found = decode_locally(word, FOLDER / "harald_word/rnnOutput.csv", tmp_path, *lexicon)
    assert found == [word["upstream_expected"]["with_lexicon"]]


def test_the_language_model_of_ctcdecode(cases, tmp_path):
    case = cases["parlance_2"]
    (tmp_path / "emissions.json").write_text(json.dumps(case["emissions"]))
    # As upstream decodes it: both weights zero, and only the model's words allowed.
    options = ["--language-model", FOLDER / "parlance/test.arpa", "--lexicon-from-language-model"]
    found = decode_locally(case, tmp_path / "emissions.json", tmp_path, *options, "--lm-weight", 0, "--word-score", 0)
    assert found == [case["upstream_expected"]["with_test_arpa"]]
