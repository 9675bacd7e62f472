"""Word error rates on wav2vec2's emissions: Outfeed through a server, beside pyctcdecode with the same model."""

import logging
import sys
import tempfile
from pathlib import Path

import jiwer
import pyctcdecode

import outfeed
from tests.bench.speech import corpus as speech_corpus
from tests.e2e.decoding import server_with_models

ENVIRONMENT = "decode-peers"

BEAM_WIDTH = 100
# pyctcdecode's defaults, as Outfeed's arguments. It adds its -10 for an unknown word to a base-10 logarithm, before
# the weight.
AS_PYCTCDECODE = {
    "lm_weight": 0.5,
    "word_score": 1.5,
    "unknown_word_score": -10 * 0.5 * 2.302585,
    "token_min_log_prob": -5,
    "beam_threshold": 10,
}


def decoders(client, corpus):
    def ours(model, **settings):
        return lambda logits: client.decode(logits, model=model, **settings)[0].text

    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    peer = pyctcdecode.build_ctcdecoder(corpus.vocabulary, str(corpus.language_model_file))
    return {
        "Greedy": ours("plain", method="greedy"),
        "Beam": ours("plain", beam_width=BEAM_WIDTH),
        "Beam + language model": ours("austen", beam_width=BEAM_WIDTH),
        "  with pyctcdecode's settings": ours("austen", beam_width=BEAM_WIDTH, **AS_PYCTCDECODE),
        "pyctcdecode + language model": lambda logits: peer.decode(logits, beam_width=BEAM_WIDTH),
    }


def word_errors(utterances, texts):
    counts = jiwer.process_words([u.reference for u in utterances], [texts[u.name] for u in utterances])
    return f"{counts.wer:.2%} ({counts.substitutions + counts.deletions + counts.insertions})"


def main():
    corpus = speech_corpus.ensure()
    groups = {
        "Recorded": [u for u in corpus.utterances if u.source == "recorded"],
        "Synthesised": [u for u in corpus.utterances if u.source == "synthesised"],
        "All": corpus.utterances,
    }
    plain = {"kind": "EMISSION_KIND_LOGITS", "blank": corpus.blank, "vocabulary_file": str(corpus.vocabulary_file)}
    fused = {**plain, "language_model_file": str(corpus.language_model_file)}

    def print_row(name, cells):
        print(f"{name:32}" + "".join(f"{cell:>15}" for cell in cells), flush=True)

    with (
        tempfile.TemporaryDirectory(prefix="outfeed-wer-") as folder,
        server_with_models(Path(folder), {"name": "plain", **plain}, {"name": "austen", **fused}) as server,
        outfeed.Client(server.address) as client,
    ):
        methods = decoders(client, corpus)
        print_row("Word error rate (errors)", groups)
        print_row("Reference words", [sum(len(u.reference.split()) for u in group) for group in groups.values()])
        for name, decode in methods.items():
            texts = {u.name: decode(u.logits) for u in corpus.utterances}
            print_row(name, [word_errors(group, texts) for group in groups.values()])
    print(f"\nBeams are {BEAM_WIDTH} wide. The synthesised speech has white noise added.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
