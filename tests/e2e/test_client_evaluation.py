"""What the Python client logs for the server to work out: summaries, error rates and AUC."""

import jiwer
import ml_dtypes
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import outfeed
from outfeed._base.api import DTYPE
from outfeed._logging import evaluations as _evaluations
from tests.support.harness import wait_until
from tests.support.jobs import warnings_of

VOCABULARY = "- abc"
FORMAT = {"kind": "logits", "blank": 0, "vocabulary": VOCABULARY}


def sentences(random, count):
    def word():
        return "".join(random.choice(list("abc"), random.integers(1, 4)))

    return [" ".join(word() for _ in range(random.integers(1, 5))) for _ in range(count)]


def spelling(texts, rows=None, frames=32):
    """Logits that spell the texts, and their lengths. All padding is NaN."""
    logits = np.full((rows or len(texts), frames, len(VOCABULARY)), np.nan, np.float32)
    for row, text in enumerate(texts):
        path = [label for character in text for label in (VOCABULARY.index(character), 0)]
        logits[row, : len(path)] = 20 * np.eye(len(VOCABULARY))[path]
    return logits, [2 * len(text) for text in texts] + [0] * (len(logits) - len(texts))


def rates(client, run, name="eval"):
    def settled(series):
        history = client.history(run, series)
        return not history.pending and history.values.tolist()

    return [wait_until(lambda kind=kind: settled(f"{name}/{kind}"), "the decoding") for kind in ("cer", "wer")]


def by_jiwer(truths, guesses):
    return [[pytest.approx(jiwer.cer(truths, guesses))], [pytest.approx(jiwer.wer(truths, guesses))]]


@pytest.mark.parametrize("dtype", DTYPE.numbers)
def test_the_clients_summary_equals_the_servers_over_each_dtypes_full_range(server, client, run_name, dtype, caplog):
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    tensor = np.random.default_rng(0).integers(256, size=(50, 1600), dtype=np.uint8).view(kind)
    mask = np.arange(50) % 3 > 0
    with outfeed.Run(run_name, server.address) as run:
        run.log_tensor("raw", tensor, 0, mask=mask)
    with outfeed.Run(run_name, server.address, side_job=True, max_spool_bytes=150_000) as run:
        run.log_tensor("summarised", tensor, 0, mask=mask)
    assert "summarised here" in caplog.text
    raw, summarised = client.tensor_stats(run_name).values()
    for field in ("shape", "dtype", "count", "min", "max", "nan_count", "pos_inf_count", "neg_inf_count", "zero_count"):
        assert getattr(summarised, field) == getattr(raw, field)
    assert summarised.mean == pytest.approx(raw.mean, abs=2e-9 * (abs(raw.mean) + raw.std))
    assert summarised.std == pytest.approx(raw.std, rel=2e-7)
    for field in ("lows", "counts"):
        assert np.array_equal(getattr(summarised.histogram, field), getattr(raw.histogram, field))
    with np.errstate(invalid="ignore"):
        real = (tensor[mask].view(np.uint8) != 0 if dtype == "bool" else tensor[mask]).astype(np.float64)
    assert (raw.min, raw.max) == (real[np.isfinite(real)].min(), real[np.isfinite(real)].max())


def test_error_rates_are_totals_over_batches_and_ranks_without_the_padding(server, client, run_name, caplog):
    random = np.random.default_rng(1)
    truths, guesses = sentences(random, 20), sentences(random, 20)
    guesses[::2] = truths[::2]
    for rank, batches in enumerate([[slice(0, 8), slice(8, 11)], [slice(11, 19), slice(19, 20)]]):
        with outfeed.Run(run_name, server.address, rank=rank, world_size=2) as run:
            for rows in batches:
                logits, lengths = spelling(guesses[rows], rows=8)
                run.log_ctc("eval", logits, truths[rows], 5, lengths=lengths, valid_rows=len(truths[rows]), **FORMAT)
                logits[:] = 0
    assert rates(client, run_name) == by_jiwer(truths, guesses)
    assert warnings_of(caplog) == []

    examples = client.ctc_examples(run_name, "eval")
    assert (examples.step, examples.rows) == (5, 20)
    wrong = [(truth, guess) for truth, guess in zip(truths, guesses, strict=True) if truth != guess]
    assert sorted((example.reference, example.hypothesis) for example in examples) == sorted(wrong)
    assert "".join(edit.hypothesis for edit in examples[0].character_alignment) == examples[0].hypothesis


@pytest.mark.parametrize("in_pieces", [False, True])
def test_references_may_be_padded_labels_and_emissions_time_major(server, client, run_name, monkeypatch, in_pieces):
    if in_pieces:
        monkeypatch.setattr(_evaluations, "_PIECE_BYTES", 700)
    truths, guesses, mask = ["ab c", "", "cc", "a"], ["ab", "", "cc", "b a"], [True, False, True, True]
    logits, lengths = spelling(guesses)
    labels = torch.tensor([[VOCABULARY.index(c) for c in text] + [-100] * (4 - len(text)) for text in truths])
    common = {"lengths": torch.tensor(lengths), "mask": mask, "time_major": True, **FORMAT}
    emissions = torch.tensor(logits).transpose(0, 1).bfloat16()
    with outfeed.Run(run_name, server.address) as run:
        run.log_ctc("negative", emissions, labels, **common)
        run.log_ctc("counted", emissions, labels.clamp(min=0), reference_lengths=list(map(len, truths)), **common)
        run.log_ctc("real rows only", emissions, [[2, 3, 1, 4], "cc", np.array([2])], **common)
    for name in ("negative", "counted", "real rows only"):
        assert rates(client, run_name, name) == by_jiwer(["ab c", "cc", "a"], ["ab", "cc", "b a"])


def test_emissions_larger_than_a_message_are_decoded_after_the_server_is_killed(own_server, run_name):
    random = np.random.default_rng(2)
    truths, guesses = sentences(random, 36), sentences(random, 36)
    logits, lengths = spelling(guesses, frames=100_000)
    assert logits.nbytes > 64 << 20
    with outfeed.Run(run_name, own_server.address) as run:
        run.log_ctc("eval", logits, truths, lengths=lengths, **FORMAT)
        assert run.flush(120)
        own_server.kill()
        own_server.start()
    assert rates(outfeed.Client(own_server.address), run_name) == by_jiwer(truths, guesses)


def test_a_restart_replaces_the_error_rate_of_a_step_that_it_redoes(server, client, run_name):
    for guess in ("a", "abc"):
        with outfeed.Run(run_name, server.address) as run:
            logits, lengths = spelling([guess])
            run.log_ctc("eval", logits, ["abca"], 10, lengths=lengths, **FORMAT)
    assert rates(client, run_name) == by_jiwer(["abca"], ["abc"])


def test_auc_is_over_all_batches_without_the_padding(server, client, run_name):
    random = np.random.default_rng(3)
    labels = random.integers(2, size=96)
    scores = np.round(labels * 0.3 + random.random(96), 1)
    with outfeed.Run(run_name, server.address) as run:
        run.log({"loss": 1}, step=4)
        for start, real in ((0, 32), (32, 32), (64, 20)):
            rows = slice(start, start + 32)
            run.log_predictions("auc", torch.tensor(scores[rows, None]), labels[rows], valid_rows=real)
    history = client.history(run_name, "auc")
    assert (history.steps.tolist(), history.counts.tolist()) == ([4], [84])
    assert history.values[0] == pytest.approx(roc_auc_score(labels[:84], scores[:84]))


def test_a_malformed_evaluation_gets_one_warning_that_names_the_cause(server, run_name, caplog):
    logits = np.zeros((2, 4, 5))
    with outfeed.Run(run_name, server.address) as run:
        for _ in range(2):
            run.log_ctc("flat", logits[0], ["a"], **FORMAT)
            run.log_ctc("few", logits, ["a"], **FORMAT)
            run.log_ctc("text", logits, "ab", **FORMAT)
            run.log_ctc("kind", logits, ["a", "b"], kind="scores", blank=0)
            run.log_predictions("shapes", [0.1, 0.2], [1])
            run.log_predictions("classes", [0.1, 0.2], [1, 2])
    causes = ["[rows, frames, classes]", "1 references for 2 rows", "one text", "'log_probs'", "one score", "0 or 1"]
    warnings = warnings_of(caplog)
    assert len(warnings) == len(causes)
    assert [sum(cause in warning for warning in warnings) for cause in causes] == [1] * len(causes)


def test_a_history_becomes_a_data_frame(server, client, run_name):
    with outfeed.Run(run_name, server.address) as run:
        run.log({"x": 1.5}, 2**62, epoch=3, count=4)
        run.log({"x": 2.5})
    frame = client.history(run_name, "x").to_pandas()
    assert frame[["step", "value", "count"]].to_dict("list") == {
        "step": [2**62, 2**62 + 1],
        "value": [1.5, 2.5],
        "count": [4, 1],
    }
    assert frame.epoch.isna().tolist() == [False, True]
    assert str(frame.time.dt.tz) == "UTC"
