"""Decoding through the Python client and a real server."""

import math

import ml_dtypes
import numpy as np
import pytest

import outfeed
from outfeed._decoding import requests as _decode_requests
from tests.e2e.decoding import (
    AB_OR_BB,
    ARPA,
    LOGITS,
    PROBS,
    alignments,
    collapse,
    enumerate_labels,
    one_hot,
    peaky,
    server_with_models,
)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decode")
    (folder / "vocab.json").write_text('{"<pad>": 3, "|": 2, "a": 0, "b": 1}')
    (folder / "words.arpa").write_text(ARPA)
    (folder / "words.txt").write_text("ab\n")
    shared = {"kind": "EMISSION_KIND_PROBS", "blank": -1, "vocabulary_file": "vocab.json"}
    models = [
        {"name": "plain", **shared},
        {"name": "fused", **shared, "language_model_file": "words.arpa", "weights": {"lm_weight": 0.75}},
        {"name": "listed", **shared, "lexicon_file": "words.txt"},
    ]
    with server_with_models(folder, *models) as server, outfeed.Client(server.address) as connected:
        yield connected


def small_probs(seed):
    return np.random.default_rng(seed).dirichlet(np.ones(3), size=5)


@pytest.mark.parametrize("seed", range(6))
def test_a_wide_beam_agrees_with_enumeration_in_every_kind(client, seed):
    probs, blank = small_probs(seed), seed % 3
    labels, log_probs = zip(*enumerate_labels(probs, blank)[:5], strict=True)
    for kind, emissions in {"probs": probs, "log_probs": np.log(probs), "logits": np.log(probs) + 7}.items():
        found = client.decode(emissions, kind=kind, blank=blank - 3 * (seed % 2), beam_width=100, top_paths=5)
        assert [h.labels for h in found] == list(labels)
        assert [h.log_prob for h in found] == pytest.approx(log_probs, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_score_rescore_and_align_agree_with_enumeration(client, seed):
    probs = small_probs(seed)
    exact = {tuple(labels): log_prob for labels, log_prob in enumerate_labels(probs, 2)}
    for found in client.decode(probs, **PROBS, beam_width=2, top_paths=2, rescore=True):
        assert found.log_prob == pytest.approx(exact[tuple(found.labels)], abs=1e-5)
    for labels in ([], [1], [0, 0], np.array([1, 0, 1])):
        assert client.score(probs, labels, **PROBS) == pytest.approx(exact[tuple(labels)], abs=1e-5)
        best, probability = max((a for a in alignments(probs) if collapse(a[0], 2) == list(labels)), key=lambda a: a[1])
        alignment = client.align(probs, labels, **PROBS)
        classes = np.full(len(probs), 2)
        for token in alignment:
            classes[token.start_frame : token.end_frame] = token.label
        assert tuple(classes) == best
        assert alignment.log_prob == pytest.approx(math.log(probability), abs=1e-5)
    assert client.score(probs, [0] * 4, **PROBS) == -math.inf


def test_the_tensorflow_method_differs_by_its_one_rule(client):
    probs = [[0.5, 0.2, 0.3], [0.1, 0.5, 0.4], [0.8, 0.1, 0.1]]
    for method, labels, probability in (("beam", [0, 1, 0], 0.2), ("tensorflow", [0, 0], 0.16)):
        (best,) = client.decode(probs, **PROBS, method=method, beam_width=2)
        assert (best.labels, math.exp(best.log_prob)) == (labels, pytest.approx(probability))


@pytest.mark.parametrize(
    "dtype", [">f8", "f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
)
def test_every_float_dtype_decodes_as_its_values_do(client, dtype):
    logits = np.asfortranarray(peaky(40, 7).astype(dtype))
    (narrow,), (wide,) = client.decode(logits, **LOGITS), client.decode(logits.astype(np.float64), **LOGITS)
    assert narrow.labels == wide.labels == collapse(logits.astype(np.float64).argmax(axis=1), 0)
    assert narrow.log_prob == pytest.approx(wide.log_prob, abs=1e-4)


@pytest.mark.parametrize(
    ("vocabulary", "style", "words"),
    [
        ("hi o", None, ["hi", "o"]),
        ({"o": 3, "|": 2, "h": 0, "i": 1, "<pad>": 4}, None, ["hi", "o"]),
        ({0: "▁h", 1: "i", 2: "▁yo", 3: "u"}, None, ["hi", "you"]),
        (["h", "##i", "yo", "##u"], None, ["hi", "you"]),
        ("hi|o", "characters", ["hi|o"]),
    ],
)
def test_vocabularies_give_words_with_times(client, vocabulary, style, words):
    emissions, form = one_hot([4, 0, 0, 1, 2, 4, 3], 5), {**PROBS, "vocabulary": vocabulary, "vocabulary_style": style}
    (best,) = client.decode(emissions, **form)
    assert (best.text, [word.text for word in best.words]) == (" ".join(words), words)
    assert (best.words[0].start_frame, best.words[-1].end_frame, best.words[0].confidence) == (1, 7, 1)
    assert client.align(emissions, best.text, **form).words == best.words


def test_named_models_bring_their_language_model_and_lexicon(client):
    assert [client.decode(AB_OR_BB, model=name)[0].text for name in ("plain", "fused", "listed")] == ["bb", "ab", "ab"]
    assert client.decode(AB_OR_BB, model="fused", lm_weight=0)[0].text == "bb"
    assert client.decode(AB_OR_BB, model="plain", hotwords={"ab": 2})[0].text == "ab"
    plain, fused, listed = client.models()
    assert (plain.kind, plain.vocabulary, plain.vocabulary_style) == ("probs", ["a", "b", "|", "<pad>"], "delimited")
    assert (fused.ngram_counts, fused.defaults["lm_weight"], listed.lexicon_words) == ([5, 1], 0.75, 1)


@pytest.mark.parametrize(
    "pruning", [{"token_min_log_prob": -1.0}, {"beam_threshold": 0.5}, {"blank_skip_prob": 0.7}, {"settle_frames": 1}]
)
def test_each_kind_of_pruning_drops_alternatives(client, pruning):
    probs = [[0.7, 0.2, 0.1], [0, 0.2, 0.8]] + [[0, 0, 1]] * 20
    exact, pruned = (client.decode(probs, **PROBS, top_paths=16, **more) for more in ({}, pruning))
    assert [h.labels for h in exact] == [[0], [1], [0, 1], []]
    assert pruned[0].labels == [0] and len(pruned) < len(exact)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("message_bytes", [None, 1500, 300], ids=["one message", "split by rows", "rows streamed"])
def test_a_bad_row_fails_alone_and_padding_is_never_read(client, monkeypatch, time_major, message_bytes):
    batch, lengths = peaky(7, 30, 6), [30, 12, 30, 31, 0, -5, 20]
    expected = {row: client.decode(batch[row, : lengths[row]], **LOGITS, top_paths=2) for row in (0, 1, 4, 6)}
    batch[1, 12:] = batch[5] = batch[2, 4, 3] = np.nan
    if message_bytes:
        monkeypatch.setattr(_decode_requests, "MAX_EMISSION_BYTES", message_bytes)
    sent = batch.swapaxes(0, 1).copy() if time_major else batch
    layout = {"lengths": np.array(lengths), "mask": [1, 1, 1, 1, 1, 0, 1], "time_major": time_major}
    rows = client.decode_batch(sent, **layout, **LOGITS, top_paths=2)

    assert {number: row for number, row in enumerate(rows) if row} == expected
    assert [row.padding for row in rows] == [False] * 5 + [True, False]
    assert [number for number, row in enumerate(rows) if row.error] == [2, 3]
    assert "[4][3]" in rows[2].error and "31" in rows[3].error
    with pytest.raises(outfeed.InvalidArgumentError, match="NaN"):
        rows[2][0]
    with pytest.raises(outfeed.InvalidArgumentError, match="blank"):
        client.decode_batch(sent, **layout, kind="logits", blank=6)


def test_valid_rows_marks_the_rest_as_padding(client):
    assert [row.padding for row in client.decode_batch(peaky(3, 5, 4), valid_rows=1, **LOGITS)] == [False, True, True]
    assert client.decode_batch(np.zeros((0, 5, 4)), **LOGITS) == []


@pytest.mark.parametrize("method", ["beam", "greedy", "tensorflow"])
def test_streaming_equals_one_shot_and_keeps_its_stable_prefix(client, method):
    logits, settings = peaky(300, 5) / 3, {**LOGITS, "vocabulary": "-ab c", "method": method, "beam_width": 3}
    cuts = [0, 1, 1, 50, 51, 200]
    with client.decode_stream(**settings, top_paths=3) as stream:
        partials = [stream.feed(piece) for piece in np.split(logits, cuts)]
        final = stream.finish()
    assert final == client.decode(logits, **settings, top_paths=3)
    assert [partial.frames for partial in partials] == [*cuts, 300]
    assert partials[-1].stable_labels and partials[-1].stable_text
    for number, partial in enumerate(partials):
        for later in [p.best for p in partials[number:]] + final:
            assert later.labels[: len(partial.stable_labels)] == partial.stable_labels
            assert later.text.startswith(partial.stable_text)


def test_emissions_larger_than_a_message_are_streamed(client):
    logits = peaky(4200, 4096)
    assert logits.nbytes > 64 * 2**20
    (best,) = client.decode(logits, **LOGITS, method="greedy")
    assert best.labels == collapse(logits.argmax(axis=1), 0)
    with pytest.raises(outfeed.InvalidArgumentError, match="at most 56 MiB"):
        client.align(logits, [1], **LOGITS)
    logits[5, 2] = np.nan
    with pytest.raises(outfeed.InvalidArgumentError, match=r"\[5\]\[2\]"):
        client.decode(logits, **LOGITS)


@pytest.mark.parametrize("method", ["beam", "greedy", "tensorflow"])
class TestFaultsOfOtherDecoders:
    def test_a_blank_separates_repeats(self, client, method):
        assert client.decode(one_hot([0, 0, 1, 0, 0], 2), **PROBS, vocabulary="A", method=method)[0].text == "AA"

    def test_there_may_be_fewer_paths_than_asked(self, client, method):
        found = client.decode([[0.5, 0.3, 0.2]], **PROBS, top_paths=4, method=method)
        assert [h.labels for h in found] == ([[0]] if method == "greedy" else [[0], [1], []])

    @pytest.mark.parametrize("name", ["", "-", " ", "|", "<pad>", "<blank>", "▁", "a"])
    def test_the_blank_may_have_any_name(self, client, method, name):
        (best,) = client.decode([[0.4, 0.6]] * 2, **PROBS, vocabulary=["a", name], method=method)
        text, probability = ("", 0.36) if method == "greedy" else ("a", 0.64)
        assert (best.text, math.exp(best.log_prob)) == (text, pytest.approx(probability))

    def test_frames_past_the_length_are_not_decoded(self, client, method):
        ((best,),) = client.decode_batch([one_hot([0, 2, 1], 3)], lengths=[2], **PROBS, vocabulary="ab", method=method)
        assert best.text == "a"

    def test_log_probabilities_are_not_taken_for_probabilities(self, client, method):
        with pytest.raises(outfeed.InvalidArgumentError, match=r'kind is "probs".*log_probs'):
            client.decode([[-0.1, -2.3]], **PROBS, method=method)

    def test_no_frames_give_the_empty_path(self, client, method):
        (best,) = client.decode(np.zeros((0, 3)), **PROBS, method=method)
        assert (best.labels, best.log_prob) == ([], 0)


def test_an_unfinished_hotword_keeps_no_bonus(client):
    probs = [[0.4, 0, 0, 0.6, 0], [0, 1, 0, 0, 0]]
    (best,) = client.decode(probs, **PROBS, vocabulary="abcx", hotwords={"abc": 10})
    assert (best.text, best.score) == ("xb", pytest.approx(math.log(0.6)))
