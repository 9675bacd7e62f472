import collections
import decimal
import fractions
import math
import statistics

import numpy as np
import pytest

from outfeed._base.arrays import to_array
from outfeed._logging.summary import summarize

RANDOM = np.random.default_rng(0)
LARGEST = np.finfo(np.float64).max


def exact_bin(magnitude):
    ratio = fractions.Fraction(magnitude)
    exponent = ratio.numerator.bit_length() - ratio.denominator.bit_length()
    return 32 * exponent + math.floor(32 * (ratio / fractions.Fraction(2) ** exponent - 1))


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.normal(1e8, 1, 70_000),
        1e16 + 2.0 * RANDOM.integers(2, size=500),
        RANDOM.uniform(-1, 1, 500) * LARGEST,
        np.array([LARGEST, LARGEST, -LARGEST]),
        RANDOM.integers(-(2**40), 2**40, 500) * 5e-324,
        RANDOM.normal(size=500) * 10.0 ** RANDOM.integers(-300, 300, 500),
        RANDOM.integers(2**64, size=500, dtype=np.uint64),
        np.array([1, 2, math.nan, math.inf, -math.inf, math.inf, 0, -0.0], np.float16),
        np.array([0, 1, 7], np.uint8).view(bool),
        np.array(0.1),
    ],
    ids=range(10),
)
def test_a_summary_agrees_with_exact_arithmetic(values):
    summary = summarize(to_array(values))
    numbers = [float(value) for value in values.ravel().tolist()]
    finite = [number for number in numbers if math.isfinite(number)]
    exact = list(map(fractions.Fraction, finite))
    mean, variance = float(statistics.mean(exact)), statistics.pvariance(exact)
    std = float((decimal.Decimal(variance.numerator) / variance.denominator).sqrt())
    assert abs(summary.mean - mean) <= 1e-9 * abs(mean) + 1e-9 * std
    assert abs(summary.std - std) <= 1e-7 * std
    assert (summary.count, summary.min, summary.max) == (len(numbers), min(finite), max(finite))
    counts = (summary.nan_count, summary.pos_inf_count, summary.neg_inf_count, summary.zero_count)
    assert counts == (sum(map(math.isnan, numbers)), *(numbers.count(value) for value in (math.inf, -math.inf, 0)))
    histogram = summary.histogram
    for sign, side in ((1, "positive"), (-1, "negative")):
        expected = collections.Counter(exact_bin(abs(number)) for number in finite if number * sign > 0)
        found = zip(getattr(histogram, f"{side}_bins"), getattr(histogram, f"{side}_counts"), strict=True)
        assert list(found) == sorted(expected.items())


@pytest.mark.parametrize("values", [np.zeros((0, 3)), np.full(3, math.nan)])
def test_without_finite_values_the_statistics_are_nan(values):
    summary = summarize(to_array(values))
    assert summary.count == values.size
    assert np.isnan([summary.mean, summary.std, summary.min, summary.max]).all()


def test_padded_rows_count_nowhere():
    values, real = RANDOM.normal(size=(7, 30_011)), np.array([1, 0, 0, 0, 1, 1, 0], bool)
    values[~real] = math.nan
    masked, cut = summarize(to_array(values), real), summarize(to_array(values[real]))
    assert (masked.count, masked.nan_count, masked.histogram) == (cut.count, 0, cut.histogram)
    assert (masked.mean, masked.std) == pytest.approx((values[real].mean(), values[real].std()), rel=1e-10)
