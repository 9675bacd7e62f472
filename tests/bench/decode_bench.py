"""The CTC decoder beside its peers on one thread, and through gRPC.

./run bench decode [SECTION...] runs only some of: peaky, flat, speech, thresholded, language, grpc, kenlm.
"""

import contextlib
import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import jiwer
import kenlm
import numpy as np

import outfeed
from tests.bench import decode_peers as peers
from tests.bench.speech import corpus as speech_corpus
from tests.e2e import decoder_cases
from tests.e2e.decoding import LOGITS, server_with_models

TARGETS = ["//decoder/service:decode_benchmark"]
ENVIRONMENT = "decode-peers"

# (frames, classes, beam width), with how many times faster than TensorFlow it is to be on peaky emissions.
SHAPES = {(500, 32, 100): 40, (500, 1024, 32): 1500, (200, 5000, 10): 1500}
# pyctcdecode's defaults.
FUSION = {
    "beam_width": 100,
    "lm_weight": 0.5,
    "word_score": 1.5,
    "unknown_word_score": -10 * 0.5 * math.log(10),
    "token_min_log_prob": -5,
    "beam_threshold": 10,
}


def flat_logits(frames, classes):
    return np.random.default_rng(0).standard_normal((frames, classes), dtype=np.float32)


def peaky_logits(frames, classes):
    random, logits = np.random.default_rng(1), flat_logits(frames, classes)
    logits[np.arange(frames), np.where(random.random(frames) < 0.6, 0, random.integers(1, classes, frames))] += 10
    return logits


def model_of(corpus):
    files = {"vocabulary_file": str(corpus.vocabulary_file), "language_model_file": str(corpus.language_model_file)}
    return {"name": "speech", "kind": "EMISSION_KIND_LOGITS", "blank": corpus.blank, **files}


def print_row(name, *cells):
    print(f"{name:48}" + "".join(f"{cell:>23}" for cell in cells), flush=True)


def beside(own, run):
    return f"{run.seconds * 1e3:,.2f} ({run.seconds / own.seconds:,.1f}x)"


def faster(what, own, peer, least):
    ratio = peer.seconds / own.seconds
    return f"{what}: {ratio:,.1f} times faster (goal: at least {least:,})", ratio >= least


def compare_searches(name, inputs, width):
    """Prints one row. Only flashlight prunes."""
    own = peers.ours(inputs, **LOGITS, beam_width=width)
    tensorflow, flashlight = peers.tensorflow(inputs, width), peers.flashlight(inputs, width, 10)
    others = [peers.ours(inputs, **LOGITS, beam_width=width, method="tensorflow"), tensorflow, flashlight]
    print_row(name, f"{own.seconds * 1e3:,.2f}", *(beside(own, run) for run in others))
    return own, tensorflow, flashlight


def print_search_header(title):
    print_row(title, "Outfeed", "its tensorflow", "TensorFlow", "flashlight top 10")


def peaky():
    print_search_header("Peaky (frames, classes, beam), ms")
    for shape, goal in SHAPES.items():
        own, tensorflow, flashlight = compare_searches(str(shape), [peaky_logits(*shape[:2])], shape[2])
        yield faster(f"{shape} beside TensorFlow", own, tensorflow, goal)
        yield faster(f"{shape} beside flashlight", own, flashlight, 4)


def flat():
    print_search_header("Flat (frames, classes, beam), ms")
    for shape in SHAPES:
        compare_searches(str(shape), [flat_logits(*shape[:2])], shape[2])
    return []


def speech():
    inputs = [utterance.logits for utterance in speech_corpus.ensure().utterances]
    print_search_header("wav2vec2, no language model, ms")
    compare_searches(f"({sum(map(len, inputs)):,}, {inputs[0].shape[1]}, 100)", inputs, 100)
    return []


def thresholded():
    """fast-ctc-decode is built around a token threshold, so both get nearly the highest that it allows."""
    # It keeps an entry for every class at every prefix that it tries, which is gigabytes at the other shapes.
    loads = {
        "peaky (500, 32, 100)": ([peaky_logits(500, 32)], 100),
        "peaky (500, 1024, 32)": ([peaky_logits(500, 1024)], 32),
        "flat (500, 32, 100)": ([flat_logits(500, 32)], 100),
        "wav2vec2, beam 100": ([utterance.logits for utterance in speech_corpus.ensure().utterances], 100),
    }
    print_row("Classes below 0.99 / classes pruned, ms", "Outfeed", "fast-ctc-decode")
    for name, (inputs, width) in loads.items():
        least = 0.99 / inputs[0].shape[1]
        own = peers.ours(inputs, **LOGITS, beam_width=width, token_min_log_prob=math.log(least))
        print_row(name, f"{own.seconds * 1e3:,.2f}", beside(own, peers.fast_ctc(inputs, width, least)))
    return []


def language():
    corpus = speech_corpus.ensure()
    inputs, references = [u.logits for u in corpus.utterances], [u.reference for u in corpus.utterances]
    own = peers.ours(inputs, model_of(corpus), model="speech", **FUSION)
    unpruned = {name: FUSION[name] for name in ("beam_width", "lm_weight", "word_score", "unknown_word_score")}
    pyctcdecode = peers.pyctcdecode_with_model(corpus, FUSION)
    flashlight = peers.flashlight_with_model(corpus, FUSION, (3, 5, 10, len(corpus.vocabulary)))
    runs = {
        "Outfeed": own,
        "Outfeed, no pruning": peers.ours(inputs, model_of(corpus), model="speech", **unpruned),
        "pyctcdecode": pyctcdecode,
        **{f"flashlight, top {count} tokens": run for count, run in flashlight.items()},
    }

    def error_rate(run):
        return jiwer.wer(references, run.outputs)

    print_row(f"wav2vec2 with a trigram model, {sum(map(len, inputs)):,} frames", "ms", "Word error rate")
    for name, run in runs.items():
        print_row(name, beside(own, run), f"{error_rate(run):.2%}")
    yield faster("with a language model, beside pyctcdecode", own, pyctcdecode, 20)
    yield faster("beside flashlight at its fastest", own, min(flashlight.values(), key=lambda run: run.seconds), 3)
    best = min(map(error_rate, [pyctcdecode, *flashlight.values()]))
    yield f"a word error rate of {error_rate(own):.2%} (the peers' best: {best:.2%})", error_rate(own) <= best


def time_calls(call, requests, callers, seconds=2):
    """Each caller sends its next request as soon as the last is answered."""

    def caller(_):
        latencies, end = [], time.perf_counter() + seconds
        while (started := time.perf_counter()) < end:
            call(requests[len(latencies) % len(requests)], timeout=30)
            latencies.append(time.perf_counter() - started)
        return latencies

    with ThreadPoolExecutor(callers) as pool:
        latencies = np.concatenate(list(pool.map(caller, range(callers)))) * 1e3
    return f"{len(latencies) / seconds:,.0f}", f"{np.median(latencies):.2f}", f"{np.percentile(latencies, 99):.2f}"


@contextlib.contextmanager
def serve(model):
    with tempfile.TemporaryDirectory(prefix="outfeed-") as folder, server_with_models(Path(folder), model) as server:
        yield server


def through_grpc():
    corpus = speech_corpus.ensure()
    loads = {
        "wav2vec2 with the model": [peers.request_bytes(u.logits, model="speech", **FUSION) for u in corpus.utterances],
        **{
            f"peaky {shape}": [peers.request_bytes(peaky_logits(*shape[:2]), **LOGITS, beam_width=shape[2])]
            for shape in SHAPES
        },
    }
    print_row("Decode through gRPC, from Python", "Requests a second", "Median ms", "p99 ms")
    with (
        serve(model_of(corpus)) as server,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        call = channel.unary_unary("/outfeed.v1.DecodeService/Decode")
        for name, requests in loads.items():
            call(requests[0], timeout=30)
            for callers in (1, 8):
                print_row(f"{name}, {callers} at a time", *time_calls(call, requests, callers))
    return []


def against_kenlm():
    config = kenlm.Config()
    config.show_progress = False
    pruned = kenlm.Model(str(decoder_cases.PRUNED_ARPA), config)
    gap = max(abs(pruned.score(sentence) - score) for sentence, score in decoder_cases.kenlm_answers().items())
    yield f"the tests' stored answers are kenlm's within {gap:.1g}", gap < 1e-4

    corpus = speech_corpus.ensure()
    model = kenlm.Model(str(corpus.language_model_file), config)
    with serve(model_of(corpus)) as server, outfeed.Client(server.address) as client:
        gap = max(
            abs(model.score(text) - decoder_cases.sentence_log10(client, "speech", corpus.vocabulary, text))
            for text in (utterance.reference for utterance in corpus.utterances)
        )
    yield f"{len(corpus.utterances)} sentences score as in kenlm within {gap:.1g} (log10)", gap < 1e-4


SECTIONS = {
    "peaky": peaky,
    "flat": flat,
    "speech": speech,
    "thresholded": thresholded,
    "language": language,
    "grpc": through_grpc,
    "kenlm": against_kenlm,
}


def main(names):
    if not set(names) <= set(SECTIONS):
        return f"The sections are: {', '.join(SECTIONS)}."
    goals = []
    for name in names or SECTIONS:
        goals += SECTIONS[name]()
        print()
    for text, met in goals:
        print(f"{'met' if met else 'MISSED':7}{text}")
    return 0 if all(met for _, met in goals) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
