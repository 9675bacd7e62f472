"""What a run does on its own, read back from its spool."""

import argparse
import collections
import copy
import dataclasses
import decimal
import enum
import fractions
import itertools
import json
import math
import pickle
import pickletools
import random
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import outfeed
from outfeed._base.api import messages
from outfeed._base.warner import Warner
from outfeed._logging.batch import BatchBuilder
from outfeed._logging.evaluations import PredictionsEntry
from outfeed._spool.records import SegmentWriter
from tests.support.harness import wait_until
from tests.support.jobs import (
    no_server,
    offline_run,
    points_of,
    spool_folders,
    spooled_batches,
    tensors_of,
    warnings_of,
)


def test_numbers_of_every_kind_are_kept_as_they_were_when_logged():
    array = np.array([2.5])
    values = {
        "int": 3,
        "bool": True,
        "float32": np.float32(0.1),
        "int8": np.int8(-4),
        "big-endian": np.array(1.5, ">f4"),
        "array": array,
        "list": [7],
        "fraction": fractions.Fraction(1, 4),
        "decimal": decimal.Decimal("0.5"),
        "val": collections.OrderedDict(acc={0: 0.25, "top": 0.75}),
    }
    with offline_run() as run:
        run.log(values, step=np.int64(5))
        run.log(plain := {"x": 1.0})
        array[0], plain["x"] = 0, 0
    assert {name: value for name, _, value in points_of(spooled_batches())} == {
        "int": 3,
        "bool": 1,
        "float32": float(np.float32(0.1)),
        "int8": -4,
        "big-endian": 1.5,
        "array": 2.5,
        "list": 7,
        "fraction": 0.25,
        "decimal": 0.5,
        "val/acc/0": 0.25,
        "val/acc/top": 0.75,
        "x": 1,
    }


@pytest.mark.parametrize("second", [{"b": 4.0, "a": 3.0}, {"a": 3.0, "c": 4.0}, {"a": 3.0}])
def test_rows_keep_their_own_names_however_alike_they_are(second):
    batch = BatchBuilder(Warner("tests/rows"))
    batch.add_rows([{"a": 1.0, "b": 2.0}, 0, None, 1, 0, second, 1, None, 1, 0], 0)
    points = points_of([messages.Batch.FromString(batch.serialize(1))])
    assert sorted(points) == sorted([("a", 0, 1), ("b", 0, 2), *((name, 1, value) for name, value in second.items())])


def test_a_missing_step_is_one_past_the_last():
    with offline_run(resume_step=10) as run:
        for step in (None, None, 3, None, 2.0, None, -(2**63), 2**63 - 1):
            run.log({"x": 0}, step)
    assert [step for _, step, _ in points_of(spooled_batches())] == [10, 11, 3, 4, 2, 3, -(2**63), 2**63 - 1]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("text", "0.5", "it is a str"),
        ("none", None, "it is a NoneType"),
        ("complex", 1j, "it is a complex"),
        ("huge", 10**400, "too large"),
        ("vector", np.zeros(3), "use log_tensor"),
        ("ragged", [[1], [1, 2]], "was not logged"),
        ("", 1.0, "not empty"),
        (None, 1.0, "must be text"),
        ("\ud800", 1.0, "not valid Unicode"),
        ("é" * 513, 1.0, "1026 bytes"),
    ],
    ids=range(10),
)
@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
def test_a_bad_value_gets_one_warning_and_the_rest_is_kept(caplog, name, value, cause):
    with offline_run() as run:
        for step in range(3):
            run.log({"before": 1.0, name: value, "after": 2.0}, step)
    assert points_of(spooled_batches()) == [(n, s, v) for s in range(3) for n, v in (("before", 1), ("after", 2))]
    [warning] = warnings_of(caplog)
    assert cause in warning


def test_a_bad_argument_never_raises_and_loses_as_little_as_it_can(caplog):
    with offline_run() as run:
        run.log({"x": 1}, 0, epoch=-3)
        run.log({"x": 2}, 1, count=0.5)
        run.log({"x": 3}, 2**63)
        run.log({"x": 4}, "last")
        run.log(5.0)
        run.log({}, 2)
        run.log({"x": 6}, 3, epoch=1, count=8)
        run.update_config("lr=1")
    run.log({"x": 7})
    batches = spooled_batches()
    assert points_of(batches) == [("x", 0, 1), ("x", 1, 2), ("x", 3, 6)]
    rows = [batch.scalars for batch in batches if batch.scalars.steps][-1]
    assert (rows.epochs[-1], rows.counts[-1]) == (1, 8)
    assert sum(batch.dropped.points for batch in batches) == 3
    warnings = "\n".join(warnings_of(caplog))
    for cause in ("epoch is -3", "count is 0.5", "step is 9223372036854775808", "step is unusable", "give a dict"):
        assert warnings.count(cause) == 1
    assert "config was not logged: it is a str" in warnings
    assert "the run is closed" in warnings


@pytest.mark.parametrize(
    ("tensor", "options", "cause"),
    [
        (np.array(["a"]), {}, "its dtype is str"),
        (np.zeros(2, complex), {}, "its dtype is complex128"),
        (np.zeros(2), {"valid_rows": 3}, "valid_rows is 3, but it has only 2 rows"),
        (np.zeros(2), {"valid_rows": -1}, "valid_rows is -1"),
        (np.zeros(2), {"mask": [1, 0, 1]}, "mask must have shape (2,)"),
        (np.zeros(2), {"mask": [1, 0], "valid_rows": 1}, "not both"),
        (np.zeros(()), {"valid_rows": 1}, "has no rows"),
        (np.zeros(2), {"role": "grad"}, "choose from 'input'"),
    ],
)
def test_a_bad_tensor_gets_one_warning_and_others_are_kept(caplog, tensor, options, cause):
    with offline_run() as run:
        for step in range(2):
            run.log_tensor("bad", tensor, step, **options)
            run.log_tensor("good", [1.0], step)
    assert [name for name, _ in tensors_of(spooled_batches())] == ["good", "good"]
    [warning] = warnings_of(caplog)
    assert "'bad' was not logged" in warning
    assert cause in warning


def test_a_tensor_and_its_mask_are_snapshots_in_the_order_of_logging():
    tensor, mask = np.arange(6, dtype=">i2").reshape(2, 3).T, np.array([True, False, True])
    with offline_run() as run:
        run.log({"first": 0}, 4)
        run.log_tensor(
            "t", tensor, 4, epoch=1, mask=mask, role="gradient", microbatch=2, loss_scale=8, step_skipped=True
        )
        run.log({"last": 0}, 4)
        tensor[:], mask[:] = 0, True
    batches = spooled_batches()
    [(_, record)] = tensors_of(batches)
    assert np.frombuffer(record.tensor.data, "<i2").tolist() == [0, 3, 1, 4, 2, 5]
    assert (record.tensor.shape, record.mask.flags) == ([3, 2], [True, False, True])
    assert (record.step, record.epoch, record.microbatch, record.loss_scale, record.step_skipped) == (4, 1, 2, 8, True)
    first, last = (order for batch in batches for order in batch.scalars.orders)
    assert first < record.order < last


def test_any_config_becomes_strict_json(caplog):
    @dataclasses.dataclass
    class Model:
        sizes: tuple = (1, 2)

    loop = {}
    loop["again"] = loop
    config = argparse.Namespace(
        model=Model(),
        path=Path("/data/\udcff"),
        clip=math.inf,
        lr=np.float32(0.5),
        means=np.array([1.0, math.nan]),
        mode=enum.Enum("Mode", "FAST").FAST,
        by_class={1: {"b", "a"}},
        loop=loop,
    )
    with offline_run(config=config):
        config.clip = 0
    [update] = (update for batch in spooled_batches() for update in batch.config_updates)
    assert json.loads(update.json, parse_constant=pytest.fail) == {
        "model": {"sizes": [1, 2]},
        "path": "/data/\\udcff",
        "clip": "Infinity",
        "lr": 0.5,
        "means": [1, "NaN"],
        "mode": "FAST",
        "by_class": {"1": ["a", "b"]},
    }
    [warning] = warnings_of(caplog)
    assert "'loop' was not logged: it contains itself" in warning


@pytest.mark.parametrize(
    "name", ["baseline", "/name", "project/", "a/b\n", "a/" + "b" * 511, "a/\ud800", None], ids=range(7)
)
def test_a_bad_run_name_is_refused_at_once(name):
    with pytest.raises(ValueError, match="the run is named"):
        outfeed.Run(name, "127.0.0.1:1")


def test_threads_lose_and_double_nothing_however_fast_they_log():
    def log_many(name):
        for step in range(30_000):
            run.log({name: float(step)}, step)

    with offline_run(max_memory_bytes=16 << 20) as run:
        threads = [threading.Thread(target=log_many, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    points = points_of(spooled_batches())
    for name in "abcd":
        assert [(s, v) for n, s, v in points if n == name] == [(step, step) for step in range(30_000)]


def test_a_burst_keeps_its_order_and_fields_around_tensors_and_bad_rows(caplog):
    rng, expected, tensor_orders = random.Random(1), [], []
    with offline_run() as run:
        for order in range(40_000):
            if order % 9001 == 9000:
                run.log_tensor("t", np.ones(2), order)
                tensor_orders.append(order)
                continue
            row = {name: rng.random() for name in ("ab" if order < 20_000 else rng.sample("abc", rng.randint(1, 3)))}
            epoch, count = (order // 7, order % 5) if order > 10_000 else (None, 1)
            run.log({**row, "": 1.0} if order % 7001 == 0 else row, -order, epoch, count)
            expected.append((order, -order, -1 if epoch is None else epoch, count, row))
    found, batches = [], spooled_batches()
    for batch in batches:
        rows = batch.scalars
        values = zip([batch.names[index] for index in rows.name_indexes], rows.values, strict=True)
        epochs, counts = rows.epochs or [-1] * len(rows.steps), rows.counts or [1] * len(rows.steps)
        dicts = [dict(itertools.islice(values, size)) for size in rows.sizes]
        found += zip(rows.orders, rows.steps, epochs, counts, dicts, strict=True)
    assert found == expected
    assert [record.order for _, record in tensors_of(batches)] == tensor_orders
    assert len(warnings_of(caplog)) == 1


def test_evaluations_that_outrun_the_cpu_slow_the_job_and_are_all_kept(monkeypatch):
    def slowly(entry):
        time.sleep(0.01)
        return messages.Predictions(scores=[0.5], labels=[True])

    monkeypatch.setattr(PredictionsEntry, "_input", lambda entry: {"predictions": slowly(entry)})
    with offline_run(max_memory_bytes=16 << 20) as run:
        for _ in range(40):
            run.log_predictions("auc", np.zeros(1 << 16), np.zeros(1 << 16))
    assert sum(len(batch.evaluations) for batch in spooled_batches()) == 40


def test_wide_rows_logged_flat_out_are_all_kept_in_batches_that_the_server_takes():
    row = {f"layer{index}": float(index) for index in range(10_000)}
    with offline_run() as run:
        for _ in range(300):
            run.log(row)
    sizes = [len(batch.scalars.values) for batch in spooled_batches()]
    assert sum(sizes) == 300 * len(row)
    assert max(sizes) <= 1 << 21


def test_logging_goes_on_while_the_disk_hangs(monkeypatch):
    stuck, freed, append = threading.Event(), threading.Event(), SegmentWriter.append
    monkeypatch.setattr(SegmentWriter, "append", lambda *args: (stuck.set(), freed.wait(60), append(*args)))
    with offline_run() as run:
        run.log({"x": 0})
        assert stuck.wait(60)
        for _ in range(50_000):
            run.log({"x": 1})
        run.log_tensor("t", np.ones(1000))
        assert not run.flush(0.05)
        freed.set()
    assert len(points_of(spooled_batches())) == 50_001


def test_near_a_limit_tensors_become_summaries_and_at_it_losses_are_counted(caplog):
    limit = 200_000
    with offline_run(max_spool_bytes=limit) as run:
        for step in range(20):
            run.log_tensor("t", np.full(2500, step, np.float64), step)
        assert run._writer.queue.mark().wait(60)
        for step in range(20_000):
            run.log({"x": 1.0}, step)
            if step % 1000 == 0:
                assert run._writer.queue.mark().wait(60)
    batches = spooled_batches()
    records = [record for _, record in tensors_of(batches)]
    assert [record.HasField("summary") for record in records] == [False] * 4 + [True] * 16
    assert [record.summary.mean for record in records[4:]] == list(range(4, 20))
    kept, dropped = len(points_of(batches)), sum(batch.dropped.points for batch in batches)
    assert 0 < kept < 20_000 == kept + dropped
    assert sum(path.stat().st_size for path in spool_folders()[0].glob("*.seg")) < limit + 1000
    assert ["summarised here" in w or "being dropped" in w for w in warnings_of(caplog)] == [True, True]


def test_a_tensor_larger_than_the_memory_limit_is_summarised_without_a_copy():
    tensor = np.arange(1_000_000, dtype=np.float32)
    with offline_run(max_memory_bytes=1 << 20) as run:
        run.log_tensor("t", tensor, valid_rows=999_999)
        tensor[:] = 0
    [(_, record)] = tensors_of(spooled_batches())
    assert (record.summary.count, record.summary.max, record.tensor.data) == (999_999, 999_998, b"")


def test_close_keeps_its_timeout_and_leaves_the_data_in_the_spool(caplog):
    with no_server() as address:
        run = outfeed.Run("tests/down", address)
        run.log({"x": 1})
        began = time.monotonic()
        assert not run.close(timeout=0.5)
        assert 0.5 <= time.monotonic() - began < 5
    assert not run.close()
    assert not run.flush()
    assert points_of(spooled_batches()) == [("x", 0, 1)]
    assert "outfeed sync" in caplog.text
    wait_until(lambda: not any(t.name.startswith("outfeed") for t in threading.enumerate()), "the threads to end")


def test_a_run_leaves_the_jobs_random_numbers_alone_and_survives_being_copied():
    state = random.getstate()
    with offline_run() as run:
        run.log({"x": 1})
        assert not run.flush(0.2)
        assert copy.deepcopy({"run": run})["run"] is run
    assert random.getstate() == state


def test_a_pickled_run_names_one_function_and_no_class():
    with offline_run(max_memory_bytes=np.int64(1 << 20)) as run:
        run.log({"x": 1}, step=np.int64(3))
        pickled = pickle.dumps(run, protocol=3)
    names = [name for opcode, name, _ in pickletools.genops(pickled) if opcode.name == "GLOBAL"]
    assert names == ["outfeed._run _join"]


def test_warnings_hold_no_control_characters(caplog):
    with offline_run() as run:
        run.log({"\x1b[2J\nforged": "text"})
    [warning] = warnings_of(caplog)
    assert warning.isprintable()
