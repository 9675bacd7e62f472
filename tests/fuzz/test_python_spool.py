"""Spools are made with known damage, so what docs/spool.md lets through is known without reading them."""

import random

import pytest

from outfeed._base.api import messages
from tests.fuzz.python_spool_fuzz import BATCH, END, MARKER, TALLY, deliver, record, seeds, try_input

FINISHED, FAILED, LOST = 1, 2, 4


class Spool:
    def __init__(self, chance):
        self.files, self.intact, self.outcome = {}, {}, LOST
        self.known = 0  # The highest batch of which the files give a sign.
        self._chance = chance
        self._unexplained = False  # Bytes that are no record follow the last good header.
        number = 1
        for _ in range(chance.randrange(4)):
            number = self._add_segment(number + chance.choice((0, 0, 2)))
        ending = self._add(END, number, messages.End(outcome=FINISHED)) if self.files and chance.random() < 0.6 else ""
        self.known += self._unexplained
        if ending == "intact":
            self.outcome = FINISHED
        elif chance.random() < 0.4:
            self.known, self.outcome = max(self.known, number + 1), FAILED
            self.files["tally"] = record(TALLY, number + 1, messages.End(outcome=FAILED).SerializeToString()) + bytes(
                40
            )

    def _add_segment(self, first):
        chance, number = self._chance, first
        if self.files:
            self.files[self._segment] += chance.choice((b"", bytes(50), record(BATCH, first, b"torn")[:-1]))
        self._segment, self.files[first], self.known, self._unexplained = first, b"", first - 1, False
        for _ in range(chance.randrange(5)):
            batch = messages.Batch(names=["x" * chance.choice((1, 9, 9, 9, 65_490))], scalars={"sizes": [number]})
            if self._add(BATCH, number, batch) == "intact":
                self.intact[number] = batch.SerializeToString()
            if chance.random() < 0.2:
                self.files[first] += record(99, chance.randrange(20), MARKER)
            number += chance.choice((1, 1, 1, 3))
        return max(number, first + 1)

    def _add(self, kind, number, message):
        data = bytearray(record(kind, number, message.SerializeToString()))
        fate = self._chance.choice(("intact", "intact", "intact", "header", "payload"))
        if fate != "intact":
            data[self._chance.randrange(*((0, 28) if fate == "header" else (28, len(data))))] ^= 0x10
        self.files[self._segment] += data
        self._unexplained = fate == "header"
        if fate != "header":
            self.known = number - (kind == END)
        return fate


def test_each_intact_batch_is_sent_and_each_other_that_left_a_sign_is_skipped(tmp_path):
    for seed in range(400):
        spool = Spool(chance := random.Random(seed))
        durable = chance.choice((0, chance.randrange(spool.known + 1)))
        sent = deliver(tmp_path, spool.files, durable)
        skipped = [number for skip in sent.skips for number in range(skip.first_number, skip.last_number + 1)]
        assert sent.batches == {number: batch for number, batch in spool.intact.items() if number > durable}, seed
        assert skipped == [n for n in range(durable + 1, spool.known + 1) if n not in spool.intact], seed
        assert sent.end.outcome == spool.outcome, seed


@pytest.mark.parametrize(
    ("files", "batches"),
    [
        ({1: record(BATCH, 1, b"") + record(BATCH, 2, b"b")}, {1: b"", 2: b"b"}),
        ({1: record(BATCH, 1, b"b") + record(END, 2, b"\xff")}, {1: b"b"}),
        ({"tally": record(TALLY, 2, b"\xff")}, {}),
        ({1: record(BATCH, 2**64 - 1, b"b") + b"?" * 30}, {}),
    ],
    ids=["an empty batch", "an End that is none", "a tally that is none", "a number that leaves no room"],
)
def test_a_good_checksum_over_nonsense_does_not_hold_up_the_delivery(tmp_path, files, batches):
    sent = deliver(tmp_path, files, 0)
    assert (sent.batches, sent.end.outcome) == (batches, LOST)


def test_the_fuzzers_seeds_pass_its_checks(tmp_path):
    for seed in seeds():
        try_input(tmp_path, seed)
