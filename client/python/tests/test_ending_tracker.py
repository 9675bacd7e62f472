"""How a run ends, given what its job has met."""

import pytest

from outfeed._logging.endings.outcome import Ending
from outfeed._logging.endings.tracker import EndingTracker


def tracker(*signals, steps=0):
    made = EndingTracker(is_terminating=lambda: False)
    for name in signals:
        made.note_signal(name)
    for step in range(steps):
        made.on_log({"loss": 1.0}, step, None)
    return made


@pytest.mark.parametrize(
    ("signals", "steps", "error", "expected"),
    [
        ((), 0, None, ("finished", "")),
        ((), 0, SystemExit(0), ("finished", "")),
        ((), 0, SystemExit(3), ("failed", "SystemExit: 3")),
        ((), 0, "boom", ("failed", "boom")),
        ((), 0, KeyboardInterrupt(), ("stopped", "KeyboardInterrupt")),
        (["SIGTERM"], 100, None, ("stopped", "SIGTERM")),
        (["SIGTERM"], 0, SystemExit(1), ("stopped", "SIGTERM")),
        (["SIGTERM"], 0, ValueError("x"), ("failed", "ValueError: x")),
        (["SIGINT"], 10, None, ("stopped", "SIGINT")),
        (["SIGINT"], 11, None, ("finished", "")),
        (["SIGINT"], 11, SystemExit(130), ("stopped", "SIGINT")),
    ],
)
def test_the_ending_follows_from_the_error_and_the_signals(signals, steps, error, expected):
    assert tracker(*signals, steps=steps).ending(error)[:2] == expected


def test_a_second_ctrl_c_counts_though_the_job_trained_on_after_the_first():
    (second := tracker("SIGINT", steps=11)).note_signal("SIGINT")
    assert second.ending(None).outcome == "stopped"


def test_what_cut_a_training_short_comes_before_what_it_led_to():
    (crashed := tracker()).note_training_error(MemoryError("first"))
    assert crashed.ending(RuntimeError("second"))[:2] == ("failed", "MemoryError: first")


def test_a_training_that_never_reached_its_end_is_not_finished_even_if_it_saw_a_stop():
    cut_short = tracker()
    cut_short.stop_reason = "enough"
    assert cut_short.ending(None)[:2] == ("stopped", "enough")
    cut_short.unfinished = Ending("failed", "cut short")
    assert cut_short.ending(None)[:2] == ("failed", "cut short")
