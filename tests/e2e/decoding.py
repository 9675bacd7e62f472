"""Inputs and independent answers for the tests of decoding."""

import itertools
import json
import math
from collections import defaultdict

import numpy as np

from tests.support.harness import Server

PROBS = {"kind": "probs", "blank": -1}
LOGITS = {"kind": "logits", "blank": 0}

ARPA = """\\data\\
ngram 1=5
ngram 2=1

\\1-grams:
-99\t<s>\t0
-1\t</s>
-6\t<unk>
-0.3\tab\t0
-4\tbb\t0

\\2-grams:
-0.1\t<s> ab

\\end\\
"""
# The sound favours "bb", and the language model "ab".
AB_OR_BB = [[0.4, 0.6, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0]]


def server_with_models(folder, *models):
    config = folder / "config.json"
    config.write_text(json.dumps({"models": models}), encoding="utf-8")
    return Server(folder, "--config", config)


def peaky(*shape, seed=0):
    """Logits like a trained model's: in each frame one class stands out, most often the blank, which is first."""
    random = np.random.default_rng(seed)
    logits = random.standard_normal(shape, dtype=np.float32)
    peaks = np.where(random.random(shape[:-1]) < 0.6, 0, random.integers(1, shape[-1], shape[:-1]))
    np.put_along_axis(logits, peaks[..., None], 10, axis=-1)
    return logits


def collapse(classes, blank):
    return [int(label) for label, _ in itertools.groupby(classes) if label != blank]


def alignments(probs):
    """Every alignment, with its probability."""
    for classes in itertools.product(range(probs.shape[1]), repeat=len(probs)):
        yield classes, math.prod(probs[frame, label] for frame, label in enumerate(classes))


def enumerate_labels(probs, blank):
    """Every label sequence with its log-probability, best first."""
    totals = defaultdict(float)
    for classes, probability in alignments(probs):
        totals[tuple(collapse(classes, blank))] += probability
    return sorted(((list(labels), math.log(total)) for labels, total in totals.items()), key=lambda pair: -pair[1])


def one_hot(classes, count):
    return np.eye(count)[list(classes)]
