"""The decoder beside TensorFlow, kenlm and jiwer."""

import gzip
import random

import jiwer
import numpy as np
import pytest

import outfeed
from tests.e2e import decoder_cases
from tests.e2e.decoding import PROBS, one_hot, server_with_models
from tests.support.harness import wait_until

LETTERS = ["<pad>", "|", *"acent"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    (folder / "model.arpa.gz").write_bytes(gzip.compress(decoder_cases.PRUNED_ARPA.read_bytes()))
    files = {"plain": str(decoder_cases.PRUNED_ARPA), "gzipped": "model.arpa.gz"}
    models = [{"name": n, "blank": 0, "vocabulary": LETTERS, "language_model_file": f} for n, f in files.items()]
    with server_with_models(folder, *models) as server:
        yield server.address


@pytest.fixture(scope="module")
def client(address):
    with outfeed.Client(address) as connected:
        yield connected


@pytest.mark.parametrize("case", decoder_cases.tensorflow_cases(), ids=lambda case: case["name"])
def test_results_are_tensorflows(client, case):
    form = {"kind": "logits", "blank": case["blank"]}
    search = {"beam_width": case["beam_width"], "top_paths": case["top_paths"]}
    methods = ["tensorflow"] if case["standard_search_differs"] else ["tensorflow", "beam"]
    for logits in (np.array(case["logits"], dtype) for dtype in (np.float64, np.float32)):
        for method in methods:
            found = client.decode(logits, method=method, **form, **search)
            assert [h.labels for h in found] == [path["labels"] for path in case["paths"]]
            assert [h.log_prob for h in found] == pytest.approx([p["log_prob"] for p in case["paths"]], abs=1e-4)
        assert client.decode(logits, method="greedy", **form)[0].labels == case["greedy"]
        assert client.score(logits, case["reference"], **form) == pytest.approx(case["reference_log_prob"], abs=1e-4)


@pytest.mark.parametrize("model", ["plain", "gzipped"])
def test_language_model_scores_are_kenlms(client, model):
    expected = decoder_cases.kenlm_answers()
    found = {sentence: decoder_cases.sentence_log10(client, model, LETTERS, sentence) for sentence in expected}
    assert found == pytest.approx(expected, abs=1e-4)


def test_error_rates_are_jiwers(client, address, run_name):
    vocabulary = ["<pad>", "|", *"abé語"]
    draw = random.Random(0)

    def sentence(least):
        return " ".join("".join(draw.choices("abé語", k=draw.randint(1, 2))) for _ in range(draw.randint(least, 9)))

    steps = [([f" {sentence(1)}  b " for _ in range(4)], [sentence(0) for _ in range(4)]) for _ in range(15)]
    with outfeed.Run(run_name, server=address) as run:
        for step, (references, hypotheses) in enumerate(steps):
            for reference, hypothesis in zip(references, hypotheses, strict=True):
                batch = decoder_cases.saying(hypothesis, vocabulary)[None]
                # A reference is read in the only case that the vocabulary has.
                run.log_ctc(
                    "eval",
                    batch,
                    [reference.replace("a", "A")],
                    step=step,
                    kind="probs",
                    blank=0,
                    vocabulary=vocabulary,
                )
    for name, measure in (("eval/cer", jiwer.cer), ("eval/wer", jiwer.wer)):
        expected = pytest.approx([measure(*texts) for texts in steps], abs=1e-12)
        wait_until(lambda name=name: name in [series.name for series in client.series(run_name)], name)
        wait_until(lambda n=name, e=expected: list(client.history(run_name, n).values) == e, f"{name} to be {expected}")


@pytest.mark.parametrize("method", ["beam", "tensorflow"])
def test_exact_zeros_lose_no_mass(client, method):
    (best,) = client.decode([[0.4, 0, 0.6], [1, 0, 0]], **PROBS, method=method, top_paths=3)
    assert (best.labels, best.log_prob) == ([0], pytest.approx(0, abs=1e-9))


def test_a_beam_that_outgrows_its_memory_fails_and_settling_is_the_way_out(client):
    # Ten doubtful frames fill the beam with prefixes that never meet again.
    probs = np.concatenate([np.full((10, 4), 0.25), one_hot([0, 1] * 15_000, 4)])
    with pytest.raises(outfeed.InvalidArgumentError, match=r"the beam holds.*settle_frames"):
        client.decode(probs, **PROBS, beam_width=1000)
    assert len(client.decode(probs, **PROBS, beam_width=1000, settle_frames=100)[0].labels) >= 30_000
