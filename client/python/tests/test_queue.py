"""The queue between a job and its packer, with a packer that only notes what it is given."""

import threading
import types

from outfeed._logging import queue as log_queue
from outfeed._logging.queue import ROW_OVERHEAD, LogQueue


def row(step, width=1):
    return dict.fromkeys(map(str, range(width)), 1.0), step, None, 1, 0


def steps_of(packed):
    return [step for rows in packed for step in rows.fields[1::5]]


def test_a_job_that_outruns_the_packer_waits_for_it_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(log_queue, "_PAUSE_SECONDS", 60)
    monkeypatch.setattr(log_queue, "_MAX_ROOM", 10 * (90 + ROW_OVERHEAD))
    packed = []
    queue = LogQueue(types.SimpleNamespace(pack=packed.extend), 1 << 28, None, None)
    queue.stop_handing_over()
    packer = threading.Thread(target=queue.run, args=(lambda: 60,))
    packer.start()
    for step in range(200):
        queue.put_row(row(step, width=90))
    assert queue.mark().wait(60)
    queue.stop()
    packer.join()
    assert steps_of(packed) == list(range(200))
    # What fits and one more; and as many again may be put while the packer is taking those.
    assert max(len(steps_of([rows])) for rows in packed) <= 2 * 11


def test_what_a_signal_handler_logs_while_a_child_is_packing_follows_in_order():
    def pack(items):
        if not packed:
            queue.put_row(row(1))
        packed.extend(items)

    packed = []
    queue = LogQueue(types.SimpleNamespace(pack=pack), 1 << 28, None, hand_over=lambda: None)
    queue.put_row(row(0))
    assert steps_of(packed) == [0, 1]
    assert [rows.first_order for rows in packed] == [0, 1]
