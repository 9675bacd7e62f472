"""The decoders that decode_bench.py compares, each on one thread and in its fastest mode.

Each takes a list of logits with the blank first. Whatever a peer needs done to them beforehand is not timed.
"""

import logging
import math
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import fast_ctc_decode
import numpy as np
from flashlight.lib.text import decoder as fl
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from outfeed._base.api import messages
from outfeed._decoding.requests import emissions_array, settings_fields
from tools.shell import ROOT


@dataclass(frozen=True)
class Timed:
    seconds: float
    outputs: list


def best_of_runs(decode, inputs):
    """Repeats for as long as decode_benchmark does."""
    times = []
    while sum(times) < 0.5:
        started = time.perf_counter()
        outputs = [decode(item) for item in inputs]
        times.append(time.perf_counter() - started)
    return Timed(min(times), outputs)


def log_softmax(logits):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def request_bytes(logits, **settings):
    emissions = emissions_array(logits).to_message()
    return messages.DecodeRequest(emissions=emissions, **settings_fields(settings)).SerializeToString()


def ours(inputs, config=None, **settings):
    """From request message to response message, with the softmax and the timestamps."""
    with tempfile.TemporaryDirectory(prefix="outfeed-decode-") as folder:
        contents = [messages.ModelConfig(**config or {}).SerializeToString()]
        contents += [request_bytes(logits, **settings) for logits in inputs]
        paths = [Path(folder) / str(number) for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        program = ROOT / "bazel-bin" / "decoder" / "service" / "decode_benchmark"
        seconds, *texts = subprocess.check_output([program, *paths], encoding="utf-8").splitlines()
    return Timed(float(seconds), texts)


def tensorflow(inputs, beam_width):
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    import tensorflow as tf

    def decode(logits):
        return tf.nn.ctc_beam_search_decoder(logits, [len(logits)], beam_width=beam_width)

    tensors = [tf.constant(np.roll(logits, -1, axis=1)[:, None]) for logits in inputs]  # Its blank is last.
    decode(tensors[0][:1])
    return best_of_runs(decode, tensors)


def _run_flashlight(decoder, inputs):
    def decode(log_probs):
        decoder.decode_begin()
        decoder.decode_step(log_probs.ctypes.data, *log_probs.shape)
        decoder.decode_end()
        return decoder.get_best_hypothesis(0)

    return best_of_runs(decode, [log_softmax(logits) for logits in inputs])


def flashlight(inputs, beam_width, top_tokens):
    """The faster of summing alignments and keeping only the best."""
    runs = []
    for log_add in (True, False):
        options = fl.LexiconFreeDecoderOptions(beam_width, top_tokens, 1e9, 0, 0, log_add, fl.CriterionType.CTC)
        runs.append(_run_flashlight(fl.LexiconFreeDecoder(options, fl.ZeroLM(), 0, 0, []), inputs))
    return min(runs, key=lambda run: run.seconds)


def fast_ctc(inputs, beam_width, least_prob):
    alphabet = [chr(0x4E00 + label) for label in range(inputs[0].shape[1])]
    return best_of_runs(
        lambda probs: fast_ctc_decode.beam_search(probs, alphabet, beam_width, least_prob),
        [np.exp(log_softmax(logits)) for logits in inputs],
    )


def pyctcdecode_with_model(corpus, settings):
    import pyctcdecode

    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
    decoder = pyctcdecode.build_ctcdecoder(
        corpus.vocabulary,
        str(corpus.language_model_file),
        alpha=settings["lm_weight"],
        beta=settings["word_score"],
        unk_score_offset=settings["unknown_word_score"] / settings["lm_weight"] / math.log(10),
    )
    search = {
        "beam_width": settings["beam_width"],
        "beam_prune_logp": -settings["beam_threshold"],
        "token_min_logp": settings["token_min_log_prob"],
    }
    return best_of_runs(lambda logits: decoder.decode(logits, **search), [u.logits for u in corpus.utterances])


def _words_of(arpa, letters):
    unigrams = arpa.read_text(encoding="utf-8").split("\\1-grams:")[1].split("\\2-grams:")[0]
    words = [line.split()[1] for line in unigrams.strip().splitlines()]
    return [word for word in words if set(word) <= set(letters)]


def flashlight_with_model(corpus, settings, token_counts):
    """Its lexicon decoder over the model's words. It has no token threshold, but tries the best few tokens."""
    label = {token: number for number, token in enumerate(corpus.vocabulary)}
    words = [*_words_of(corpus.language_model_file, label), "<unk>"]
    model = KenLM(str(corpus.language_model_file), Dictionary(words))
    trie = fl.Trie(len(label), label["|"])
    for number, word in enumerate(words[:-1]):
        trie.insert([label[letter] for letter in word + "|"], number, model.score(model.start(False), number)[1])
    trie.smear(fl.SmearingMode.MAX)

    runs = {}
    for top_tokens in token_counts:
        options = fl.LexiconDecoderOptions(
            beam_size=settings["beam_width"],
            beam_size_token=top_tokens,
            beam_threshold=settings["beam_threshold"],
            lm_weight=settings["lm_weight"] * math.log(10),  # It leaves the model's logarithms in base 10.
            word_score=settings["word_score"],
            unk_score=-math.inf,
            sil_score=0,
            log_add=False,
            criterion_type=fl.CriterionType.CTC,
        )
        decoder = fl.LexiconDecoder(options, trie, model, label["|"], corpus.blank, len(words) - 1, [], False)
        run = _run_flashlight(decoder, [u.logits for u in corpus.utterances])
        texts = [" ".join(words[number] for number in best.words if number >= 0) for best in run.outputs]
        runs[top_tokens] = Timed(run.seconds, texts)
    return runs
