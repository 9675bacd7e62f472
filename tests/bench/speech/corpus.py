"""wav2vec2's emissions for real and synthesised speech, with references and a language model.

The text is from Sense and Sensibility. The language model is built from Jane Austen's other five novels.
`ensure()` works in any environment that has numpy. The first call makes the corpus, in some minutes.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.cache import made_once
from tools.python import python
from tools.shell import CACHE, say

# Raise the number when synthesis.py would make something else.
FOLDER = CACHE / "speech-corpus-1"


@dataclass(frozen=True)
class Utterance:
    """`source` is "recorded" or "synthesised". `reference` is in capitals, as the vocabulary is."""

    name: str
    source: str
    reference: str
    logits: np.ndarray


@dataclass(frozen=True)
class Corpus:
    utterances: list[Utterance]
    vocabulary: list[str]
    vocabulary_file: Path
    language_model_file: Path
    blank: int = 0


def _synthesise(folder):
    say(f"Making the speech corpus in {FOLDER} (once)")
    folder.mkdir()
    if python(["-m", "tests.bench.speech.synthesis", folder], "speech") != 0:
        raise SystemExit("The speech corpus could not be made; the cause is above.")


def ensure() -> Corpus:
    index = made_once(FOLDER, _synthesise) / "utterances.json"
    classes = json.loads((FOLDER / "vocab.json").read_text(encoding="utf-8"))
    return Corpus(
        utterances=[
            Utterance(**entry, logits=np.load(FOLDER / f"{entry['name']}.npy"))
            for entry in json.loads(index.read_text(encoding="utf-8"))
        ],
        vocabulary=sorted(classes, key=classes.get),
        vocabulary_file=FOLDER / "vocab.json",
        language_model_file=FOLDER / "austen.arpa",
    )
