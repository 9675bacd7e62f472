"""The watcher's schedule, and its test of what is new."""

import math
import random

import pytest

from outfeed.torch._recording.novelty import Novelty
from outfeed.torch._schedule import Schedule


def sampled(steps, suspicious=(), every=None):
    schedule = Schedule(every)
    return [index for index in range(steps) if schedule.begin_step(index, index in suspicious)]


def test_the_default_is_dense_at_first():
    assert sampled(160) == [0, 4, 14, 24, 50, 100, 150]


@pytest.mark.parametrize("every", [1, 7, 50])
def test_a_given_interval_is_kept_exactly(every):
    assert sampled(160, range(160), every) == list(range(0, 160, every))


def test_a_suspicion_brings_three_summaries():
    assert set(sampled(600, [503])) - set(sampled(600)) == {503, 513, 523}


@pytest.mark.parametrize("first", [2, 20, 490])
def test_three_summaries_that_span_20_steps_follow_a_suspicion_during_a_burst(first):
    for second in range(first, first + 40):
        after = [index for index in sampled(600, [first, second]) if second <= index < second + 30]
        assert len(after) >= 3 and after[-1] - after[0] >= 20, second


def test_a_job_that_always_looks_odd_costs_a_fifth_more():
    for steps in (300, 3000, 30_000):
        assert len(sampled(steps, range(steps))) <= len(sampled(steps)) + 10 + steps / 250


def test_calm_earns_back_a_few_bursts_and_no_more():
    found = set(sampled(20_400, {*range(1000), *range(20_001, 20_400)})) - set(sampled(20_400))
    late = sorted(index for index in found if index > 20_000)
    assert late[:3] == [20_001, 20_011, 20_021] and len(late) <= 11


def new_at(sizes):
    novelty, found = Novelty(), []
    for step, size in enumerate(sizes):
        novelty.add_step([("x", size, size)])
        found += [step] * novelty.take()
    return found


def noise(steps, spread=0.2):
    draw = random.Random(0)
    return [draw.lognormvariate(0, spread) for _ in range(steps)]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("factor", [0, 1e-3, 100, math.inf])
def test_a_lasting_change_is_new_when_it_begins(unit, factor):
    found = new_at(size * unit * (factor if step >= 503 else 1) for step, size in enumerate(noise(2000)))
    assert found == ([503, 506] if factor in (0, math.inf) else [503])  # Those two then stand still.


def test_standing_still_is_new_only_for_what_used_to_move():
    assert new_at(noise(100) + [1.0] * 900) == [103]
    assert new_at([1.0] * 1000) == new_at([0.0] * 1000) == new_at([math.inf] * 1000) == []


def test_steady_growth_is_new_before_it_reaches_a_hundredfold():
    found = new_at(size * 1.05 ** max(0, step - 600) for step, size in enumerate(noise(700)))
    assert 1 < 1.05 ** (found[0] - 600) < 100


def test_noise_a_warm_up_and_a_slow_decay_are_not_new():
    assert new_at(noise(5000, spread=1)) == []
    assert new_at((step + 1) ** 2 for step in range(5000)) == []
    assert new_at(0.995**step for step in range(5000)) == []


def test_a_spike_is_new_again_only_once_it_is_forgotten():
    spikes = (300, 400, 600, 1500)
    assert new_at(1000 if step in spikes else size for step, size in enumerate(noise(2000))) == [300, 1500]
