"""The reference results in decoder/testdata."""

import json
import math

import numpy as np

from tests.support.harness import ROOT

FOLDER = ROOT / "decoder" / "testdata"
PRUNED_ARPA = FOLDER / "pruned.arpa"


def tensorflow_cases():
    lines = (FOLDER / "ctc-tensorflow.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def kenlm_answers():
    """The log10 probability of each sentence under PRUNED_ARPA."""
    return json.loads((FOLDER / "pruned-kenlm.json").read_text(encoding="utf-8"))


def saying(text, vocabulary):
    """Probabilities that leave no doubt of `text`. The blank is first, and "|" stands for a space."""
    labels = [vocabulary.index(character) for character in text.replace(" ", "|")]
    return np.eye(len(vocabulary))[[0, *(frame for label in labels for frame in (label, 0))]]


def sentence_log10(client, model, vocabulary, sentence):
    """What the language model of a named model gives a sentence, as the decoder reports it."""
    weights = {"lm_weight": 1, "word_score": 0, "unknown_word_score": 0}
    (best,) = client.decode(saying(sentence, vocabulary), model=model, kind="probs", **weights)
    assert best.text == sentence
    return (best.score - best.log_prob) / math.log(10)
