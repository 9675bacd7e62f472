import threading

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from outfeed import _run
from outfeed._base import arrays as _arrays
from outfeed._base.api import DTYPE
from tests.support.harness import wait_until
from tests.support.jobs import offline_run, points_of, spool_folders, spooled_batches, tensors_of, warnings_of


@pytest.mark.parametrize("dtype", DTYPE.numbers)
def test_every_dtype_keeps_its_bits_when_not_contiguous(dtype):
    tensor = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype)).t()[::2]
    array = _arrays.snapshot(tensor)
    assert (array.dtype, array.shape) == (dtype, (2, 3))
    assert array.to_message().data == tensor.contiguous().view(torch.uint8).numpy().tobytes()
    assert array.to_float64().tolist() == tensor.double().tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_code_of_the_small_floats_has_the_value_that_ml_dtypes_gives_it(dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype))
    values = np.arange(256**kind.itemsize).astype(f"u{kind.itemsize}").view(kind)
    array = _arrays.to_array(values[::-1])
    assert array.dtype == dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(array.to_float64(), values[::-1].astype(np.float64))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.requires_grad_() * 1,
        torch.nn.Parameter,
        lambda t: t.to_sparse(),
        lambda t: t.to_sparse_csr(),
        lambda t: t.to(torch.float8_e4m3fnuz),
        lambda t: (t * -1j).conj().imag,
        lambda t: torch.quantize_per_tensor(t, 0.5, 0, torch.qint8),
        lambda t: t.numpy().astype(ml_dtypes.float8_e4m3b11fnuz),
        lambda t: t.numpy().astype(np.longdouble),
    ],
)
def test_unusual_tensors_give_their_values(make):
    assert _arrays.snapshot(make(torch.tensor([[0.0, 1.5], [-2.0, 0.0]]))).to_float64().tolist() == [[0, 1.5], [-2, 0]]


def test_tensors_are_snapshots_as_values_steps_and_counts(caplog):
    loss, step, weights = torch.tensor(0.5, requires_grad=True), torch.tensor(7), torch.ones(3, dtype=torch.bfloat16)
    with offline_run() as run:
        run.log({"loss": loss, "row": weights[:1], "param": torch.nn.Parameter(loss)}, step, count=step)
        run.log_tensor("w", weights, step, valid_rows=torch.tensor(2))
        for tensor in (loss.data, step, weights):
            tensor.zero_()
    batches = spooled_batches()
    assert points_of(batches) == [("loss", 7, 0.5), ("row", 7, 1), ("param", 7, 0.5)]
    [(_, record)] = tensors_of(batches)
    assert (record.step, record.mask.valid_rows, record.tensor.data) == (7, 2, b"\x80\x3f" * 3)
    assert warnings_of(caplog) == []


def test_the_training_thread_only_clones_a_device_tensor(caplog):
    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    seen = set()
    one, rows = torch.ones((), device="meta"), torch.ones(4, 3, 2, device="meta")
    flags = torch.ones(4, device="meta")
    with offline_run() as run, Operations():
        run.log({"loss": one, "lr": 0.1}, 1)
        run.log({"mean": 1.0}, 1, count=one)
        run.log_tensor("masked", rows, 1, mask=flags, loss_scale=one, step_skipped=one)
        run.log_tensor("cut", rows, one, valid_rows=one)
        run.log_ctc("ctc", rows, rows.new_empty(4, 2), 1, lengths=flags, kind="logits", blank=0)
        run.log_predictions("auc", flags, flags, 1)
    assert seen - {"new_empty"} == {"detach", "clone"}

    # A meta tensor has no value, which shows only when another thread comes to read it.
    warnings = [record for record in caplog.records if "was not logged" in record.getMessage()]
    assert len(warnings) == 6
    assert {record.threadName for record in warnings} == {"outfeed packer of device values"}
    assert points_of(spooled_batches()) == [("lr", 1, 0.1)]


def test_a_busy_device_delays_nothing_but_its_own_values(monkeypatch):
    done = threading.Event()

    def on_a_busy_device(value):
        return _arrays.DeviceArray((1,), 8, done.is_set, lambda: done.wait(60) and _arrays.to_array(value))

    monkeypatch.setattr(_run, "snapshot", on_a_busy_device)
    with offline_run() as run:
        run.log_tensor("late", [1.0], 0)
        run.log({"prompt": 2.0}, 0)
        wait_until(lambda: spool_folders() and points_of(spooled_batches()), "the point to be spooled")
        assert tensors_of(spooled_batches()) == []
        done.set()
    batches = spooled_batches()
    [(_, record)] = tensors_of(batches)
    assert record.order < batches[0].scalars.orders[0]
