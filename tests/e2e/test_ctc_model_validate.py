"""ctc_model_validate, called as Graphcore's validation script calls it."""

import subprocess

import numpy as np
import pytest

from tests.e2e import decoder_cases
from tests.e2e.decoding import enumerate_labels
from tests.support.harness import BIN

FLAT_CASES = [case for case in decoder_cases.tensorflow_cases() if case["name"].startswith("flat")]
# With a beam of 2, TensorFlow's answer is neither the standard search's nor the best.
SMALL = np.array([[0.5, 0.2, 0.3], [0.1, 0.5, 0.4], [0.8, 0.1, 0.1]])


def validate(*arguments, status=0):
    result = subprocess.run([BIN / "ctc_model_validate", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def braces(values):
    return "{" + ",".join(map(str, values)) + "}"


def given(probs, blank):
    return ["--input", braces(probs.T.flat), "--input-shape", braces(probs.T.shape), "--blank-class", blank]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def matrix(output, title):
    """The matrix under a title, as [frames, classes]."""
    rows = output.split(title)[1].splitlines()[1:]
    return np.array([row.split() for row in rows], float).T


@pytest.mark.parametrize("case", FLAT_CASES, ids=lambda case: case["name"])
def test_passes_tensorflows_result_and_fails_any_other(case):
    def check(labels, log_prob, status):
        search = ["--verbose", "False", "--inference", "on", "--beam-width", case["beam_width"]]
        expected = ["--expectedSequence", braces(labels), "--expectedLogProb", f"{log_prob:.4f}", "--log", "on"]
        return validate(*search, *given(softmax(case["logits"]), case["blank"]), *expected, status=status)

    labels, log_prob = case["paths"][0]["labels"], case["paths"][0]["log_prob"]
    check(labels, log_prob * 1.009, 0)
    assert f"{log_prob * 1.011:.4f}" in check(labels, log_prob * 1.011, 1).stderr
    assert braces([*labels, 0]) in check([*labels, 0], log_prob, 1).stderr


@pytest.mark.parametrize("on", ["on", "ON", "True", "yes", "1"])
def test_prints_the_result(on):
    ignored = ["--log", "NO", "--doubles", "--test", "3", "--verbose", "Off"]
    output = validate("--inference", on, "--beam-width", 2, *given(SMALL, 2), *ignored).stdout
    assert output == "Output:\n0 0\nP = 0.1600\nLog(P) = -1.8326\n"


def test_takes_an_empty_sequence_and_lists_that_a_shell_has_split():
    arguments = ["--inference", "on", "--input", 0.9, 0.8, 0.1, 0.2, "--input-shape", 2, 2]
    assert validate(*arguments, "--expectedSequence", "{}").stdout.startswith("Output:\n\nP = 0.7200")
    validate(*arguments, "--expectedSequence", "{1}", status=1)


def test_all_paths_finds_what_enumeration_does():
    probs = softmax(np.random.default_rng(0).standard_normal((6, 4)))
    labels, log_prob = enumerate_labels(probs, 1)[0]
    arguments = ["--inference", "on", "--beam-width", 1, *given(probs, 1), "--expectedSequence", braces(labels)]
    assert f"Log(P) = {log_prob:.4f}" in validate(*arguments, "--all-paths").stdout
    validate(*arguments, "--expectedLogProb", log_prob, status=1)


def test_a_random_input_favours_its_sequence_and_follows_the_seed():
    lines = validate("--inference", "on", "--verbose", "on", "--seed", 1, "--beam-width", 20).stdout.splitlines()
    sequence = lines[lines.index("Sequence:") + 1]
    assert len(sequence.split()) == 7
    assert lines[lines.index("Output:") + 1] == sequence
    assert validate("--seed", 1).stdout == validate("--seed", 1).stdout != validate("--seed", 2).stdout


def test_the_loss_and_its_gradient_are_pytorchs():
    import torch

    logits = torch.randn(9, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = [2, 2, 0, 3]
    loss = torch.nn.functional.ctc_loss(logits.log_softmax(1), torch.tensor(labels), [9], [4], blank=1, reduction="sum")
    loss.backward()
    arguments = [*given(softmax(logits.detach().numpy()), 1), "--expectedSequence", braces(labels)]
    output = validate(*arguments).stdout
    assert f"Loss = {loss.item():.4f}\n" in output
    assert matrix(output, "Gradient") == pytest.approx(logits.grad.numpy(), abs=1e-4)
    assert f"Loss = {loss.item() / 9:.4f}\n" in validate(*arguments, "--normalise").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--inference", "maybe"], 2, "not on, off"),
        (["--input", "{0.5,x}", "--input-shape", "{2,1}"], 2, "not a valid number"),
        (["--input", "{0.5,0.5}"], 2, "--input-shape"),
        (["--input", "{0.5,0.5}", "--input-shape", "{2,2}"], 1, "2 values"),
        (["--input", "{0.5,nan}", "--input-shape", "{2,1}"], 1, "class 1 in frame 0"),
        (given(SMALL, 3), 1, "--blank-class is 3"),
        (given(SMALL, 2), 1, "needs its labels"),
        (["--inference", "on", "--beam-width", 0], 1, "--beam-width is 0"),
        (["--inference", "on", "--all-paths", "--test-length", 40], 1, "too large"),
        (["--sequence-length", 16], 1, "only 0 to 15"),
    ],
)
def test_mistakes_are_named(arguments, status, cause):
    assert cause in validate(*arguments, status=status).stderr
